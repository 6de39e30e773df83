//! Which of the user's functions a part's text leaves out, and what takes their place.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::functions::{Function, Functions, Kind, Names};

/// A kernel that another part compiles, but that this one must still define, has this in its PTX.
pub(super) const ELSEWHERE: &str = "// gpu-build: in another part";

/// What takes the place of a stretch of the text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Blank {
    Nothing,
    Declaration,
    EmptyBody,
    StandIn,
}

/// In the order of the text.
pub(super) type Blanks = Vec<(Range<usize>, Blank)>;

impl Blank {
    pub fn text(self) -> String {
        match self {
            Self::Nothing => String::new(),
            Self::Declaration => ";".into(),
            Self::EmptyBody => "{}".into(),
            Self::StandIn => format!("{{ asm volatile(\"{ELSEWHERE}\"); }}"),
        }
    }
}

/// Whose bodies a part has, besides those of its device functions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum HostCode {
    All,
    /// Only what instantiates its template kernels, by launching them.
    Launchers,
}

/// The blanks of the part that compiles `kernels`.
pub(super) fn for_part<'a>(
    functions: &Functions<'a>,
    kernels: &[&'a str],
    host_code: HostCode,
) -> Blanks {
    let launchers = launchers(functions, kernels);
    // Who calls a member function is not followed, so then any host code may be the launcher.
    let keeps_all_host_code =
        host_code == HostCode::All || !launchers.is_disjoint(&functions.roots);
    let keeps_host =
        |function: &Function<'_>| keeps_all_host_code || launchers.contains(function.name);

    let mut mentioned = Names::from_iter(functions.roots.union(&launchers).copied());
    for function in &functions.all {
        if function.kind == Kind::Host && keeps_host(function) {
            mentioned.extend(&function.mentions);
        }
    }
    let called = mentioned.iter().copied().filter(|name| functions.is_device_function(name));
    let reached = functions.reach(called.chain(kernels.iter().copied()));
    for function in reached.iter().flat_map(|name| functions.named(name)) {
        mentioned.extend(&function.mentions);
    }

    let mut blanks = Vec::new();
    for function in &functions.all {
        let body = function.body.clone();
        match function.kind {
            Kind::Kernel if kernels.contains(&function.name) => {}
            Kind::Kernel if mentioned.contains(function.name) => {
                blanks.push((body, Blank::StandIn))
            }
            Kind::Kernel => blanks.push((function.whole.clone(), Blank::Nothing)),
            Kind::Device if reached.contains(function.name) => {}
            Kind::Device => blanks.push((body, Blank::Declaration)),
            Kind::Host if keeps_host(function) => {}
            Kind::Host => blanks.push((body, Blank::EmptyBody)),
        }
    }
    blanks
}

/// The templates among `kernels`, and the functions that name them, directly or not. A template
/// kernel exists only where the code that launches it does.
fn launchers<'a>(functions: &Functions<'a>, kernels: &[&'a str]) -> Names<'a> {
    let is_template = |name: &&str| functions.named(name).any(|function| function.is_template);
    let mut found = Names::from_iter(kernels.iter().copied().filter(is_template));
    loop {
        let before = found.len();
        for function in &functions.all {
            if function.kind != Kind::Kernel && !function.mentions.is_disjoint(&found) {
                found.insert(function.name);
            }
        }
        if found.len() == before {
            return found;
        }
    }
}
