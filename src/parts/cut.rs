//! The tasks that decide on a file's parts, and write their texts.

use serde::{Deserialize, Serialize};

use super::bare::Bare;
use super::blanks::Blanks;
use super::deal;
use super::original::read_text;
use super::prune::Libraries;
use crate::cpp;
use crate::engine::graph::{Folder, Task};
use crate::error::{Error, Result};
use crate::logic;
use crate::sys::digest::Digest;
use crate::sys::text::contains;

/// How a preprocessed file is compiled.
#[derive(Serialize, Deserialize)]
pub(super) enum Decision {
    /// Not at all: the lower target with this index has the same text, so its PTX will do.
    Shared(usize),
    /// With the reason.
    Whole(String),
    /// In this many parts.
    Parts(usize),
}

#[derive(Debug)]
pub(super) struct Plan {
    pub text: String,
    /// The texts of the lower targets that it could share a front end with.
    pub lower_texts: Vec<String>,
    /// Gets a `Decision`.
    pub decision: String,
    /// Gets each part's `Blanks`.
    pub blanks: String,
}

impl Plan {
    fn decide(&self, folder: &Folder) -> Result<(Decision, Vec<Blanks>)> {
        let text = read_text(folder, &self.text)?;
        if text.is_empty() {
            return Ok((Decision::Whole("it is not UTF-8".into()), Vec::new()));
        }
        for (index, lower) in self.lower_texts.iter().enumerate() {
            if folder.read(lower)? == text.as_bytes() && !contains(&text, "__nvvm_reflect") {
                return Ok((Decision::Shared(index), Vec::new()));
            }
        }
        Ok(match deal::parts(&Bare::new(&text)) {
            Ok(parts) => (Decision::Parts(parts.len()), parts),
            Err(why) => (Decision::Whole(why.into()), Vec::new()),
        })
    }
}

impl Task for Plan {
    fn name(&self) -> &'static str {
        "plan-parts"
    }

    fn cost(&self) -> u64 {
        200
    }

    fn inputs(&self) -> Vec<String> {
        [&self.text].into_iter().chain(&self.lower_texts).cloned().collect()
    }

    fn outputs(&self) -> Vec<String> {
        vec![self.decision.clone(), self.blanks.clone()]
    }

    fn key(&self) -> Digest {
        *logic::OF_PARTS
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let (decision, blanks) = self.decide(folder)?;
        folder.write_json(&self.decision, &decision)?;
        folder.write_json(&self.blanks, &blanks)?;
        Ok(String::new())
    }
}

#[derive(Debug)]
pub(super) struct Cut {
    pub text: String,
    pub blanks: String,
    /// Gets each part's text.
    pub parts: Vec<String>,
}

impl Task for Cut {
    fn name(&self) -> &'static str {
        "cut-parts"
    }

    fn cost(&self) -> u64 {
        200
    }

    fn inputs(&self) -> Vec<String> {
        vec![self.text.clone(), self.blanks.clone()]
    }

    fn outputs(&self) -> Vec<String> {
        self.parts.clone()
    }

    fn key(&self) -> Digest {
        *logic::OF_PARTS
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let bare = Bare::new(&read_text(folder, &self.text)?);
        let libraries = Libraries::new(&bare);
        let all: Vec<Blanks> = read_json(folder, &self.blanks)?;
        for (index, (blanks, file)) in all.into_iter().zip(&self.parts).enumerate() {
            // The libraries' own kernels and variables are left to the first part.
            let keeps_libraries = index == 0 && libraries.have_symbols;
            let pruned = if keeps_libraries { None } else { Some(&libraries) };
            folder.write(file, part_text(&bare, blanks, pruned))?;
        }
        Ok(String::new())
    }
}

/// The text with its blanks, and without what it does not use of `libraries`.
fn part_text(bare: &Bare, blanks: Blanks, libraries: Option<&Libraries<'_>>) -> String {
    let mut edits = libraries.map(|libraries| libraries.unused(&blanks)).unwrap_or_default();
    edits.extend(blanks.into_iter().map(|(range, blank)| (range, blank.text())));
    cpp::rewrite(&bare.text, edits)
}

pub(super) fn read_json<T: for<'de> Deserialize<'de>>(folder: &Folder, file: &str) -> Result<T> {
    serde_json::from_slice(&folder.read(file)?)
        .map_err(|cause| Error::io(format!("cannot read {file}: {cause}")))
}

#[cfg(test)]
mod tests {
    use super::super::blanks::{self, HostCode};
    use super::super::functions::Functions;
    use super::*;
    use crate::testing::check_cases;

    #[test]
    fn the_part_for_a_kernel_has_what_that_names() {
        check_cases("parts", |preprocessed| {
            let bare = Bare::new(preprocessed);
            let tokens = bare.own_tokens();
            let functions = Functions::new(&bare.text, &tokens, &cpp::items::all(&tokens));
            let blanks = blanks::for_part(&functions, &["wanted"], HostCode::Launchers);
            part_text(&bare, blanks, Some(&Libraries::new(&bare)))
        });
    }
}
