//! `--deny`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::compare::{BlindSpot, Difference, KernelChange};
use super::show;
use crate::error::{Error, Result};
use crate::sys::text::{choice, join};

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Stack,
    Occupancy,
    Lost,
    Params,
    /// The most that the device code may grow, in percent.
    Size(f64),
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(limit) = size_limit(text) {
            return Ok(Self::Size(limit));
        }
        let words = [
            ("stack", Self::Stack),
            ("occupancy", Self::Occupancy),
            ("lost", Self::Lost),
            ("params", Self::Params),
        ];
        choice(text, &words).map_err(|_| {
            Error::config(format!("`{text}` is not a rule for --deny"))
                .help("use stack, occupancy, lost, params, or size=N% as in size=5%")
        })
    }
}

/// The 5 of `size=5%`.
fn size_limit(text: &str) -> Option<f64> {
    let (name, value) = text.split_once('=')?;
    let percent: f64 = value.trim().strip_suffix('%')?.trim().parse().ok()?;
    (name.trim().eq_ignore_ascii_case("size") && percent >= 0.0).then_some(percent)
}

impl Rule {
    /// What breaks it, if anything does.
    pub fn broken_by(self, difference: &Difference) -> Option<String> {
        let kernels = |what: &str, breaks: fn(&KernelChange) -> bool| {
            let all = Vec::from_iter(difference.kernels.iter().filter(|kernel| breaks(kernel)));
            let first = all.first()?;
            Some(format!(
                "--deny {self}: {} {what} on {}{}",
                show::name(first),
                show::target(first),
                and_more(all.len())
            ))
        };
        match self {
            Self::Stack => kernels("uses more stack", |kernel| kernel.stack_growth() > 0),
            Self::Occupancy => {
                kernels("has lower occupancy", |kernel| kernel.occupancy_loss() > 0.0)
            }
            Self::Params => kernels("has other parameters", |kernel| kernel.has_other_parameters),
            Self::Lost => (!difference.lost.is_empty()).then(|| {
                format!("--deny lost: it no longer runs on {}", join(&difference.lost, ", "))
            }),
            Self::Size(limit) => {
                let growth =
                    (difference.size.new as f64 / difference.size.old as f64 - 1.0) * 100.0;
                (growth > limit)
                    .then(|| format!("--deny size={limit}%: the device code grew by {growth:.1}%"))
            }
        }
    }

    /// A warning for each reason why a change may have broken it unseen.
    pub fn unchecked(self, difference: &Difference) -> Vec<String> {
        if matches!(self, Self::Lost | Self::Size(_)) {
            return Vec::new();
        }
        let mut by_reason: BTreeMap<&str, Vec<&KernelChange>> = BTreeMap::new();
        for kernel in &difference.kernels {
            if let Some(reason) = self.obstacle(kernel) {
                by_reason.entry(reason).or_default().push(kernel);
            }
        }
        let mut warnings = Vec::new();
        if difference.hides_kernels {
            warnings.push(format!(
                "--deny {self} could not be checked: a file holds only input for link-time \
                 optimisation; compare the linked files"
            ));
        }
        for (reason, kernels) in by_reason {
            warnings.push(format!(
                "--deny {self} could not be checked for {} on {}{}: {reason}",
                show::name(kernels[0]),
                show::target(kernels[0]),
                and_more(kernels.len())
            ));
        }
        warnings
    }

    /// Why this rule cannot be checked for `kernel`, if it cannot. The first arm that fits decides.
    fn obstacle(self, kernel: &KernelChange) -> Option<&'static str> {
        if kernel.is_guess {
            return Some(
                "several kernels of its name changed, so it was paired with the most similar",
            );
        }
        let is_new = kernel.old_target.is_none();
        let has_no_stack = kernel.new.as_ref().is_some_and(|new| new.stack == Some(0));
        match (self, kernel.blind_spot) {
            (Self::Params, _) => None,
            (Self::Occupancy, _) if is_new => None,
            (_, Some(BlindSpot::Unlinked)) => {
                Some("a device link will add what its callees use; compare the linked files")
            }
            (Self::Stack, Some(BlindSpot::EarlyTarget)) => {
                Some("before target 70, recursion and alloca may not show; add a later target")
            }
            (Self::Stack, _) if has_no_stack => None,
            (_, Some(BlindSpot::Ptx)) => {
                Some("PTX has no figures until it is compiled; compare builds that have cubins")
            }
            (Self::Stack, None) => {
                let (old, new) = kernel.both()?;
                let is_unbounded = old.stack.is_none() && new.stack.is_none();
                is_unbounded.then_some("its stack has no bound in either file")
            }
            (_, None | Some(BlindSpot::EarlyTarget)) => {
                let (_, new) = kernel.both()?;
                new.occupancy.is_none().then_some("that GPU's limits are not in the tables")
            }
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stack => f.write_str("stack"),
            Self::Occupancy => f.write_str("occupancy"),
            Self::Lost => f.write_str("lost"),
            Self::Params => f.write_str("params"),
            Self::Size(limit) => write!(f, "size={limit}%"),
        }
    }
}

/// What follows the first of `count` kernels.
fn and_more(count: usize) -> String {
    if count > 1 { format!(", and {} more", count - 1) } else { String::new() }
}
