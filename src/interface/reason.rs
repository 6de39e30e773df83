//! Why an item is left out of the bindings, or a type is opaque.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::sys::text::join;

/// It is stored as its text, so that no variant's name becomes part of a prebuilt folder's format.
/// Types in it are spelled as in C++.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) enum Reason {
    // Of a type.
    Unanswered,
    UnreadValues,
    UnreadBase,
    Undefined,
    ListedAsOpaque,
    NoRustType,
    Virtual,
    HiddenMember,
    AnonymousBitFields,
    NoOffset {
        member: String,
    },
    TwoSizes {
        front_end: u64,
        code_generator: u64,
    },
    /// With each of two targets and its definition.
    LayoutByTarget(String),
    HoldsUnsettled {
        ty: String,
    },

    // Of a kernel, a variable or a host function.
    UnreadParameters,
    UnreadResult,
    Unsettled {
        ty: String,
        why: Box<Reason>,
    },
    ParameterCount {
        compiled: usize,
    },
    ParameterSize {
        number: usize,
        ty: String,
        declared: u64,
        compiled: u64,
    },
    AnonymousNamespace,
    Unregistered,
    Variadic,
    NotDescribed,
    TypeNotDescribed,
    UnreadHostCode {
        source: String,
        message: String,
    },
    NotPassedAsC {
        ty: String,
    },
    OtherHostLayout {
        ty: String,
    },
    OtherHostSignature,

    // Of a family's argument.
    NotAnElement {
        ty: String,
    },
    NotAnInteger {
        ty: String,
    },

    // Of a constant.
    /// A source may also use the name for something else, such as a parameter.
    NoValue,
    Template,
    NotOneExpression,
    ValueByPlace,
    ValueByTarget,
    /// With each of two sources and its value.
    ValueBySource(String),
    Redefined {
        name: String,
        bodies: Vec<String>,
    },
    HiddenByMacro,

    /// One that was read back, and that is only shown from then on.
    Stored(String),
}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Unanswered => {
                "the compiler cannot be asked about one of its types, such as a lambda's or a \
                 local one"
            }
            Self::UnreadParameters => "its parameters could not be read",
            Self::UnreadResult => "its result could not be read",
            Self::UnreadValues => "its values could not be read",
            Self::UnreadBase => "its base could not be read",
            Self::Undefined => "the source does not define it",
            Self::ListedAsOpaque => "the key `opaque` names it",
            Self::NoRustType => "Rust has no such type",
            Self::Virtual => "it has virtual functions or bases",
            Self::HiddenMember => "a member hides one of its base",
            Self::AnonymousBitFields => "it has an anonymous member with bit-fields",
            Self::AnonymousNamespace => {
                "it is in an anonymous namespace, so its symbol differs between builds"
            }
            Self::Unregistered => {
                "this toolkit does not tell the host about it; instantiate it explicitly"
            }
            Self::Variadic => "it takes `...`",
            Self::NotDescribed => "CUDA's front end does not describe it",
            Self::TypeNotDescribed => "it has a type that CUDA's front end cannot describe",
            Self::OtherHostSignature => {
                "the host compiler gives it other types than CUDA's front end, or another \
                 calling convention than C's"
            }
            Self::NoValue => "it is not a constant number or string",
            Self::Template => "it is a template, so name an instance of it",
            Self::NotOneExpression => "it is not one expression",
            Self::ValueByPlace => "its value depends on where or when it is used",
            Self::ValueByTarget => "its value differs between targets",
            Self::HiddenByMacro => "it is a constant, and later a macro",
            Self::NoOffset { member } => {
                &format!("the compiler gives no offset for its member `{member}`")
            }
            Self::TwoSizes { front_end, code_generator } => &format!(
                "nvcc's front end gives it {front_end} bytes and its code generator \
                 {code_generator}, as happens when a typedef lowers a member's alignment"
            ),
            Self::LayoutByTarget(both) => &format!("it differs between targets ({both})"),
            Self::HoldsUnsettled { ty } => &format!("it holds `{ty}`, which has no one layout"),
            Self::Unsettled { ty, why } => &format!("`{ty}` has no one layout: {why}"),
            Self::ParameterCount { compiled } => {
                &format!("its compiled code takes {compiled} parameters")
            }
            Self::ParameterSize { number, ty, declared, compiled } => &format!(
                "its parameter {number} is a `{ty}` of {declared} bytes, but its compiled code \
                 takes {compiled}"
            ),
            Self::UnreadHostCode { source, message } => {
                &format!("CUDA's front end cannot read the host code of {source} ({message})")
            }
            Self::NotPassedAsC { ty } => {
                &format!("it takes or returns `{ty}` by value, which Rust cannot pass as C++ does")
            }
            Self::OtherHostLayout { ty } => &format!(
                "the host compiler lays `{ty}` out otherwise than CUDA's front end, as happens \
                 with `#ifdef __CUDACC__` or a flag such as -fshort-enums"
            ),
            Self::NotAnElement { ty } => {
                &format!("`{ty}` is not a number, struct or enum that the source defines")
            }
            Self::NotAnInteger { ty } => {
                &format!("a `{ty}` is not an integer, a boolean or an enumerator")
            }
            Self::ValueBySource(both) => &format!("it is {both}"),
            Self::Redefined { name, bodies } => {
                let bodies = join(bodies.iter().map(|body| format!("`{body}`")), ", then ");
                &format!("`{name}` is redefined: it is {bodies}. Give each value a name of its own")
            }
            Self::Stored(text) => text,
        };
        f.write_str(text)
    }
}

impl From<String> for Reason {
    fn from(text: String) -> Self {
        // It is the only one that anything decides by.
        if text == Self::NoValue.to_string() { Self::NoValue } else { Self::Stored(text) }
    }
}

impl From<Reason> for String {
    fn from(reason: Reason) -> Self {
        reason.to_string()
    }
}
