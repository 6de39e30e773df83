//! Tile kernels, which nvcc puts only into an object, and only with `--enable-tile`.

use super::warnings::Warning;
use super::{Trials, Unit, has_attribute, statements_with};
use crate::cpp::tokens;
use crate::error::{Error, Result};
use crate::settings::Output;
use crate::sys::text::{contains, join};

const ENABLE: &str = "--enable-tile";
const SIMT_ONLY: &str = "--simt-only";
/// "Tile annotations will be ignored".
const IGNORED_WARNING: Warning = Warning {
    number: "20360",
    tags: &[],
    may_be_earned_by: |text| contains(text, "__tile_global__"),
};

/// Fails if a source defines a tile kernel that its artifact lacks.
pub(super) fn check(trials: &mut Trials<'_, '_>, sources: &[Unit<'_>]) -> Result<()> {
    if !trials.nvcc.context.toolkit.grammar.knows(ENABLE) {
        return Ok(());
    }
    let warned = trials.suspects(sources, &IGNORED_WARNING);
    let would_drop_one = |unit: &Unit<'_>| {
        let flags = trials.flags(unit);
        let has = |option| flags.iter().any(|flag| flag.is(option));
        match (has(SIMT_ONLY), has(ENABLE)) {
            (true, _) => true,
            (false, true) => unit.group.output != Output::StaticLib,
            (false, false) => warned.iter().any(|other| other.is_same_source(unit)),
        }
    };
    let suspects = Vec::from_iter(sources.iter().copied().filter(would_drop_one));
    for (unit, text) in suspects.iter().zip(trials.own_texts(&suspects)?) {
        let names = join(kernels(&text).iter().map(|name| format!("`{name}`")), ", ");
        if !names.is_empty() {
            let source = unit.module.source.display();
            let output = unit.group.output;
            return Err(Error::verify(format!(
                "{source} defines the tile kernel {names}, which nvcc left out of its {output}"
            ))
            .help(
                "gpu-build does not build tile code yet. Move it to a file of its own, and compile \
                 that with `nvcc --enable-tile --tilefatbin`",
            ));
        }
    }
    Ok(())
}

/// The names of the tile kernels that preprocessed text defines.
fn kernels(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for head in statements_with(text, "tile_global") {
        if has_attribute(head, "tile_global") && head.ends_with('{') {
            let tokens = tokens::all(head);
            let mut called =
                tokens.windows(2).filter(|pair| pair[0].is_word() && pair[1].text == "(");
            let name = called.find(|pair| !pair[0].text.starts_with("__"));
            names.push(name.map_or(head.trim_end_matches('{').trim(), |pair| pair[0].text));
        }
    }
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_definitions_count() {
        let text = "int f(int tile_global) { return g(tile_global); }
            __attribute__((tile_global)) void declared(float *);
            template <class T> __attribute__((tile_global)) void generic(T *p) {}
            extern \"C\" __declspec(__tile_global__) void windows() {}";
        assert_eq!(super::kernels(text), ["generic", "windows"]);
    }
}
