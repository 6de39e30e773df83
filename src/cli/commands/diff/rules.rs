//! `--deny`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::compare::{BlindSpot, Difference, KernelChange};
use super::show;
use crate::error::{Error, Result};
use crate::sys::text::{join, some_of};

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Stack,
    Occupancy,
    Lost,
    Needs,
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
        let is_named = |rule: &Self| rule.to_string().eq_ignore_ascii_case(text.trim());
        Self::WORDS.into_iter().find(is_named).ok_or_else(|| {
            Error::config(format!("`{text}` is not a rule for --deny"))
                .help(format!("use {}, or size=N% as in size=5%", join(Self::WORDS, ", ")))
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
    /// Those that take no value. `Display` spells them.
    const WORDS: [Self; 5] = [Self::Stack, Self::Occupancy, Self::Lost, Self::Needs, Self::Params];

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
            Self::Needs => (!difference.new_needs.is_empty()).then(|| {
                let needs = difference.new_needs.iter().map(show::new_need);
                format!("--deny needs: it now needs {}", some_of(needs, "; "))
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
        let obstacle: fn(&KernelChange) -> Option<&'static str> = match self {
            Self::Stack => obstacle_to_stack,
            Self::Occupancy => obstacle_to_occupancy,
            Self::Params => |_| None,
            Self::Needs => {
                let warning = |why| format!("--deny needs could not be checked in full: {why}");
                return difference.unknown_needs.iter().take(show::MAX_ROWS).map(warning).collect();
            }
            Self::Lost | Self::Size(_) => return Vec::new(),
        };
        let mut by_reason: BTreeMap<&str, Vec<&KernelChange>> = BTreeMap::new();
        for kernel in &difference.kernels {
            if let Some(reason) = kernel.is_guess.then_some(GUESSED).or_else(|| obstacle(kernel)) {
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
}

const GUESSED: &str = "several kernels of its name changed, so it was paired with the most similar";
const UNLINKED: &str = "a device link will add what its callees use; compare the linked files";
const ONLY_PTX: &str = "PTX has no figures until it is compiled; compare builds that have cubins";

/// Why the stack of `kernel` cannot be compared, if it cannot.
fn obstacle_to_stack(kernel: &KernelChange) -> Option<&'static str> {
    let has_no_stack = kernel.new.as_ref().is_some_and(|new| new.stack == Some(0));
    match kernel.blind_spot {
        Some(BlindSpot::Unlinked) => Some(UNLINKED),
        Some(BlindSpot::EarlyTarget) => {
            Some("before target 70, recursion and alloca may not show; add a later target")
        }
        Some(BlindSpot::Ptx) => (!has_no_stack).then_some(ONLY_PTX),
        None => {
            let (old, new) = kernel.both()?;
            let is_unbounded = old.stack.is_none() && new.stack.is_none();
            is_unbounded.then_some("its stack has no bound in either file")
        }
    }
}

/// The same for its occupancy. A new kernel has none to lose.
fn obstacle_to_occupancy(kernel: &KernelChange) -> Option<&'static str> {
    kernel.old_target.as_ref()?;
    match kernel.blind_spot {
        Some(BlindSpot::Unlinked) => Some(UNLINKED),
        Some(BlindSpot::Ptx) => Some(ONLY_PTX),
        None | Some(BlindSpot::EarlyTarget) => {
            let (_, new) = kernel.both()?;
            new.occupancy.is_none().then_some("that GPU's limits are not in the tables")
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stack => f.write_str("stack"),
            Self::Occupancy => f.write_str("occupancy"),
            Self::Lost => f.write_str("lost"),
            Self::Needs => f.write_str("needs"),
            Self::Params => f.write_str("params"),
            Self::Size(limit) => write!(f, "size={limit}%"),
        }
    }
}

/// What follows the first of `count` kernels.
fn and_more(count: usize) -> String {
    if count > 1 { format!(", and {} more", count - 1) } else { String::new() }
}
