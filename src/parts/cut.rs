//! The tasks that decide on a file's parts, and write their texts.

use serde::{Deserialize, Serialize};

use super::bare::{self, Asking, Bare};
use super::code::Code;
use super::layout::{self, Layout};
use super::original::{Fallible, read_json, read_text};
use super::prune::{Declarations, Roots};
use super::{bodies, check};
use crate::cpp::{self, lowered, stub, tokens};
use crate::engine::graph::{Folder, Task};
use crate::error::Result;
use crate::sys::digest::Digest;
use crate::sys::text::contains;

/// How a preprocessed file is compiled.
#[derive(Serialize, Deserialize)]
pub(super) enum Decision {
    /// Not at all: the lower target with this index has the same text, so its PTX will do.
    Shared(usize),
    /// With the reason.
    Whole(String),
    /// In one part or more.
    Parts,
}

#[derive(Debug)]
pub(super) struct Choose {
    pub text: String,
    /// The texts of the lower targets that it could share a front end with.
    pub lower_texts: Vec<String>,
    /// Gets a `Decision`.
    pub decision: String,
}

impl Choose {
    fn decide(&self, folder: &Folder) -> Result<Decision> {
        let text = read_text(folder, &self.text)?;
        for (index, lower) in self.lower_texts.iter().enumerate() {
            if folder.read(lower)? == text.as_bytes() && !contains(&text, "__nvvm_reflect") {
                return Ok(Decision::Shared(index));
            }
        }
        Ok(bare::obstacle(&text, Asking::OutsideToolkit)
            .map_or(Decision::Parts, |why| Decision::Whole(why.into())))
    }
}

impl Task for Choose {
    fn name(&self) -> &'static str {
        "choose-parts"
    }

    fn inputs(&self) -> Vec<String> {
        [&self.text].into_iter().chain(&self.lower_texts).cloned().collect()
    }

    fn outputs(&self) -> Vec<String> {
        vec![self.decision.clone()]
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        folder.write_json(&self.decision, &self.decide(folder)?)?;
        Ok(String::new())
    }
}

/// Reads what the front end made of the whole file. If no kernel reaches an edit, its outputs are
/// as before, so every later step is in the cache.
#[derive(Debug)]
pub(super) struct LayOut {
    pub text: String,
    pub lowered: String,
    pub stub: String,
    /// The templates that the manifest instantiates.
    pub families: Vec<String>,
    pub skeleton: String,
    pub layout: Fallible,
    /// Gets what the parts are held against.
    pub summary: String,
}

impl Task for LayOut {
    fn name(&self) -> &'static str {
        "lay-out-parts"
    }

    fn cost(&self) -> u64 {
        300
    }

    fn inputs(&self) -> Vec<String> {
        vec![self.text.clone(), self.lowered.clone(), self.stub.clone()]
    }

    fn outputs(&self) -> Vec<String> {
        [self.layout.files(), vec![self.skeleton.clone(), self.summary.clone()]].concat()
    }

    fn key(&self) -> Digest {
        Digest::of_all(&self.families)
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let lowered = read_text(folder, &self.lowered)?;
        let tokens = tokens::all(&lowered);
        let declarations = lowered::declarations(&tokens);
        let code = Code::new(&lowered, &declarations);
        folder.write(&self.summary, check::summary_of_whole(&code))?;

        let text = read_text(folder, &self.text)?;
        let stub = stub::read(&read_text(folder, &self.stub)?);
        match layout::of_file(&Bare::new(&text), &code, &stub, &self.families) {
            Ok((skeleton, layout)) => {
                folder.write(&self.skeleton, skeleton)?;
                folder.write_json(&self.layout.result, &layout)?;
                folder.write(&self.layout.refusal, "")?;
            }
            Err(why) => {
                folder.write(&self.skeleton, "")?;
                self.layout.write(folder, Err::<&str, _>(why))?;
            }
        }
        Ok(String::new())
    }
}

/// Takes from the layout the little that planning the next steps needs. Only that is fetched when
/// the cache has them all.
#[derive(Debug)]
pub(super) struct Count {
    pub layout: Fallible,
    /// Gets each part's weight and whether there are hidden attributes, or why the file is compiled whole.
    pub weights: String,
}

impl Task for Count {
    fn name(&self) -> &'static str {
        "count-parts"
    }

    fn inputs(&self) -> Vec<String> {
        self.layout.files()
    }

    fn outputs(&self) -> Vec<String> {
        vec![self.weights.clone()]
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let weights = match self.layout.read_refusal(folder)? {
            Some(why) => Err(why),
            None => {
                let layout: Layout = read_json(folder, &self.layout.result)?;
                let weights = Vec::from_iter(layout.parts.iter().map(|part| part.weight));
                Ok((weights, layout.has_hidden_attributes))
            }
        };
        folder.write_json(&self.weights, &weights)?;
        Ok(String::new())
    }
}

#[derive(Debug)]
pub(super) struct Cut {
    pub skeleton: String,
    pub layout: String,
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
        vec![self.skeleton.clone(), self.layout.clone()]
    }

    fn outputs(&self) -> Vec<String> {
        self.parts.clone()
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let skeleton = read_text(folder, &self.skeleton)?;
        let declarations = Declarations::new(&skeleton);
        let layout = read_json(folder, &self.layout)?;
        for (index, file) in self.parts.iter().enumerate() {
            folder.write(file, part_text(&skeleton, &declarations, &layout, index))?;
        }
        Ok(String::new())
    }
}

/// The skeleton without the bodies and the declarations that only other parts need.
fn part_text(skeleton: &str, all: &Declarations<'_>, layout: &Layout, index: usize) -> String {
    let part = &layout.parts[index];
    let mut positions = Vec::new();
    let mut blanked = Vec::new();
    for (id, body) in layout.bodies.iter().enumerate() {
        if part.bodies.binary_search(&id).is_ok() {
            positions.push(body.range.start);
        } else if body.can_blank {
            blanked.push(body.range.clone());
        }
    }
    let has_all_variables = index == 0;
    let roots = Roots { positions, added: &part.instances, has_all_variables, blanked: &blanked };
    let mut edits = all.unused(&roots);
    let removed = Vec::from_iter(edits.iter().map(|(range, _)| range.clone()));
    blanked.retain(|body| !cpp::regions::is_inside(&removed, body.start));
    edits.extend(blanked.into_iter().map(|body| (body, bodies::blank())));
    cpp::rewrite(skeleton, edits) + &part.instances
}
