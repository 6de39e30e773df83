//! Types and values as text, for messages. `merge.rs` also compares these texts, so what one
//! leaves out, such as a parameter's name, may differ between targets.

use std::fmt::{self, Display};

use super::{Constant, Definition, Scalar, Shape, Signature, Type};
use crate::sys::text::join;

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Char => f.write_str("i8"),
            Self::UnsignedChar => f.write_str("u8"),
            Self::Isize => f.write_str("isize"),
            Self::Usize => f.write_str("usize"),
            Self::Signed(size) => write!(f, "i{}", u32::from(*size) * 8),
            Self::Unsigned(size) => write!(f, "u{}", u32::from(*size) * 8),
            Self::Float(size) => write!(f, "f{}", u32::from(*size) * 8),
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Pointer { to, is_const } => {
                write!(f, "*{} {to}", if *is_const { "const" } else { "mut" })
            }
            Self::Array(inner, length) => write!(f, "[{inner}; {length}]"),
            Self::Named(name) => f.write_str(name),
        }
    }
}

impl Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}) -> {}", join(self.parameters.iter().map(|(_, ty)| ty), ", "), self.result)
    }
}

impl Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(layout) = self.layout {
            write!(f, "size {}, alignment {}, ", layout.size, layout.align)?;
        }
        match &self.shape {
            Shape::Record { fields, bit_fields, .. } => {
                let fields = fields
                    .iter()
                    .map(|field| format!("{}: {} at {}", field.name, field.ty, field.offset));
                write!(f, "{{ {} }}", join(fields.chain(bit_fields.clone()), ", "))
            }
            Shape::Enum { repr, values } => write!(
                f,
                "{repr} {{ {} }}",
                join(values.iter().map(|(name, value)| format!("{name} = {value}")), ", ")
            ),
            Shape::Opaque(reason) | Shape::Unsettled(reason) => reason.fmt(f),
        }
    }
}

impl Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(scalar, value) => write!(f, "{value} ({scalar})"),
            Self::Float(size, bits) => {
                write!(f, "{:?} ({})", f64::from_bits(*bits), Scalar::Float(*size))
            }
            Self::Text(text) => write!(f, "{text:?}"),
        }
    }
}
