//! Deals a preprocessed file's kernels into parts, and says what each part's text leaves out.
//!
//! All of this is a guess from tokens. A wrong guess costs only time, since `judge.rs` has the
//! compiler check it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::bare::Bare;
use crate::cpp::items::{self, Item};
use crate::cpp::tokens::{self, Token};
use crate::sys::digest::Digest;
use crate::sys::text::{after_each, find};

/// A kernel that another part compiles, but that this one must still define, has this in its PTX.
pub(super) const ELSEWHERE: &str = "// gpu-build: in another part";

/// Work is counted in the tokens that a kernel reaches, and this much more for any kernel.
const KERNEL_WEIGHT: usize = 150;
/// And this much for each loop that is unrolled.
const UNROLL_WEIGHT: usize = 100;
/// The average part. Starting the compiler costs about a quarter of this.
const PART_WEIGHT: usize = 9000;

/// The compiler calls these where the text does not name them, as for `new` and a range `for`.
const IMPLICIT: [&str; 6] = ["begin", "end", "get", "swap", "malloc", "free"];

/// What takes the place of a stretch of the text.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) enum Blank {
    Nothing,
    Declaration,
    EmptyBody,
    StandIn,
}

pub(super) type Edits = Vec<(Range<usize>, Blank)>;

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

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Kernel,
    Device,
    Host,
}

/// A function whose body a part may do without.
struct Function<'a> {
    name: &'a str,
    kind: Kind,
    whole: Range<usize>,
    body: Range<usize>,
    is_template: bool,
    weight: usize,
    /// The names of other such functions that its body has.
    mentions: BTreeSet<&'a str>,
}

struct File<'a> {
    functions: Vec<Function<'a>>,
    by_name: BTreeMap<&'a str, Vec<usize>>,
    /// The names in the text that every part keeps.
    roots: BTreeSet<&'a str>,
}

/// Each part's edits to `bare`, or why the file is compiled whole.
pub(super) fn parts(bare: &Bare) -> Result<Vec<Edits>, &'static str> {
    let mut tokens = Vec::new();
    bare.own.iter().for_each(|part| tokens::add(&bare.text, part.clone(), &mut tokens));
    if bare.uses_lines {
        return Err("it asks the compiler for source lines");
    }
    if tokens.iter().any(|token| token.text.ends_with('"') && token.text.contains('\n')) {
        return Err("it has a string of several lines");
    }
    let items = items::all(&tokens);
    // Its symbol must stay, and merging renames each part's functions.
    if items
        .iter()
        .any(|item| item.has_attribute("used") && item.is_device() && item.body.is_some())
    {
        return Err("it has a device function that is marked `used`");
    }
    let file = File::new(&bare.text, &tokens, &items);
    let weigh = |name| {
        let reach = file.reach([name]);
        let weight = KERNEL_WEIGHT
            + reach
                .iter()
                .flat_map(|name| file.named(name))
                .map(|function| function.weight)
                .sum::<usize>();
        (
            Digest::of_all(reach.iter().filter(|other| **other != name)),
            Digest::of(name),
            name,
            weight,
        )
    };
    let names = BTreeSet::from_iter(
        file.functions
            .iter()
            .filter(|function| function.kind == Kind::Kernel)
            .map(|kernel| kernel.name),
    );
    // Kernels with the same helpers lie together, so an edit to a helper reaches few parts. Apart
    // from that the order is by hashes, which spreads a run of heavy kernels.
    let mut kernels = Vec::from_iter(names.into_iter().map(weigh));
    kernels.sort();
    let (mut parts, mut open, mut weight, mut total) = (Vec::new(), Vec::new(), 0, 0);
    for (index, &(helpers, hash, name, own)) in kernels.iter().enumerate() {
        open.push(name);
        (weight, total) = (weight + own, total + own);
        // Whether a part ends here depends on this kernel, so a new one moves only its neighbours.
        let lot =
            hash.as_ref().iter().rev().take(3).fold(0, |lot, &byte| lot << 8 | usize::from(byte))
                % (PART_WEIGHT / 2);
        // Unrolling can make a large kernel far slower than it looks, so two of those seldom share a part.
        let ends_large =
            own >= PART_WEIGHT / 3 && kernels.get(index + 1).is_some_and(|next| next.0 != helpers);
        if ends_large || weight >= PART_WEIGHT * 3 / 2 || (weight >= PART_WEIGHT / 2 && lot < own) {
            parts.push(std::mem::take(&mut open));
            weight = 0;
        }
    }
    parts.extend((!open.is_empty()).then_some(open));
    if parts.len() < 2 || total < 2 * PART_WEIGHT {
        return Err("it has too few kernels, or too little code, to gain");
    }
    // Host code may also instantiate a library's kernels. The first part keeps all of it for that.
    Ok(parts.iter().enumerate().map(|(index, kernels)| file.edits(kernels, index == 0)).collect())
}

impl<'a> File<'a> {
    fn new(text: &str, tokens: &[Token<'a>], all: &[Item<'a>]) -> Self {
        let mut functions = Vec::from_iter(
            all.iter().filter_map(|item| Some((Function::new(text, tokens, item)?, item))),
        );
        let mut by_name: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        functions.iter().enumerate().for_each(|(index, (function, _))| {
            by_name.entry(function.name).or_default().push(index)
        });
        let names = |tokens: &[Token<'a>]| {
            BTreeSet::from_iter(
                tokens
                    .iter()
                    .filter(|token| token.is_word() && by_name.contains_key(token.text))
                    .map(|token| token.text),
            )
        };
        let (mut roots, mut defined) = (BTreeSet::new(), functions.iter_mut().peekable());
        for item in all {
            let own = defined.next_if(|(_, own)| own.range == item.range);
            let kept = item.range.start
                ..item
                    .body
                    .as_ref()
                    .filter(|_| own.is_some())
                    .map_or(item.range.end, |body| body.start);
            // A function's own name in its declaration is no use of it, unless that instantiates it.
            let is_instance = item.has("template")
                && tokens.get(kept.start + 1).is_some_and(|token| token.text != "<");
            match item.name.filter(|_| item.parameters.is_some() && !is_instance) {
                Some(at) => roots.extend(
                    names(&tokens[kept.start..at])
                        .into_iter()
                        .chain(names(&tokens[at + 1..kept.end])),
                ),
                None => roots.extend(names(&tokens[kept.clone()])),
            }
            own.into_iter().for_each(|(function, _)| {
                function.mentions = names(&tokens[kept.end..item.range.end])
            });
        }
        Self {
            functions: functions.into_iter().map(|(function, _)| function).collect(),
            by_name,
            roots,
        }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Function<'a>> {
        self.by_name.get(name).into_iter().flatten().map(|&index| &self.functions[index])
    }

    /// `start`, and the device functions that they may call, directly or not.
    fn reach(&self, start: impl IntoIterator<Item = &'a str>) -> BTreeSet<&'a str> {
        let mut next = Vec::from_iter(start);
        let mut found = BTreeSet::from_iter(next.iter().copied());
        while let Some(name) = next.pop() {
            let mentions = self
                .named(name)
                .filter(|function| function.kind != Kind::Host)
                .flat_map(|function| &function.mentions);
            next.extend(mentions.filter(|name| {
                self.named(name).any(|function| function.kind == Kind::Device)
                    && found.insert(**name)
            }));
        }
        found
    }

    fn edits(&self, kernels: &[&'a str], keeps_host_code: bool) -> Edits {
        // A template kernel exists only where the host code that launches it does.
        let mut launchers = BTreeSet::from_iter(
            kernels
                .iter()
                .copied()
                .filter(|name| self.named(name).any(|function| function.is_template)),
        );
        while let Some(caller) = self.functions.iter().find(|f| {
            f.kind != Kind::Kernel
                && !launchers.contains(f.name)
                && !f.mentions.is_disjoint(&launchers)
        }) {
            launchers.insert(caller.name);
        }
        // Who calls a member function is not followed, so then any host code may be the launcher.
        let keeps_host_code = keeps_host_code || !launchers.is_disjoint(&self.roots);
        let host =
            Vec::from_iter(self.functions.iter().filter(|f| {
                f.kind == Kind::Host && (keeps_host_code || launchers.contains(f.name))
            }));
        let used = self
            .roots
            .iter()
            .chain(host.iter().flat_map(|function| &function.mentions))
            .chain(&launchers)
            .copied();
        let used = BTreeSet::from_iter(used);
        let is_device =
            |name: &&str| self.named(name).any(|function| function.kind == Kind::Device);
        let reached =
            self.reach(used.iter().copied().filter(is_device).chain(kernels.iter().copied()));
        let is_mentioned = |name: &str| {
            used.contains(name)
                || reached
                    .iter()
                    .flat_map(|other| self.named(other))
                    .any(|function| function.mentions.contains(name))
        };
        let edit = |function: &Function<'_>| {
            Some(match function.kind {
                Kind::Kernel if kernels.contains(&function.name) => return None,
                Kind::Kernel if is_mentioned(function.name) => {
                    (function.body.clone(), Blank::StandIn)
                }
                Kind::Kernel => (function.whole.clone(), Blank::Nothing),
                Kind::Device if reached.contains(function.name) => return None,
                Kind::Device => (function.body.clone(), Blank::Declaration),
                Kind::Host if keeps_host_code || launchers.contains(function.name) => return None,
                Kind::Host => (function.body.clone(), Blank::EmptyBody),
            })
        };
        self.functions.iter().filter_map(edit).collect()
    }
}

impl<'a> Function<'a> {
    /// `None` for all that may be reached without being named: members, operators and the like.
    fn new(text: &str, tokens: &[Token<'a>], item: &Item<'_>) -> Option<Self> {
        let (name, body) = (item.name?, item.body.as_ref()?);
        let kind = if item.is_kernel() {
            Kind::Kernel
        } else if item.is_device() {
            Kind::Device
        } else {
            Kind::Host
        };
        let is_member = name > 0 && matches!(tokens[name - 1].text, "::" | "~");
        let is_implicit = IMPLICIT.contains(&tokens[name].text);
        let end = tokens[body.end - 1].end();
        // The space after it goes with it, but a directive must still start a line.
        let rest = text[end..].trim_ascii_start();
        let (whole, bytes) = (
            tokens[item.range.start].at
                ..text.len() - rest.len() - usize::from(rest.starts_with('#')),
            tokens[body.start].at..end,
        );
        let has_lasting_effect = ["#pragma pack", "\n# "]
            .iter()
            .any(|sign| find(text[whole.clone()].as_bytes(), sign.as_bytes()).is_some());
        let is_kept = item.needs_body()
            || has_lasting_effect
            || (kind != Kind::Kernel && (is_member || is_implicit));
        let weight = body.len()
            + UNROLL_WEIGHT * after_each(text[bytes.clone()].as_bytes(), b"#pragma unroll").count();
        (!is_kept).then(|| Self {
            name: tokens[name].text,
            kind,
            whole,
            body: bytes,
            is_template: item.has("template"),
            weight,
            mentions: BTreeSet::new(),
        })
    }
}
