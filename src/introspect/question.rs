//! What the compiler can be asked, and how its answers are read.
//!
//! A question is a line of C++ that instantiates a kernel of `templates/probes.h`. The answer is
//! among the template's arguments, so it shows in the kernel's mangled name.

use std::collections::BTreeMap;

use crate::device::ptx::Entry;
use crate::device::symbol::{self, Instance};
use crate::sys::text::join;

/// Types are given as C++ text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Question {
    /// A line that later ones need: a typedef.
    Preamble(String),
    /// The size, alignment, kind, and whether it is signed, and trivial to copy.
    Facts(String),
    /// The type's mangled name. Asking also adds its definition to what is known.
    Name(String),
    Offset(String, String),
    /// The size that the code generator gives the type.
    Stride(String),
    /// An expression's bits as an integer.
    Integer(String),
    /// The bytes of an array of `char` with this length.
    Bytes(String, u64),
    /// An expression's type and value, as the variable `gpu_build_value_<answer>`.
    Value(String),
    /// A type as it is lowered: what the kernel `gpu_build_type_<answer>` takes a pointer to.
    Type(String),
}

impl Question {
    /// The line that asks it under the number `id`. `global` is how the text spells `__global__`.
    pub fn line(&self, id: usize, global: &str) -> String {
        let device = global.replace("global", "device");
        match self {
            Self::Preamble(line) => line.clone(),
            Self::Facts(_) | Self::Offset(..) | Self::Integer(_) | Self::Bytes(..) => {
                let numbers = self.numbers().unwrap_or_default();
                format!("template {global} void gpu_build_numbers<{id}, {numbers}>();")
            }
            Self::Name(ty) => format!(
                "template {global} void gpu_build_name<{id}>(gpu_build_facts<{ty} >::complete *);"
            ),
            Self::Stride(ty) => {
                format!("template {global} void gpu_build_stride<{id}>({ty} *, {ty} **);")
            }
            Self::Type(ty) => format!(
                "typedef {ty} gpu_build_alias_{id}; \
                 extern \"C\" {global} void gpu_build_type_{id}(gpu_build_alias_{id} *) {{}}"
            ),
            Self::Value(expression) => {
                format!("{device} auto gpu_build_value_{id} = ({expression});")
            }
        }
    }

    /// The expressions whose values are the answer, if it is one that any compiler can give.
    pub fn numbers(&self) -> Option<String> {
        match self {
            Self::Facts(ty) => {
                let facts = ["size", "align", "kind", "is_signed", "is_trivial"];
                Some(facts.map(|fact| format!("gpu_build_facts<{ty} >::{fact}")).join(", "))
            }
            Self::Offset(ty, field) => Some(format!("__builtin_offsetof({ty}, {field})")),
            Self::Integer(expression) => Some(format!("(unsigned long long)({expression})")),
            Self::Bytes(array, length) => {
                Some(join((0..*length).map(|at| format!("(unsigned char)({array})[{at}]")), ", "))
            }
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(super) enum Answer {
    Numbers(Vec<u64>),
    Name(String),
    Refused,
}

/// The number of the question that the kernel `symbol` was made for, and its answer.
/// `entry` is that kernel in the PTX, if any was made.
pub(super) fn answer(symbol: &str, entry: Option<&Entry>) -> Option<(u64, Answer)> {
    let Instance { template, numbers, rest } = symbol::instance(symbol)?;
    let (&id, numbers) = numbers.split_first()?;
    let answer = match template {
        "gpu_build_numbers" => Answer::Numbers(numbers.to_vec()),
        "gpu_build_stride" => Answer::Numbers(vec![entry?.first_offset?]),
        // The type is the last argument. The suffix is the kernel's signature, `void (T *)`.
        "gpu_build_name" => Answer::Name(symbol::of_type(rest.strip_suffix("EvPT0_")?)),
        _ => return None,
    };
    Some((id, answer))
}

/// All that has been asked so far.
pub(super) type Answers = BTreeMap<Question, Answer>;
