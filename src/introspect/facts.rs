//! What the compiler says about any one type.

use crate::interface::{Scalar, Type, TypeLayout};

pub(super) struct Facts {
    /// `None` if it is only declared.
    pub layout: Option<TypeLayout>,
    pub kind: TypeKind,
    pub is_signed: bool,
    pub is_trivial: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TypeKind {
    Other,
    Enum,
    Integer,
    Bool,
    Float,
}

impl Facts {
    /// From the answer to `Question::Facts`.
    pub fn from_numbers(numbers: &[u64]) -> Option<Self> {
        let &[size, align, kind, is_signed, is_trivial] = numbers else { return None };
        // In the order in which `probes.h` numbers them.
        let kinds =
            [TypeKind::Other, TypeKind::Enum, TypeKind::Integer, TypeKind::Bool, TypeKind::Float];
        // A typedef may be aligned beyond its size, which no Rust type can be. What holds such a
        // type still gets its offsets and alignment from the compiler.
        let largest_align = 1 << size.trailing_zeros().min(63);
        let align = align.min(largest_align);
        Some(Self {
            layout: (align > 0).then_some(TypeLayout { size, align }),
            kind: *kinds.get(kind as usize)?,
            is_signed: is_signed > 0,
            is_trivial: is_trivial > 0,
        })
    }

    /// The number that the type is, or that an enum is stored as. `lowered` is the front end's
    /// word for it, which tells `char` and `size_t` from other integers.
    pub fn scalar(&self, lowered: &Type) -> Option<Scalar> {
        let size = u8::try_from(self.layout?.size).ok()?;
        let integer = if self.is_signed { Scalar::Signed(size) } else { Scalar::Unsigned(size) };
        let same_size = match lowered {
            Type::Scalar(scalar) if scalar.size() == u64::from(size) => Some(*scalar),
            _ => None,
        };
        match (self.kind, same_size) {
            (TypeKind::Bool, _) => Some(Scalar::Bool),
            (TypeKind::Float, _) => matches!(size, 4 | 8).then_some(Scalar::Float(size)),
            (TypeKind::Integer, Some(Scalar::Char)) if !self.is_signed => {
                Some(Scalar::UnsignedChar)
            }
            (TypeKind::Integer, Some(Scalar::Char | Scalar::Usize | Scalar::Isize)) => same_size,
            (TypeKind::Integer | TypeKind::Enum, _) => Some(integer),
            // A pointer to a member is lowered to an integer.
            (TypeKind::Other, _) => same_size,
        }
    }
}
