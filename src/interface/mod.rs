//! What a source offers to Rust: its kernels, functions, variables and constants, and their types.
//!
//! Prebuilt folders store this, so a new field needs `#[serde(default)]`.

pub mod arrange;
pub mod constants;
mod display;
pub mod families;
mod merge;
mod reason;
#[cfg(test)]
mod tests;
pub mod warnings;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::families::{Argument, Membership};
pub(crate) use self::merge::{Role, TargetInterface, across_sources, across_targets};
pub(crate) use self::reason::Reason;
use crate::device::symbol::readable;

/// Each source's interface, by its stem.
pub(crate) type Interfaces = BTreeMap<String, Interface>;

/// Types and symbols go by their mangled names, in the form of `device::symbol::stable`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Interface {
    pub types: BTreeMap<String, Definition>,
    pub kernels: BTreeMap<String, Kernel>,
    /// The `extern "C"` host functions.
    pub functions: BTreeMap<String, Bindable<Signature>>,
    pub variables: BTreeMap<String, Variable>,
    pub constants: BTreeMap<String, Bindable<Constant>>,
    /// What each name in the key `types` means here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub spellings: BTreeMap<String, Type>,
    /// What a user should know about items that are bound all the same.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub warnings: BTreeSet<String>,
}

/// `Err` says why Rust cannot have it.
pub(crate) type Bindable<T> = Result<T, Reason>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Type {
    Void,
    Scalar(Scalar),
    Pointer { to: Box<Type>, is_const: bool },
    Array(Box<Type>, u64),
    Named(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Scalar {
    Bool,
    /// Plain `char` where it is signed, as on x86-64.
    Char,
    /// Plain `char` where it is not, as on Linux for Arm.
    UnsignedChar,
    Signed(u8),
    Unsigned(u8),
    Isize,
    Usize,
    Float(u8),
}

/// In bytes, as the compiler reported them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TypeLayout {
    pub size: u64,
    pub align: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    /// `None` for a type that is declared and never defined, such as the one behind `cudaStream_t`.
    pub layout: Option<TypeLayout>,
    /// Whether C++ copies it byte by byte, and so passes it as C does.
    pub is_trivial: bool,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Shape {
    Record {
        is_union: bool,
        fields: Vec<Field>,
        bit_fields: Vec<String>,
    },
    Enum {
        repr: Scalar,
        values: Vec<(String, i128)>,
    },
    Opaque(Reason),
    /// It has no one layout, for this reason, so it can only be pointed to.
    Unsettled(Reason),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Field {
    pub name: String,
    pub ty: Type,
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Signature {
    /// A name may be empty.
    pub parameters: Vec<(String, Type)>,
    pub result: Type,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Kernel {
    /// As C++ spells it, with its namespaces and template arguments.
    pub name: String,
    pub signature: Bindable<Signature>,
    /// The arguments of `__launch_bounds__`.
    pub max_threads: Option<u32>,
    pub min_blocks: Option<u32>,
    /// Its name with enumerators for their numbers, if its template has such arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub with_enumerators: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub families: Vec<Membership>,
    /// The bytes of dynamic shared memory that a launch gets by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_memory: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Variable {
    pub name: String,
    pub ty: Bindable<Type>,
    /// Whether it is `__constant__`.
    pub is_constant: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Constant {
    Integer(Scalar, i128),
    /// With its size, and its bits as an `f64`.
    Float(u8, u64),
    Text(String),
}

impl Scalar {
    pub fn size(self) -> u64 {
        match self {
            Self::Bool | Self::Char | Self::UnsignedChar => 1,
            Self::Isize | Self::Usize => 8,
            Self::Signed(size) | Self::Unsigned(size) | Self::Float(size) => size.into(),
        }
    }

    /// `bits` as a value of this type.
    pub fn value(self, bits: u64) -> i128 {
        let unused = 64 - 8 * self.size().min(8);
        match self {
            Self::Signed(_) | Self::Isize => ((bits << unused) as i64 >> unused).into(),
            _ => (bits << unused >> unused).into(),
        }
    }
}

impl Type {
    /// The type itself, or what it is an array of or points to.
    pub fn leaf(&self) -> &Self {
        match self {
            Self::Pointer { to: inner, .. } | Self::Array(inner, _) => inner.leaf(),
            _ => self,
        }
    }

    pub fn leaf_mut(&mut self) -> &mut Self {
        match self {
            Self::Pointer { to: inner, .. } | Self::Array(inner, _) => inner.leaf_mut(),
            _ => self,
        }
    }

    pub fn make_char_unsigned(&mut self) {
        if let Self::Scalar(scalar @ Scalar::Char) = self.leaf_mut() {
            *scalar = Scalar::UnsignedChar;
        }
    }

    pub fn name(&self) -> Option<&String> {
        if let Self::Named(name) = self { Some(name) } else { None }
    }

    /// The named type that a value of this type holds, as opposed to points to.
    pub fn held(&self) -> Option<&String> {
        match self {
            Self::Named(name) => Some(name),
            Self::Array(inner, _) => inner.held(),
            _ => None,
        }
    }

    /// Why nothing can hold a value of this type, if it has no one layout.
    pub fn unsettled(&self, types: &BTreeMap<String, Definition>) -> Option<Reason> {
        let name = self.held()?;
        let Shape::Unsettled(why) = &types.get(name)?.shape else { return None };
        Some(Reason::Unsettled { ty: readable(name), why: why.clone().into() })
    }

    pub fn layout(&self, types: &BTreeMap<String, Definition>) -> Option<TypeLayout> {
        match self {
            Self::Void => None,
            Self::Scalar(scalar) => Some(TypeLayout { size: scalar.size(), align: scalar.size() }),
            Self::Pointer { .. } => Some(TypeLayout { size: 8, align: 8 }),
            Self::Array(inner, length) => {
                inner.layout(types).map(|one| TypeLayout { size: one.size * length, ..one })
            }
            Self::Named(name) => types.get(name)?.layout,
        }
    }
}

impl Signature {
    /// Those of its parameters, then that of its result.
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.parameters.iter().map(|(_, ty)| ty).chain([&self.result])
    }
}

impl Definition {
    pub fn unsettled(why: Reason) -> Self {
        Self { layout: None, is_trivial: false, shape: Shape::Unsettled(why) }
    }

    /// Whether it only stands in for a definition that another target or source may have.
    pub fn is_declaration(&self) -> bool {
        self.layout.is_none() && !matches!(self.shape, Shape::Unsettled(_))
    }

    pub fn fields(&self) -> &[Field] {
        if let Shape::Record { fields, .. } = &self.shape { fields } else { &[] }
    }
}

impl Interface {
    /// For one that was stored before `Scalar` told the two kinds of `char` apart.
    pub fn make_char_unsigned(&mut self) {
        self.uses().into_iter().for_each(Type::make_char_unsigned);
        for constant in self.constants.values_mut().flatten() {
            if let Constant::Integer(scalar @ Scalar::Char, _) = constant {
                *scalar = Scalar::UnsignedChar;
            }
        }
    }

    fn rename_type(&mut self, old: &str, new: String) {
        for ty in self.uses() {
            if let Type::Named(name) = ty.leaf_mut()
                && name == old
            {
                name.clone_from(&new);
            }
        }
        if let Some(definition) = self.types.remove(old) {
            self.types.insert(new, definition);
        }
    }

    /// Every place where a type is used.
    fn uses(&mut self) -> Vec<&mut Type> {
        let mut uses = Vec::from_iter(self.spellings.values_mut());
        let mut signatures = Vec::from_iter(self.functions.values_mut());
        for kernel in self.kernels.values_mut() {
            signatures.push(&mut kernel.signature);
            for (_, argument) in kernel.families.iter_mut().flat_map(|one| &mut one.arguments) {
                let (Argument::Type(ty) | Argument::Value(ty, _)) = argument;
                uses.push(ty);
            }
        }
        for signature in signatures.into_iter().flatten() {
            uses.extend(signature.parameters.iter_mut().map(|(_, ty)| ty));
            uses.push(&mut signature.result);
        }
        for variable in self.variables.values_mut() {
            uses.extend(&mut variable.ty);
        }
        for definition in self.types.values_mut() {
            if let Shape::Record { fields, .. } = &mut definition.shape {
                uses.extend(fields.iter_mut().map(|field| &mut field.ty));
            }
        }
        uses
    }
}

/// The types that `roots` hold by value, and themselves.
pub(crate) fn held_by<'a>(
    roots: impl IntoIterator<Item = &'a String>,
    types: &'a BTreeMap<String, Definition>,
) -> BTreeSet<&'a String> {
    let mut found = BTreeSet::new();
    let mut next = Vec::from_iter(roots);
    while let Some(name) = next.pop() {
        if let Some(definition) = types.get(name)
            && found.insert(name)
        {
            next.extend(definition.fields().iter().filter_map(|field| field.ty.held()));
        }
    }
    found
}
