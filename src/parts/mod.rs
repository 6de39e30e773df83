//! `incremental`: replaces a file's steps with ones that an edit repeats only if it reaches them.
//!
//! [`stages`] lists them all. Each is a method in `cicc.rs`, `ptxas.rs` or `host/`, after the tool
//! that it stands in for. The other files hold their logic, and know nothing of steps.

mod aliases;
mod anchors;
mod asserts;
mod attributes;
mod bare;
mod bodies;
mod check;
mod cicc;
mod code;
mod cut;
mod directives;
mod exports;
mod host;
mod instances;
mod join;
mod layout;
mod lines;
mod linkage;
mod mentions;
mod merge;
mod module_id;
mod part;
mod partition;
mod places;
mod prune;
mod ptxas;
mod refusal;
mod relocatable;
mod renaming;
mod replaced;
mod sequence;
mod skeleton;
mod split;
mod stand_in;
mod weight;

use self::cicc::Cicc;
use self::host::{Headers, Host};
use self::ptxas::Ptxas;
use self::replaced::{Replaced, Results};
use self::sequence::Sequence;
use crate::engine::graph::{Graph, Step};
use crate::error::Result;
use crate::nvcc::compile::Compile;

/// The graph that makes what nvcc's own steps make, in parts where that is safe. `families` are
/// the templates that the manifest instantiates, with their namespaces.
pub(crate) fn graph(mut compile: Compile, families: &[String]) -> Result<Graph> {
    let Some(replaced) = Replaced::take_from(&mut compile, families) else {
        return Ok(compile.whole());
    };
    let mut graph = compile.whole();
    graph.steps.extend(stages(replaced)?);
    Ok(graph)
}

/// The stages of a file in parts, between nvcc's preprocessor and its fatbinary.
///
/// Any stage may refuse. The next `or_else` then takes over, in place of all the later stages.
fn stages(file: Replaced) -> Result<Vec<Step>> {
    let mut steps = Vec::new();

    // For each target, from preprocessed text to PTX.
    for cicc in file.ciccs {
        let ptx = Sequence::promising(cicc.promises(), cicc)
            .then(Cicc::screen_the_text)
            .or_else(Cicc::share_or_compile_whole)
            .then(Cicc::run_the_front_end)
            .then(Cicc::lay_out_parts)
            .then(Cicc::count_parts)
            .or_else(Cicc::compile_whole)
            .then(Cicc::cut_parts)
            .then(Cicc::compile_and_check_parts)
            .then(Cicc::compile_attributes)
            .then(Cicc::merge_parts)
            .or_else(Cicc::compile_whole);
        steps.extend(ptx.plan()?);
    }

    // For each target, from PTX to a cubin.
    for ptxas in file.ptxases {
        let cubin = Sequence::promising(ptxas.promises(), ptxas)
            .then(Ptxas::weigh_parts)
            .or_else(Ptxas::assemble_whole_module)
            .then(Ptxas::split_the_module)
            .then(Ptxas::assemble_parts)
            .then(Ptxas::join_cubins)
            .or_else(Ptxas::assemble_whole_module);
        steps.extend(cubin.plan()?);
    }

    // All of that had names of its own. Only now can other steps see it.
    let results = Sequence::promising(Vec::new(), file.results)
        .then(Results::give_nvccs_names)
        .or_else(Results::compile_every_target_whole);
    steps.extend(results.plan()?);

    // Beside those, from preprocessed text to a static library's object.
    if let Some(host) = file.host {
        let headers = host.headers();
        let text = Sequence::promising(headers.promises(), headers)
            .then(Headers::write_the_texts)
            .then(Headers::compile_with_all)
            .or_else(Headers::keep_the_declarations)
            .then(Headers::compile_without_the_unused)
            .then(Headers::take_the_lean_text)
            .or_else(Headers::keep_the_declarations);
        steps.extend(text.plan()?);

        let object = Sequence::promising(host.promises(), host)
            .then(Host::run_the_front_end)
            .then(Host::check_the_blanks)
            .or_else(Host::run_nvccs_steps)
            .then(Host::publish_the_module_id)
            .then(Host::bare_the_stub)
            .then(Host::compile_to_assembly)
            .then(Host::restore_the_lines)
            .then(Host::embed_the_fatbin)
            .then(Host::assemble)
            .or_else(Host::run_nvccs_steps_with_that_id);
        steps.extend(object.plan()?);
    }
    Ok(steps)
}
