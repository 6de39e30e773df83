//! Every reason why a call goes to the real nvcc, and the words that `--explain` has for it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::nvcc::dryrun::WhyPlain;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Reason {
    // From its arguments and variables.
    Question,
    Interactive,
    Nested,
    NotLinux,
    Links,
    NotUtf8,
    Option(String),
    Variable(String),
    Input(String),

    // From its dry run.
    Refused,
    /// What [`WhyPlain`] says.
    Commands(String),
    HostOption(String),
    Output(String),

    // From our attempt.
    /// The error's message.
    Failed(String),
}

impl From<WhyPlain> for Reason {
    fn from(why: WhyPlain) -> Self {
        Self::Commands(why.to_string())
    }
}

impl From<Error> for Reason {
    fn from(error: Error) -> Self {
        Self::Failed(error.message)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Question => write!(f, "it only asks nvcc a question"),
            Self::Interactive => write!(f, "it runs a program, or reads a stream"),
            Self::Nested => write!(f, "it comes from a program that another call started"),
            Self::NotLinux => write!(f, "calls are cached only on Linux"),
            Self::Links => write!(f, "it has none of -c, -dc, -fatbin, -cubin and -ptx"),
            Self::NotUtf8 => write!(f, "an argument or the working folder is not UTF-8"),
            Self::Option(option) => write!(f, "it has `{option}`"),
            Self::Variable(name) => write!(f, "{name} is set"),
            Self::Input(path) => {
                write!(f, "its input {path} is not a plain CUDA source or options file")
            }
            Self::Refused => write!(f, "nvcc refuses it"),
            Self::Commands(why) | Self::Failed(why) => f.write_str(why),
            Self::HostOption(option) => write!(f, "it gives the host compiler `{option}`"),
            Self::Output(path) => write!(f, "its output {path} is not a plain file of its own"),
        }
    }
}
