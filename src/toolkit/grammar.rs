//! The one parser of nvcc's command line. It learns the options from the toolkit's own `--help`.

use std::path::Path;

use crate::error::{Error, Result};
use crate::sys::env::Env;

/// The variables whose words nvcc puts before and after its own arguments.
pub const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

/// Options that `--help` leaves out. Each takes a value.
const HIDDEN: [&str; 3] = ["-Xcicc", "-Xcudafe", "-Xfatbin"];
/// Options whose value may follow with nothing between, as in `-O3`.
const JOINABLE: [&str; 7] = ["-D", "-U", "-I", "-L", "-l", "-O", "-t"];
/// Stops options files that name each other.
pub const MAX_NESTING: usize = 8;

#[derive(Clone, Debug)]
pub struct Grammar(Vec<OptionSpec>);

#[derive(Clone, Debug)]
struct OptionSpec {
    long: String,
    short: String,
    takes_value: bool,
}

/// An option with its value, or any other word.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// The option's long name, such as `--define-macro`; `None` if nvcc's help does not have it.
    pub option: Option<String>,
    pub value: Option<String>,
    /// All of it as one word for nvcc.
    pub text: String,
}

impl Argument {
    pub fn is(&self, option: &str) -> bool {
        self.option.as_deref() == Some(option)
    }
}

impl Grammar {
    /// Reads lines such as `--define-macro <def>,...   (-D)`.
    pub fn from_help(help: &str) -> Self {
        let spec = |line: &str| {
            let (left, short) = line.trim_end().strip_suffix(')')?.rsplit_once('(')?;
            let mut words = left.split_whitespace();
            Some(OptionSpec {
                long: words.next()?.into(),
                short: short.into(),
                takes_value: words.next().is_some(),
            })
        };
        let hidden = HIDDEN.map(|name| OptionSpec {
            long: name.into(),
            short: name.into(),
            takes_value: true,
        });
        Self(
            help.lines()
                .filter(|line| line.starts_with("--"))
                .filter_map(spec)
                .chain(hidden)
                .collect(),
        )
    }

    /// Whether nvcc has this long option.
    pub fn knows(&self, option: &str) -> bool {
        self.spec(option).is_some()
    }

    fn spec(&self, name: &str) -> Option<&OptionSpec> {
        self.0.iter().find(|spec| spec.long == name || spec.short == name)
    }

    /// Parses flags as people give them: an item may also hold several, with spaces between.
    pub fn parse(&self, items: &[String]) -> Result<Vec<Argument>> {
        let mut arguments = Vec::new();
        let mut items = items.iter().filter(|item| !item.trim().is_empty()).cloned();
        while let Some(item) = items.next() {
            match self.several(&item) {
                Some(several) => arguments.extend(several),
                None => arguments.push(self.argument(item, &mut items)?),
            }
        }
        Ok(arguments)
    }

    /// The options in `item`, if it has several words and is nothing but options.
    fn several(&self, item: &str) -> Option<Vec<Argument>> {
        let mut words = split_words(item).into_iter();
        let mut all = Vec::new();
        if words.len() < 2 {
            return None;
        }
        while let Some(word) = words.next() {
            // To nvcc, all that follows `-Xptxas=` is for ptxas.
            let forwards_rest = all.is_empty() && word.starts_with("-X") && word.contains('=');
            let argument = self.argument(word, &mut words).ok();
            all.push(argument.filter(|argument| argument.option.is_some() && !forwards_rest)?);
        }
        Some(all)
    }

    /// Reads `word`, and takes the next of `rest` if it is an option whose value is not attached.
    pub fn argument(
        &self,
        word: String,
        rest: &mut dyn Iterator<Item = String>,
    ) -> Result<Argument> {
        let (name, attached) = match word.split_once(['=', ' ']) {
            Some((name, value)) => (name, Some(value)),
            None => (word.as_str(), None),
        };
        let Some(spec) = self.spec(name) else {
            let (option, value) = self.joined(&word).unzip();
            return Ok(Argument { option, value, text: word });
        };
        let value = match attached {
            None if spec.takes_value => Some(
                rest.next()
                    .ok_or_else(|| Error::config(format!("the flag `{word}` needs a value")))?,
            ),
            _ => attached.map(|value| value.trim_start().to_owned()),
        };
        let text = value.as_ref().map_or(name.to_owned(), |value| format!("{name}={value}"));
        Ok(Argument { option: Some(spec.long.clone()), value, text })
    }

    /// The long name and the value of a word such as `-O3`.
    fn joined(&self, word: &str) -> Option<(String, String)> {
        let short = JOINABLE.into_iter().find(|short| word.starts_with(short))?;
        Some((self.spec(short)?.long.clone(), word[short.len()..].to_owned()))
    }

    /// All that nvcc will see: its variables around `own`, and what each options file holds.
    /// Faults are left for nvcc to report.
    pub fn effective(&self, own: &[Argument], root: &Path, env: &Env) -> Vec<Argument> {
        let parse = |name| self.parse(&split_words(&env.get(name).unwrap_or_default()));
        let [before, after] = FLAG_VARIABLES.map(|name| parse(name).unwrap_or_default());
        self.with_files([&before, own, &after].concat(), root, MAX_NESTING)
    }

    /// `arguments`, with each `--options-file` followed by what its files hold.
    fn with_files(&self, arguments: Vec<Argument>, root: &Path, depth: usize) -> Vec<Argument> {
        let mut all = Vec::new();
        for argument in arguments {
            let list =
                argument.value.clone().filter(|_| argument.is("--options-file") && depth > 0);
            all.push(argument);
            for file in list.iter().flat_map(|list| split_list(list)) {
                let inner = self.parse(&file_words(&root.join(file.replace('"', ""))));
                all.extend(self.with_files(inner.unwrap_or_default(), root, depth - 1));
            }
        }
        all
    }
}

/// Splits at the `separators` outside double quotes. The quotes stay, as they do in nvcc.
fn split(text: &str, separators: &[char]) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut quoted = false;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        quoted ^= c == '"';
        match c {
            '\\' => part.extend([c].into_iter().chain(chars.next())),
            _ if separators.contains(&c) && !quoted => parts.push(std::mem::take(&mut part)),
            _ => part.push(c),
        }
    }
    parts.into_iter().chain([part]).filter(|part| !part.is_empty()).collect()
}

/// The words of one of nvcc's variables.
pub fn split_words(text: &str) -> Vec<String> {
    split(text, &[' ', '\t', '\r', '\n'])
}

/// The words of an options file; none if it cannot be read.
pub fn file_words(path: &Path) -> Vec<String> {
    let text = std::fs::read(path).unwrap_or_default();
    split_words(&String::from_utf8_lossy(&text)).iter().map(|word| word.replace('"', "")).collect()
}

/// The items of an option's value, as in `-DA=1,B=2`.
pub fn split_list(value: &str) -> Vec<String> {
    split(value, &[',']).iter().map(|item| unescape(item)).collect()
}

/// nvcc reads `\,` as a comma, and outside a string `\"` as a quote. Any other backslash stays,
/// since it belongs to a C escape or a Windows path.
pub fn unescape(value: &str) -> String {
    let mut text = String::new();
    let mut quoted = false;
    let mut chars = value.chars();
    while let Some(c) = chars.next() {
        quoted ^= c == '"';
        match (c == '\\').then(|| chars.next()).flatten() {
            Some(escaped) if escaped == ',' || (escaped == '"' && !quoted) => text.push(escaped),
            other => text.extend([c].into_iter().chain(other)),
        }
    }
    text
}
