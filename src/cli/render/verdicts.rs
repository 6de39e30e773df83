//! What runs where.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::arch::{Gpu, tables};
use crate::device::compat::{Driver, Outcome, Verdict};
use crate::device::fatbin::{Image, Inventory, Module};
use crate::error::{Error, Result};
use crate::sys::text::join;
use serde_json::{Value, json};

use super::{BAD, DOUBTFUL, GOOD, Table};
use crate::cli::args::Audience;
use crate::cli::unpack::demangle;
use crate::pipeline::report::Restricted;

/// The GPUs to judge for, and how strictly.
pub struct Judge {
    gpus: Vec<Gpu>,
    /// Whether the user named them. If not, a GPU that fails is information, not a failure.
    named: bool,
    driver: Option<Driver>,
    deny_jit: bool,
    deny_missing: bool,
}

pub struct Verdicts<'a> {
    judge: &'a Judge,
    placeholder: bool,
    all: Vec<Verdict>,
    set_aside: BTreeSet<String>,
}

impl Judge {
    /// With no GPU named, it takes the known ones that `wanted` lets through.
    pub fn new(audience: &Audience, wanted: impl Fn(&tables::Chip) -> bool) -> Result<Self> {
        let named = !audience.gpu.is_empty();
        let gpus = if named {
            audience.gpu.iter().map(|name| name.parse()).collect::<Result<_>>()?
        } else {
            tables::chips()
                .iter()
                .filter(|chip| wanted(chip))
                .map(|chip| chip.capability.into())
                .collect()
        };
        let driver = audience.driver.as_deref().map(str::parse).transpose()?;
        Ok(Self {
            gpus,
            named,
            driver,
            deny_jit: audience.deny_jit,
            deny_missing: audience.deny_missing,
        })
    }

    pub fn has_named_gpus(&self) -> bool {
        self.named
    }

    /// `unread` is why the kernels could not be listed, if they could not. A `restricted` module
    /// does not count against the GPUs that it is not for, as long as they have others.
    pub fn judge(
        &self,
        inventory: &Inventory,
        unread: Option<&Error>,
        restricted: &[&Restricted],
    ) -> Verdicts<'_> {
        let mut set_aside = BTreeSet::new();
        let mut all = Vec::new();
        for gpu in &self.gpus {
            let meant = modules_for(gpu, inventory, restricted, &mut set_aside);
            let mut verdict = meant.verdict(gpu, self.driver);
            if let Some(error) = unread {
                verdict.doubts.push(format!("this rests on the headers alone: {error}"));
            }
            all.push(verdict);
        }
        Verdicts { judge: self, placeholder: inventory.placeholder, all, set_aside }
    }
}

/// `inventory` without the modules that are not meant for `gpu`, unless that would leave none.
/// The names of those left out are added to `set_aside`.
fn modules_for<'a>(
    gpu: &Gpu,
    inventory: &'a Inventory,
    restricted: &[&Restricted],
    set_aside: &mut BTreeSet<String>,
) -> Cow<'a, Inventory> {
    let is_excused = |module: &Module| restricted.iter().any(|one| excuses(one, module, gpu));
    let excused = inventory.modules.iter().filter(|module| is_excused(module)).count();
    if excused == 0 || excused == inventory.modules.len() {
        return Cow::Borrowed(inventory);
    }
    // Two modules can look alike, so each is asked.
    for one in restricted {
        if inventory.modules.iter().any(|module| excuses(one, module, gpu)) {
            set_aside.insert(one.name.clone());
        }
    }
    let mut meant = inventory.clone();
    meant.modules.retain(|module| !is_excused(module));
    Cow::Owned(meant)
}

/// Whether `restricted` is this module, and is not meant for `gpu`.
fn excuses(restricted: &Restricted, module: &Module, gpu: &Gpu) -> bool {
    restricted.size == module.size
        && module.images.iter().map(Image::name).eq(restricted.images.iter().cloned())
        && restricted.not_for.contains(&gpu.capability())
}

fn is_jetson(gpu: &Gpu) -> bool {
    tables::chip(gpu.capability()).is_some_and(|chip| chip.tegra)
}

fn generation(gpu: &Gpu) -> Option<String> {
    let chip = tables::chip(gpu.capability())?;
    Some(format!("{}{}", chip.generation, if chip.tegra { " Jetson" } else { "" }))
}

/// Whether two verdicts fill a table's cells alike.
fn look_alike(a: &Verdict, b: &Verdict) -> bool {
    a.outcome == b.outcome
        && a.image == b.image
        && a.driver_error == b.driver_error
        && a.min_driver == b.min_driver
}

fn driver_cell(verdict: &Verdict) -> String {
    match (verdict.driver_error, verdict.min_driver) {
        (Some(error), _) => format!("error {error}"),
        (_, Some(driver)) => format!("{driver} or later"),
        _ => "-".to_owned(),
    }
}

impl Verdicts<'_> {
    fn is_denied(&self, verdict: &Verdict) -> bool {
        (self.judge.named && verdict.outcome == Outcome::Fails)
            || self.is_denied_jit(verdict)
            || (self.judge.deny_missing && !verdict.missing_kernels.is_empty())
    }

    fn is_denied_jit(&self, verdict: &Verdict) -> bool {
        self.judge.deny_jit && verdict.outcome == Outcome::Jit
    }

    pub fn pass(&self) -> bool {
        !self.placeholder && !self.all.iter().any(|verdict| self.is_denied(verdict))
    }

    pub fn json(&self) -> Value {
        let one = |(gpu, verdict): (&Gpu, &Verdict)| {
            json!({
                "gpu": gpu.to_string(),
                "capability": gpu.capability().to_string(),
                "outcome": verdict.outcome.to_string(),
                "image": verdict.image,
                "driver_error": verdict.driver_error,
                "reason": verdict.reason,
                "fix": verdict.fix,
                "min_driver": verdict.min_driver.map(|driver| driver.to_string()),
                "doubts": verdict.doubts,
                "missing_kernels": verdict.missing_kernels,
            })
        };
        self.judge.gpus.iter().zip(&self.all).map(one).collect()
    }

    pub fn table(&self, title: String) -> Table {
        let mut table = Table::new(["GPU", "outcome", "image", "driver"]);
        table.title = Some(match self.judge.driver {
            Some(driver) => format!("{title}, on driver {driver}"),
            None => title,
        });
        let mut judged: Vec<(&Gpu, &Verdict)> = self.judge.gpus.iter().zip(&self.all).collect();
        let is_overview = !self.judge.named;
        if is_overview {
            judged.sort_by_key(|(gpu, _)| is_jetson(gpu));
        }
        // In the overview, GPUs of one generation that fare alike share a row.
        let share_a_row = |&(gpu, verdict): &(&Gpu, &Verdict), &(next, its): &(&Gpu, &Verdict)| {
            is_overview && generation(gpu) == generation(next) && look_alike(verdict, its)
        };
        for row in judged.chunk_by(share_a_row) {
            let (_, verdict) = row[0];
            let name = self.row_name(row);
            table.row([
                name.clone(),
                verdict.outcome.to_string(),
                verdict.image.clone().unwrap_or("-".into()),
                driver_cell(verdict),
            ]);
            let style = match verdict.outcome {
                Outcome::Cubin => GOOD,
                Outcome::Jit => DOUBTFUL,
                _ => BAD,
            };
            table.style(1, style);
            table.notes.extend(self.notes(&name, verdict));
        }
        if !self.set_aside.is_empty() {
            table.notes.push(format!(
                "not required of the GPUs that their `archs` or `min-arch` exclude: {}",
                join(&self.set_aside, ", ")
            ));
        }
        if self.placeholder {
            // Every GPU fails for the same reason, so it is given once.
            table.notes.clear();
            if let Some(Verdict { reason, fix, .. }) = self.all.first() {
                table.notes.push(format!("{reason}; {}", fix.as_deref().unwrap_or_default()));
            }
        }
        table
    }

    /// Such as `Ampere (8.0, 8.6)`.
    fn row_name(&self, row: &[(&Gpu, &Verdict)]) -> String {
        let (first, _) = row[0];
        let numbers = join(row.iter().map(|(gpu, _)| gpu.capability()), ", ");
        let name = if self.judge.named {
            Some(first.to_string()).filter(|name| *name != numbers)
        } else {
            generation(first)
        };
        match name {
            Some(name) => format!("{name} ({numbers})"),
            None => numbers,
        }
    }

    fn notes(&self, name: &str, verdict: &Verdict) -> Vec<String> {
        let mut notes = Vec::new();
        // In the overview, a plain "no image" needs no words.
        let is_unusual = verdict.outcome == Outcome::Fails && verdict.driver_error != Some(209);
        if verdict.outcome != Outcome::Cubin
            && (self.judge.named || is_unusual || self.is_denied(verdict))
        {
            let flag = if self.is_denied_jit(verdict) { " (--deny-jit forbids this)" } else { "" };
            notes.push(format!("{name}: {}{flag}", verdict.reason));
            notes.extend(verdict.fix.iter().map(|fix| format!("  fix: {fix}")));
        }
        if !verdict.missing_kernels.is_empty() {
            let shown =
                join(verdict.missing_kernels.iter().take(5).map(|kernel| demangle(kernel)), ", ");
            let more = verdict.missing_kernels.len().saturating_sub(5);
            notes.push(format!(
                "{name}: its image lacks {shown}{}",
                if more > 0 { format!(" and {more} more kernels") } else { String::new() }
            ));
        }
        let matters = |doubt: &&String| self.judge.named || !verdict.ties.contains(doubt);
        notes.extend(
            verdict.doubts.iter().filter(matters).map(|doubt| format!("{name}: doubt: {doubt}")),
        );
        notes
    }
}
