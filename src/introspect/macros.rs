//! Follows the `#define` and `#undef` lines of a preprocessed source.

use std::collections::{BTreeMap, BTreeSet};

use super::source::SourceText;
use crate::cpp::tokens;
use crate::interface::Reason;

#[derive(Default)]
pub(super) struct Macros<'a> {
    /// The lines themselves, for a preprocessor to read again.
    pub lines: String,
    all: BTreeMap<&'a str, Macro<'a>>,
}

#[derive(Default)]
struct Macro<'a> {
    /// Its definition at the end of the source.
    last: Option<MacroDefinition<'a>>,
    /// The bodies of its earlier definitions under which the user's text had a chance to use it.
    earlier: Vec<&'a str>,
}

struct MacroDefinition<'a> {
    /// All that follows its name.
    body: &'a str,
    has_parameters: bool,
    is_own: bool,
    at: usize,
}

impl<'a> Macros<'a> {
    pub fn new(source: &SourceText<'a>) -> Self {
        let mut macros = Self::default();
        let mut file = "";
        // What we add after it hides some macros for a while.
        let end = source.end();
        for line in source.regions.directives.iter().take_while(|line| line.range.start < end) {
            file = line.file().map_or(file, |(name, _)| name);
            let Some((verb @ ("define" | "undef"), rest)) = line.text.split_once(' ') else {
                continue;
            };
            let (name, body) = rest.split_at(rest.find([' ', '(']).unwrap_or(rest.len()));
            let at = line.range.start;
            let history = macros.all.entry(name).or_default();
            if let Some(old) = history.last.take().filter(|old| source.has_text(old.at..at)) {
                history.earlier.push(old.body);
            }
            // nvcc's own macros are on the command line too.
            let is_given = file.starts_with("<command")
                && !name.starts_with('_')
                && !name.starts_with("CUDA_");
            history.last = (verb == "define").then(|| MacroDefinition {
                body: body.trim(),
                has_parameters: body.starts_with('('),
                is_own: is_given || source.regions.is_own(at),
                at,
            });
            if file != "<built-in>" {
                macros.lines += &format!("#undef {name}\n#{}\n", line.text);
            }
        }
        macros
    }

    /// Each that has no parameters and lasts to the end, and whether it is the user's.
    pub fn names(&self) -> impl Iterator<Item = (&'a str, bool)> {
        self.all.iter().filter_map(|(&name, history)| {
            let last = history.last.as_ref().filter(|last| !last.has_parameters)?;
            Some((name, last.is_own))
        })
    }

    /// Says how `name`, or a macro that it uses, changes in the course of the source.
    pub fn redefinition(&self, name: &'a str) -> Option<Reason> {
        for name in self.reached_from(name) {
            let Some(Macro { last: Some(last), earlier }) = self.all.get(name) else { continue };
            if earlier.iter().any(|body| *body != last.body) {
                let mut bodies = [earlier, &[last.body][..]].concat();
                bodies.dedup();
                let bodies = bodies.into_iter().map(String::from).collect();
                return Some(Reason::Redefined { name: name.into(), bodies });
            }
        }
        None
    }

    /// Whether the value of `name` may be another for another target. `##` can make any name.
    pub fn may_follow_target(&self, name: &'a str) -> bool {
        let pastes = |name: &str| self.body(name).is_some_and(|body| body.contains("##"));
        self.reached_from(name).into_iter().any(|it| it.starts_with("__CUDA_ARCH") || pastes(it))
    }

    /// `name`, and each word of the macros that expanding it leads to.
    fn reached_from(&self, name: &'a str) -> Vec<&'a str> {
        let mut seen = BTreeSet::from([name]);
        let (mut next, mut reached) = (vec![name], Vec::new());
        while let Some(name) = next.pop() {
            reached.push(name);
            let words = tokens::all(self.body(name).unwrap_or_default());
            next.extend(words.into_iter().map(|token| token.text).filter(|word| seen.insert(word)));
        }
        reached
    }

    fn body(&self, name: &str) -> Option<&'a str> {
        Some(self.all.get(name)?.last.as_ref()?.body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::regions::Regions;

    #[test]
    fn only_a_change_after_some_text_is_a_redefinition() {
        let text = "# 1 \"a.cu\"\n#define EARLY 1\n#undef EARLY\n#define EARLY 2\n#define SAME 1\n\
            #define N 32\n#define F(x) (x * N)\n#define TWICE F(2)\n#define GONE 1\nint a;\n\
            #undef N\n#define N 64\n#define SAME 1\n#undef GONE\n";
        let regions = Regions::new(text);
        let macros = Macros::new(&SourceText::new(&regions, false));
        let changed =
            Some(Reason::Redefined { name: "N".into(), bodies: vec!["32".into(), "64".into()] });
        assert_eq!(
            Vec::from_iter(macros.names().map(|(name, _)| (name, macros.redefinition(name)))),
            [("EARLY", None), ("N", changed.clone()), ("SAME", None), ("TWICE", changed)]
        );
    }

    #[test]
    fn a_macro_follows_the_target_through_the_toolkits_macros_and_through_pasting() {
        let text = "# 1 \"a.cu\"\n# 1 \"/cuda/cuda_runtime.h\" 1\n#define THEIRS() __CUDA_ARCH__\n\
            # 2 \"a.cu\" 2\n#define CAT(a, b) a ## b\n#define FIXED (N * 2)\n#define N 4\n\
            #define PASTED CAT(__CUDA_, ARCH__)\n#define THROUGH (THEIRS() / 10)\nint a;\n";
        let regions = Regions::new(text);
        let macros = Macros::new(&SourceText::new(&regions, false));
        let follows = ["FIXED", "PASTED", "THROUGH"].map(|name| macros.may_follow_target(name));
        assert_eq!(follows, [false, true, true]);
    }
}
