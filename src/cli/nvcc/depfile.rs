//! Writes the depfile that nvcc would. nvcc has no program for that: it reads the line markers of
//! the preprocessed texts itself.

use std::collections::BTreeSet;
use std::path::Path;

use crate::engine::task::Task;
use crate::error::{Error, Result};
use crate::sys::text::{after_each, find};

/// What the options say about the depfiles of a call.
#[derive(Clone, Debug)]
pub(super) struct Style {
    /// `-MD`, as opposed to `-MMD`.
    pub has_system_headers: bool,
    /// `-MP`.
    pub has_empty_rules: bool,
    /// `-MT`, or else `-o`.
    pub target: Option<String>,
    /// `-odir`.
    pub folder: Option<String>,
}

impl Style {
    /// `texts` are those of all passes over `source`, in nvcc's order.
    pub fn task(&self, source: &str, texts: Vec<String>, depfile: String) -> Task {
        let value = (self.clone(), source.to_owned());
        Task::with("write-depfile", texts, [depfile], value, |(style, source), files| {
            let texts = (0..files.inputs.len()).map(|input| files.read(input));
            files.write(0, style.text(source, &texts.collect::<Result<Vec<_>>>()?)?)
        })
    }

    fn text(&self, source: &str, texts: &[Vec<u8>]) -> Result<String> {
        let mut seen = BTreeSet::from([source]);
        let mut headers = Vec::new();
        for (name, is_system) in texts.iter().flat_map(|text| first_lines(text)) {
            let name = str::from_utf8(name).ok().filter(|name| !name.contains('\\'));
            let name =
                name.ok_or_else(|| Error::input("a header's name has an unusual character"))?;
            if (self.has_system_headers || !is_system) && seen.insert(name) {
                headers.push(escape(name));
            }
        }

        // nvcc names an object whatever it makes, and puts the folder even before a whole path.
        let stem = Path::new(source).file_stem().unwrap_or_default().display();
        let target = self.target.clone().unwrap_or_else(|| format!("{stem}.o"));
        let folder = self.folder.as_ref().map_or(String::new(), |folder| format!("{folder}/"));
        let mut text = format!("{folder}{target} : {}", escape(source));
        for header in &headers {
            text += &format!(" \\\n    {header}");
        }
        text.push('\n');
        for header in headers.iter().filter(|_| self.has_empty_rules) {
            text += &format!("\n{header}:\n");
        }
        Ok(text)
    }
}

/// The file of each marker such as `# 1 "a.h" 1 3`, and whether its flag 3 marks a system header.
fn first_lines(text: &[u8]) -> impl Iterator<Item = (&[u8], bool)> {
    const START: &[u8] = b"# 1 \"";
    after_each(text, START).filter_map(|rest| {
        let before = &text[..text.len() - rest.len() - START.len()];
        let starts_line =
            before.iter().rfind(|byte| !b" \t".contains(byte)).is_none_or(|&it| it == b'\n');
        let line = &rest[..find(rest, b"\n").unwrap_or(rest.len())];
        let (name, flags) = line.split_at(find(line, b"\"")?);
        // The others are the working folder, and such as `<built-in>`.
        let is_file = !name.ends_with(b"//") && !name.starts_with(b"<");
        (starts_line && is_file).then_some((name, flags.contains(&b'3')))
    })
}

/// nvcc escapes nothing else.
fn escape(path: &str) -> String {
    path.replace(' ', "\\ ")
}
