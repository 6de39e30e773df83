//! The steps of our own that cut a file into parts, and put the results together.
//!
//! One that may find that it cannot go on writes why to its last output, which is otherwise empty.

use std::fs;

use super::bare::Bare;
use super::deal::{self, Blank, Edits};
use super::prune::Libraries;
use super::{cubin, ptx};
use crate::cpp;
use crate::cpp::tokens::{self, inside, spelled, split_commas};
use crate::device::fatbin::{self, cubin_kernels};
use crate::engine::graph::{Folder, Step};
use crate::error::{Error, IoContext, Result};
use crate::sys::text::{find, join};

fn read(folder: &Folder, name: &str) -> Result<Vec<u8>> {
    fs::read(folder.join(name)).cannot("read", name.as_ref())
}

pub(super) fn read_text(folder: &Folder, name: &str) -> Result<String> {
    Ok(String::from_utf8(read(folder, name)?).unwrap_or_default())
}

fn write(folder: &Folder, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
    fs::write(folder.join(name), content).cannot("write", name.as_ref())
}

/// Writes the first output, or else the reason.
fn conclude(
    step: &Step,
    folder: &Folder,
    result: Result<impl AsRef<[u8]>, impl AsRef<str>>,
) -> Result<()> {
    write(folder, &step.outputs[0], result.as_ref().map_or(&[][..], AsRef::as_ref))?;
    write(folder, &step.outputs[1], result.as_ref().err().map_or("", AsRef::as_ref))
}

/// The plan that says that a lower target's PTX will do, followed by which of them.
pub(super) const SHARED: &str = "shared ";

/// Writes a line of edits for each part. The inputs are the text, then those of lower targets.
pub(super) fn plan(step: &Step, folder: &Folder) -> Result<()> {
    let text = read_text(folder, &step.inputs[0])?;
    for (index, other) in step.inputs[1..].iter().enumerate() {
        if read(folder, other)? == text.as_bytes()
            && find(text.as_bytes(), b"__nvvm_reflect").is_none()
        {
            return conclude(step, folder, Ok::<_, &str>(format!("{SHARED}{index}")));
        }
    }
    let line = |edits: &Edits| {
        join(
            edits
                .iter()
                .map(|(range, blank)| format!("{} {} {}", range.start, range.end, *blank as usize)),
            " ",
        )
    };
    let parts =
        if text.is_empty() { Err("it is not UTF-8") } else { deal::parts(&Bare::new(&text)) };
    conclude(step, folder, parts.map(|parts| join(parts.iter().map(line), "\n")))
}

/// Writes each part's text. The inputs are the whole text and the plan.
pub(super) fn cut(step: &Step, folder: &Folder) -> Result<()> {
    let bare = Bare::new(&read_text(folder, &step.inputs[0])?);
    let libraries = Libraries::new(&bare);
    for (index, (line, output)) in
        read_text(folder, &step.inputs[1])?.split('\n').zip(&step.outputs).enumerate()
    {
        let numbers = Vec::from_iter(line.split(' ').flat_map(str::parse::<usize>));
        let blanks =
            numbers.chunks_exact(3).map(|edit| (edit[0]..edit[1], Blank::ALL[edit[2]])).collect();
        // The libraries' own kernels and variables are left to the first part.
        let mut edits = if index == 0 && libraries.have_symbols {
            Vec::new()
        } else {
            libraries.unused(&blanks)
        };
        edits.extend(blanks.into_iter().map(|(range, blank)| (range, blank.text())));
        write(folder, output, cpp::rewrite(&bare.text, edits))?;
    }
    Ok(())
}

/// The inputs are the whole file's host stub, which lists what it must have, then each part's PTX.
pub(super) fn merge(step: &Step, folder: &Folder) -> Result<()> {
    let stub = read_text(folder, &step.inputs[0])?;
    let tokens = tokens::all(&stub[stub.rfind("__nv_cudaEntityRegisterCallback(").unwrap_or(0)..]);
    let argument =
        |call: &'static str, index: usize| {
            let calls = tokens.iter().enumerate().filter(move |(_, token)| token.text == call);
            Vec::from_iter(calls.filter_map(|(at, _)| {
                Some(spelled(split_commas(inside(&tokens, at + 1)).get(index)?))
            }))
        };
    let (kernels, variables) = (argument("__cudaRegisterEntry", 2), argument("__shadow_var", 0));
    // The stub lists the last first.
    let [kernels, variables] =
        [&kernels, &variables].map(|names| Vec::from_iter(names.iter().rev().map(String::as_str)));
    let parts =
        step.inputs[1..].iter().map(|name| read_text(folder, name)).collect::<Result<Vec<_>>>()?;
    conclude(step, folder, ptx::merge(&parts, &kernels, &variables))
}

/// Writes how many pieces ptxas can be given the PTX in.
pub(super) fn count_pieces(step: &Step, folder: &Folder) -> Result<()> {
    let text = read_text(folder, &step.inputs[0])?;
    let count =
        if ptx::is_merged(&text) { ptx::pieces(&text).map_or(1, |pieces| pieces.len()) } else { 0 };
    write(folder, &step.outputs[0], count.to_string())
}

pub(super) fn cut_pieces(step: &Step, folder: &Folder) -> Result<()> {
    let pieces = ptx::pieces(&read_text(folder, &step.inputs[0])?).unwrap_or_default();
    step.outputs.iter().zip(pieces).try_for_each(|(name, piece)| write(folder, name, piece))
}

/// The inputs are the PTX, then each piece's cubin.
pub(super) fn join_cubins(step: &Step, folder: &Folder) -> Result<()> {
    let expected = fatbin::ptx::kernels(&read(folder, &step.inputs[0])?);
    let cubins =
        step.inputs[1..].iter().map(|name| read(folder, name)).collect::<Result<Vec<_>>>()?;
    let is_whole = |joined: &Vec<u8>| {
        cubin_kernels(joined)
            .is_ok_and(|kernels| kernels.iter().map(|kernel| &kernel.name).eq(&expected))
    };
    conclude(
        step,
        folder,
        cubin::join(&cubins).filter(is_whole).ok_or("its cubins cannot be joined"),
    )
}

/// Gives finished files the names that nvcc's later steps expect.
pub(super) fn adopt(step: &Step, folder: &Folder) -> Result<()> {
    let copy = |(from, to): (&String, &String)| {
        fs::copy(folder.join(from), folder.join(to)).map(drop).cannot("write", to.as_ref())
    };
    match step.inputs.len() == step.outputs.len() {
        true => step.inputs.iter().zip(&step.outputs).try_for_each(copy),
        false => Err(Error::io(format!(
            "{} has no file for one of its outputs; please report it",
            step.label
        ))),
    }
}
