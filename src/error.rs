//! The one error type.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

/// A `Result` whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and how to fix it.
///
/// ```
/// let error = "RTX 6000".parse::<gpu_build::Gpu>().unwrap_err();
/// assert_eq!(error.kind(), gpu_build::ErrorKind::Config);
/// assert!(error.to_string().contains("RTX 6000 Ada"));
/// ```
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
    diagnostics: String,
    /// That of the compiler that failed.
    pub(crate) exit_code: Option<i32>,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, variable or argument is wrong.
    Config,
    /// A file to be read is missing or malformed.
    Input,
    /// No usable toolkit or host compiler was found.
    Toolkit,
    /// A compiler or linker failed.
    Compile,
    /// The output is not what was asked for.
    Verify,
    /// The system refused a file or process operation.
    Io,
    /// A signal stopped the build.
    Interrupted,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = abridged(&message.into());
        Self { kind, message, help: None, diagnostics: String::new(), exit_code: None }
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn toolkit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Toolkit, message)
    }

    pub(crate) fn compile(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Compile, message)
    }

    pub(crate) fn verify(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Verify, message)
    }

    pub(crate) fn io(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Io, message)
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(abridged(&help.into()));
        self
    }

    /// Says where the faulty value came from.
    pub(crate) fn within(mut self, place: impl Display) -> Self {
        self.message = format!("{}: {}", abridged(&place.to_string()), self.message);
        self
    }

    pub(crate) fn with_diagnostics(mut self, diagnostics: impl Into<String>) -> Self {
        self.diagnostics = diagnostics.into();
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What the compiler printed; empty if no compiler failed.
    pub fn diagnostics(&self) -> &str {
        &self.diagnostics
    }

    /// Whether the fault is in what was asked for or given, which is exit status 2.
    pub(crate) fn is_usage(&self) -> bool {
        matches!(self.kind, ErrorKind::Config | ErrorKind::Input | ErrorKind::Toolkit)
    }

    /// The compiler's words first, then ours: the form for a terminal.
    pub(crate) fn render(&self) -> String {
        match self.diagnostics.trim_end() {
            "" => format!("error: {self}"),
            diagnostics => format!("{diagnostics}\n\nerror: {self}"),
        }
    }
}

/// `text` without the middle of each overlong line, so that a huge value does not bury the message.
fn abridged(text: &str) -> String {
    const KEPT_AT_EACH_END: usize = 750;
    let abridge = |line: &str| {
        let head = line.char_indices().nth(KEPT_AT_EACH_END);
        let tail = line.char_indices().nth_back(KEPT_AT_EACH_END);
        match head.zip(tail) {
            Some(((head, _), (tail, _))) if head < tail => {
                format!("{} … {}", &line[..head], &line[tail..])
            }
            _ => line.to_owned(),
        }
    };
    text.split_inclusive('\n').map(abridge).collect()
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(help) = &self.help {
            write!(f, "\nhelp: {help}")?;
        }
        Ok(())
    }
}

// `fn main() -> Result<..>` and `unwrap` print the Debug form, so it must be readable too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render())
    }
}

impl std::error::Error for Error {}

impl From<gpu_build_prebuilt::Error> for Error {
    fn from(error: gpu_build_prebuilt::Error) -> Self {
        let kind = if error.is_usage { ErrorKind::Config } else { ErrorKind::Io };
        Self { help: error.help, ..Self::new(kind, error.message) }
    }
}

/// Adds the action and the path to an I/O error.
pub trait IoContext<T> {
    /// `action` completes "cannot …", as in `"read"`.
    fn cannot(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            let message = format!("cannot {action} {}: {cause}", path.display());
            Error::io(message)
        })
    }
}
