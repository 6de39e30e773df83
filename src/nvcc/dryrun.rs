//! Reads what `nvcc --dryrun` prints: variables, then commands as shell text.

use std::fmt;

/// Why we cannot run nvcc's commands ourselves, so that plain nvcc compiles a file.
#[derive(Clone, Debug, PartialEq)]
pub enum WhyPlain {
    /// The host compiler is Microsoft's.
    Msvc,
    /// The host compiler does not say where it looks for headers.
    NoIncludeFolders,
    /// The start of a line of the dry run.
    UnknownLine(String),
    /// The last command does not write the product.
    NoOutput,
    /// A flag asks nvcc to time its commands.
    Timed,
}

impl fmt::Display for WhyPlain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Msvc => write!(f, "the graph engine does not drive MSVC"),
            Self::NoIncludeFolders => {
                write!(f, "the host compiler does not list its include folders")
            }
            Self::UnknownLine(line) => {
                write!(f, "this line of its dry run is not understood: {line}")
            }
            Self::NoOutput => write!(f, "its dry run does not end with the output"),
            Self::Timed => write!(f, "a flag asks for nvcc's times, so it is never cached either"),
        }
    }
}

/// The first word of the command by which nvcc itself writes a depfile. The second is that file.
pub(crate) const WRITE_DEPFILE: &str = "-- Filter Dependencies -- > ";

/// The commands that nvcc would run.
#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    /// The variables that nvcc sets for them.
    pub env: Vec<(String, String)>,
    /// Each command's words.
    pub commands: Vec<Vec<String>>,
    /// nvcc's own warnings.
    pub remarks: String,
}

/// Fails, with the line, on anything that would need a shell.
pub fn parse(text: &str) -> Result<Transcript, WhyPlain> {
    let mut transcript = Transcript::default();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let Some(line) = line.strip_prefix("#$ ") else {
            if !line.starts_with("nvcc warning") {
                return Err(unknown(line));
            }
            transcript.remarks += &format!("{line}\n");
            continue;
        };
        if let Some((name, value)) = assignment(line) {
            // `NAME=value program` would be a command, and nvcc sets its variables before any.
            if !transcript.commands.is_empty() {
                return Err(unknown(line));
            }
            transcript.env.push((name.to_owned(), value.to_owned()));
            continue;
        }
        let words = command_words(line, &transcript).ok_or_else(|| unknown(line))?;
        transcript.commands.push(words);
    }
    Ok(transcript)
}

fn command_words(line: &str, transcript: &Transcript) -> Option<Vec<String>> {
    if let Some(depfile) = line.strip_prefix(WRITE_DEPFILE) {
        return Some(vec![WRITE_DEPFILE.to_owned(), depfile.to_owned()]);
    }
    let mut words = Vec::new();
    let mut rest = line;
    // This is the one variable that nvcc leaves to the shell.
    if let Some(arguments) = line.strip_prefix("\"$CICC_PATH/cicc\" ") {
        words.push(format!("{}/cicc", transcript.variable("CICC_PATH")?));
        rest = arguments;
    }
    words.extend(shlex::split(rest).filter(|words| !words.is_empty() && is_literal(rest))?);
    Some(words)
}

impl Transcript {
    /// The value that the commands see.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// The commands of a transcript that may not parse, as text.
pub(super) fn command_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter_map(|line| line.strip_prefix("#$ "))
        .filter(|line| assignment(line).is_none())
}

pub(crate) fn unknown(line: &str) -> WhyPlain {
    WhyPlain::UnknownLine(line.chars().take(120).collect())
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    line.split_once('=').filter(|(name, _)| is_name(name))
}

/// Whether a shell would do nothing to `line` but split it and remove its quotes.
fn is_literal(line: &str) -> bool {
    let mut quote = None;
    let mut bytes = line.bytes();
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (Some(open), _) if byte == open => quote = None,
            (Some(b'\''), _) => {}
            (_, b'\\') => _ = bytes.next(),
            (_, b'$' | b'`' | 0) => return false,
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, _) if b";&|<>()*?[~#".contains(&byte) => return false,
            _ => {}
        }
    }
    true
}

/// The values of `option`, each given as the next word or after `=`.
pub(super) fn values<'a>(args: &'a [String], option: &'a str) -> impl Iterator<Item = &'a str> {
    args.iter().enumerate().filter_map(move |(index, arg)| match arg.strip_prefix(option)? {
        "" => args.get(index + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}

pub(crate) fn value<'a>(args: &'a [String], option: &'a str) -> Option<&'a str> {
    values(args, option).next()
}
