//! What runs where.

use clap::builder::styling::Style;
use serde_json::{Value, json};

use super::{BAD, DOUBTFUL, GOOD, Table};
use crate::arch::{Gpu, tables};
use crate::cli::judge::{Judge, Judged};
use crate::cli::unpack::demangle;
use crate::device::compat::{Outcome, Tally, Verdict};
use crate::sys::text::{join, some_of};

pub(super) fn outcome_word(verdict: &Verdict) -> String {
    if verdict.lacks_code() { "unknown".into() } else { verdict.outcome.to_string() }
}

pub(super) fn outcome_style(verdict: &Verdict) -> Style {
    match verdict.outcome {
        Outcome::Fails => BAD,
        Outcome::Cubin if !verdict.lacks_code() => GOOD,
        _ => DOUBTFUL,
    }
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
        && a.modules == b.modules
}

fn driver_cell(verdict: &Verdict) -> String {
    match (verdict.driver_error, verdict.min_driver) {
        (Some(error), _) => format!("error {error}"),
        (_, Some(driver)) => format!("{driver} or later"),
        _ => "-".to_owned(),
    }
}

pub fn json(judge: &Judge, judged: &Judged) -> Value {
    let of_host = Vec::from_iter(judged.needs.iter().flat_map(|needs| &needs.doubts));
    let one = |(gpu, verdict): (&Gpu, &Verdict)| {
        let others = verdict.modules.others.iter();
        let others = others.map(|(images, count)| json!({ "count": count, "images": images }));
        json!({
            "gpu": gpu.to_string(),
            "capability": gpu.capability().to_string(),
            "outcome": outcome_word(verdict),
            "image": verdict.image,
            "driver_error": verdict.driver_error,
            "reason": verdict.reason,
            "fix": verdict.fix,
            "min_driver": verdict.min_driver.map(|driver| driver.to_string()),
            "doubts": Vec::from_iter(verdict.doubts.iter().chain(of_host.iter().copied())),
            "missing_kernels": verdict.missing_kernels,
            "modules": { "running": verdict.modules.running, "others": Vec::from_iter(others) },
        })
    };
    judge.gpus.iter().zip(&judged.asked).map(one).collect()
}

pub fn table(judge: &Judge, judged: &Judged, title: String) -> Table {
    let mut table = Table::new(["GPU", "outcome", "image", "driver"]);
    table.title = Some(match judge.driver {
        Some(driver) => format!("{title}, on driver {driver}"),
        None => title,
    });
    let mut all: Vec<(&Gpu, &Verdict)> = judge.gpus.iter().zip(&judged.asked).collect();
    let is_overview = !judge.named;
    if is_overview {
        all.sort_by_key(|(gpu, _)| is_jetson(gpu));
    }
    // In the overview, GPUs of one generation that fare alike share a row.
    let share_a_row = |&(gpu, verdict): &(&Gpu, &Verdict), &(next, its): &(&Gpu, &Verdict)| {
        is_overview && generation(gpu) == generation(next) && look_alike(verdict, its)
    };
    // Each text, with the rows that it is about.
    let mut notes: Vec<(Note, Vec<String>)> = Vec::new();
    for row in all.chunk_by(share_a_row) {
        let (_, verdict) = row[0];
        let name = row_name(judge, row);
        table.row([
            name.clone(),
            outcome_word(verdict),
            verdict.image.clone().unwrap_or("-".into()),
            driver_cell(verdict),
        ]);
        table.style(1, outcome_style(verdict));
        for note in notes_on(judge, verdict) {
            match notes.iter_mut().find(|(other, _)| is_overview && *other == note) {
                Some((_, names)) => names.push(name.clone()),
                None => notes.push((note, vec![name.clone()])),
            }
        }
    }
    for (Note { text, fix }, names) in notes {
        table.notes.push(format!("{}: {text}", some_of(names, ", ")));
        table.notes.extend(fix.map(|fix| format!("  fix: {fix}")));
    }
    if !judged.set_aside.is_empty() {
        table.notes.push(format!(
            "not required of the GPUs that their `archs` or `min-arch` exclude: {}",
            join(&judged.set_aside, ", ")
        ));
    }
    if judged.placeholder {
        // Every GPU fails for the same reason, so it is given once.
        table.notes.clear();
        if let Some(Verdict { reason, fix, .. }) = judged.asked.first() {
            table.notes.push(format!("{reason}; {}", fix.as_deref().unwrap_or_default()));
        }
    }
    table
}

/// Such as `Ampere (8.0, 8.6)`.
fn row_name(judge: &Judge, row: &[(&Gpu, &Verdict)]) -> String {
    let (first, _) = row[0];
    let numbers = join(row.iter().map(|(gpu, _)| gpu.capability()), ", ");
    let name = if judge.named {
        Some(first.to_string()).filter(|name| *name != numbers)
    } else {
        generation(first)
    };
    match name {
        Some(name) => format!("{name} ({numbers})"),
        None => numbers,
    }
}

#[derive(PartialEq)]
struct Note {
    text: String,
    fix: Option<String>,
}

fn notes_on(judge: &Judge, verdict: &Verdict) -> Vec<Note> {
    let plain = |text: String| Note { text, fix: None };
    let mut notes = Vec::new();
    // In the overview, a plain "no image" needs no words.
    let is_unusual = verdict.outcome == Outcome::Fails && verdict.driver_error != Some(209);
    if verdict.outcome != Outcome::Cubin && (judge.named || is_unusual || judge.is_denied(verdict))
    {
        let flag = if judge.is_denied_jit(verdict) { " (--deny-jit forbids this)" } else { "" };
        notes.push(Note { text: format!("{}{flag}", verdict.reason), fix: verdict.fix.clone() });
    }
    notes.extend(partial_run(&verdict.modules).map(plain));
    if !verdict.missing_kernels.is_empty() {
        let shown =
            join(verdict.missing_kernels.iter().take(5).map(|kernel| demangle(kernel)), ", ");
        let more = verdict.missing_kernels.len().saturating_sub(5);
        notes.push(plain(format!(
            "its image lacks {shown}{}",
            if more > 0 { format!(" and {more} more kernels") } else { String::new() }
        )));
    }
    let matters = |doubt: &&String| judge.named || !verdict.minor_doubts.contains(doubt);
    notes.extend(
        verdict.doubts.iter().filter(matters).map(|doubt| plain(format!("doubt: {doubt}"))),
    );
    notes
}

/// How many modules run and what the others are for, if there are both.
fn partial_run(modules: &Tally) -> Option<String> {
    let Tally { running, others } = modules;
    let mut others = Vec::from_iter(others);
    others.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let kinds = some_of(others.iter().map(|(images, count)| format!("{count} for {images}")), ", ");
    (*running > 0 && !others.is_empty())
        .then(|| format!("{running} of {} modules run; the others are {kinds}", modules.total()))
}
