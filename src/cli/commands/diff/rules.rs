//! `--deny`.

use std::str::FromStr;

use super::compare::{Difference, KernelChange};
use crate::sys::text::{choice, join};
use crate::{Error, Result};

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
        let limit = text
            .to_lowercase()
            .split_once('=')
            .filter(|(name, _)| name.trim() == "size")
            .and_then(|(_, limit)| limit.trim().strip_suffix('%')?.trim().parse::<f64>().ok());
        match limit.filter(|limit| *limit >= 0.0) {
            Some(limit) => Ok(Self::Size(limit)),
            None => choice(
                text,
                &[
                    ("stack", Self::Stack),
                    ("occupancy", Self::Occupancy),
                    ("lost", Self::Lost),
                    ("params", Self::Params),
                ],
            )
            .map_err(|_| {
                Error::config(format!("`{text}` is not a rule for --deny"))
                    .help("use stack, occupancy, lost, params, or size=N% as in size=5%")
            }),
        }
    }
}

impl Rule {
    /// What breaks it, if anything does.
    pub fn broken_by(self, difference: &Difference) -> Option<String> {
        let kernels = |name: &str, what: &str, breaks: fn(&KernelChange) -> bool| {
            let all = Vec::from_iter(difference.kernels.iter().filter(|kernel| breaks(kernel)));
            let more =
                if all.len() > 1 { format!(", and {} more", all.len() - 1) } else { String::new() };
            all.first().map(|first| {
                format!(
                    "--deny {name}: {} {what} on {}{more}",
                    super::show::name(first),
                    first.target
                )
            })
        };
        match self {
            Self::Stack => kernels("stack", "uses more stack", |kernel| kernel.stack_growth() > 0),
            Self::Occupancy => {
                kernels("occupancy", "has lower occupancy", |kernel| kernel.occupancy_loss() > 0.0)
            }
            Self::Params => {
                kernels("params", "has other parameters", KernelChange::has_other_parameters)
            }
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
}
