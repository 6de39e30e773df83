//! CUDA's own types. The front end has its vectors built in, and writes no definition for them.

use super::lowered::{LoweredRecord, Member};
use crate::interface::{Definition, Field, Reason, Scalar, Shape, Type, TypeLayout};

/// Their layouts are part of CUDA's ABI, which saves asking the compiler in most files.
const NUMBERS: [(&str, u8); 4] =
    [("__half", 2), ("__nv_bfloat16", 2), ("__nv_fp8_e4m3", 1), ("__nv_fp8_e5m2", 1)];
const HANDLES: [&str; 2] = ["CUstream_st", "CUevent_st"];

/// The words that a number's type may have and still need no question. `long` is not one: its size
/// varies.
const PLAIN: &str = "const volatile __restrict__ * :: bool char short int signed unsigned float \
                     double int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t \
                     size_t ssize_t ptrdiff_t intptr_t uintptr_t";

pub(super) fn is_plain(word: &str) -> bool {
    PLAIN.split_whitespace().any(|plain| plain == word)
}

/// The definition of a type that needs no question.
pub(super) fn fixed(name: &str) -> Option<Definition> {
    if HANDLES.contains(&name) {
        return Some(incomplete());
    }
    let &(_, size) = NUMBERS.iter().find(|(known, _)| *known == name)?;
    let fields =
        vec![Field { name: "__x".into(), ty: Type::Scalar(Scalar::Unsigned(size)), offset: 0 }];
    let layout = Some(TypeLayout { size: size.into(), align: size.into() });
    Some(Definition {
        layout,
        is_trivial: true,
        shape: Shape::Record { is_union: false, fields, bit_fields: Vec::new() },
    })
}

pub(super) fn incomplete() -> Definition {
    Definition { layout: None, is_trivial: false, shape: Shape::Opaque(Reason::Undefined) }
}

/// The members of `float4`, `dim3` and their kin.
pub(super) fn vector(name: &str) -> Option<LoweredRecord> {
    let name = name.trim_end_matches("_16a").trim_end_matches("_32a");
    let (element, count) = name.split_at_checked(name.len().checked_sub(1)?)?;
    let sizes = [("char", 1), ("short", 2), ("int", 4), ("long", 8), ("longlong", 8)];
    let size =
        |element: &str| sizes.iter().find(|(known, _)| *known == element).map(|(_, size)| *size);
    let scalar = match element {
        "float" => Scalar::Float(4),
        "double" => Scalar::Float(8),
        "dim" if count == "3" => Scalar::Unsigned(4),
        _ => match element.strip_prefix('u') {
            Some(signed) => Scalar::Unsigned(size(signed)?),
            None => Scalar::Signed(size(element)?),
        },
    };
    let count: usize = count.parse().ok().filter(|count| (1..=4).contains(count))?;
    let member = |name: &&str| Member::Field(name.to_string(), Type::Scalar(scalar));
    let members = ["x", "y", "z", "w"][..count].iter().map(member).collect();
    Some(LoweredRecord { is_union: false, members })
}
