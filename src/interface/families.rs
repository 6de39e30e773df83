//! Joins kernels into families, each with one signature in terms of its type arguments.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Interface, Kernel, Signature, Type};
use crate::device::symbol::readable;
use crate::sys::text::join;

/// A kernel's place in a family.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Membership {
    pub family: String,
    /// With the names of their parameters.
    pub arguments: Vec<(String, Argument)>,
    /// For a template, the kernel's parameters that are declared without naming any of the
    /// template's. `None` for a member by its suffix.
    pub independent: Option<Vec<usize>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Argument {
    Type(Type),
    /// An integer, a boolean or an enumerator, with its type.
    Value(Type, i128),
}

pub(crate) struct BoundFamily<'a> {
    pub name: &'a str,
    /// One for each parameter of the kernels.
    pub leaves: Vec<Leaf>,
    /// Never empty. Their signatures differ only in what `leaves` describes.
    pub instances: Vec<Instance<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Instance<'a> {
    pub symbol: &'a str,
    pub kernel: &'a Kernel,
    pub signature: &'a Signature,
    pub member: &'a Membership,
}

/// What a parameter is, or points to, across a family.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Leaf {
    Fixed(Type),
    /// The type argument at this position among all arguments.
    Argument(usize),
    /// Any other type that depends on the instance, such as `Params<T>`.
    Varying,
}

impl Instance<'_> {
    pub fn leaf(&self, position: usize) -> &Type {
        self.signature.parameters[position].1.leaf()
    }

    fn fits(&self, position: usize, leaf: &Leaf) -> bool {
        let own = self.leaf(position);
        match leaf {
            Leaf::Fixed(ty) => own == ty,
            Leaf::Argument(index) => match &self.member.arguments[*index].1 {
                Argument::Type(ty) => own == ty || is_same_number(own, ty),
                Argument::Value(..) => false,
            },
            Leaf::Varying => true,
        }
    }

    /// All that must be the same for the whole family: the pointers around each parameter's leaf,
    /// and the kinds of the arguments.
    fn outline(&self) -> String {
        let mut text = String::new();
        for (_, ty) in &self.signature.parameters {
            let mut ty = ty.clone();
            *ty.leaf_mut() = Type::Void;
            text += &format!("{ty},");
        }
        for (_, argument) in &self.member.arguments {
            if let Argument::Value(ty, _) = argument {
                text += &ty.to_string();
            }
            text.push(';');
        }
        text
    }
}

/// A type argument has `i8` or `u8` for `char`.
fn is_same_number(parameter: &Type, argument: &Type) -> bool {
    use super::Scalar::{Char, Signed, Unsigned, UnsignedChar};
    let (Type::Scalar(parameter), Type::Scalar(argument)) = (parameter, argument) else {
        return false;
    };
    matches!((parameter, argument), (Char, Signed(1)) | (UnsignedChar, Unsigned(1)))
}

/// A source's families, and warnings about the kernels that stay single.
pub(crate) fn all(interface: &Interface) -> (Vec<BoundFamily<'_>>, Vec<String>) {
    let mut candidates: BTreeMap<_, Vec<Instance<'_>>> = BTreeMap::new();
    for (symbol, kernel) in &interface.kernels {
        let Ok(signature) = &kernel.signature else { continue };
        for member in &kernel.families {
            let key =
                (member.family.as_str(), member.independent.is_none(), member.arguments.len());
            candidates.entry(key).or_default().push(Instance { symbol, kernel, signature, member });
        }
    }
    let mut families = Vec::new();
    let mut warnings = Vec::new();
    for ((name, ..), all) in candidates {
        let (leaves, mut instances) = common_signature(all.clone());
        // With no majority, nothing says which of them are the odd ones.
        if 2 * instances.len() <= all.len() {
            instances.clear();
        }
        if instances.len() < all.len() {
            warnings.push(odd_ones(name, &all, &instances));
        }
        if !instances.is_empty() {
            families.push(BoundFamily { name, leaves, instances });
        }
    }
    (families, warnings)
}

fn odd_ones(family: &str, all: &[Instance<'_>], kept: &[Instance<'_>]) -> String {
    const SHOWN: usize = 8;
    let show = |one: &Instance<'_>| {
        let types = join(one.signature.parameters.iter().map(|(_, ty)| ty), ", ");
        format!("`{}({})`", one.kernel.name.trim(), readable(&types))
    };
    // Both lists are sorted by symbol.
    let is_odd =
        |one: &&Instance<'_>| kept.binary_search_by_key(&one.symbol, |k| k.symbol).is_err();
    let mut odd = join(all.iter().filter(is_odd).take(SHOWN).map(show), ", ");
    let more = (all.len() - kept.len()).saturating_sub(SHOWN);
    if more > 0 {
        odd += &format!(" and {more} more");
    }
    let other = kept.first().map_or("each other".into(), show);
    format!(
        "these stay single, outside the family `{family}`, since their signatures differ from \
         {other} by more than the type: {odd}"
    )
}

/// The signature that most of `instances` have, and those that have it.
fn common_signature(instances: Vec<Instance<'_>>) -> (Vec<Leaf>, Vec<Instance<'_>>) {
    let mut by_outline: BTreeMap<String, Vec<Instance<'_>>> = BTreeMap::new();
    for instance in instances {
        by_outline.entry(instance.outline()).or_default().push(instance);
    }
    let mut kept = by_outline.into_values().max_by_key(Vec::len).unwrap_or_default();
    let mut leaves = Vec::new();
    for position in 0..kept[0].signature.parameters.len() {
        let leaf = best_leaf(&kept, position);
        kept.retain(|instance| instance.fits(position, &leaf));
        leaves.push(leaf);
    }
    (leaves, kept)
}

fn best_leaf(instances: &[Instance<'_>], position: usize) -> Leaf {
    let Membership { arguments, independent, .. } = instances[0].member;
    let first = Leaf::Fixed(instances[0].leaf(position).clone());
    let mut choices = Vec::from_iter((0..arguments.len()).map(Leaf::Argument));
    if let Some(independent) = independent {
        // A `float scale` stays one, even if `float` is the only `T`.
        let place = if independent.contains(&position) { 0 } else { choices.len() };
        choices.insert(place, first);
        let fits_all = |leaf: &Leaf| instances.iter().all(|one| one.fits(position, leaf));
        return choices.into_iter().find(fits_all).unwrap_or(Leaf::Varying);
    }
    choices.extend(instances.iter().map(|one| Leaf::Fixed(one.leaf(position).clone())));
    let count = |leaf: &Leaf| instances.iter().filter(|one| one.fits(position, leaf)).count();
    // Of equally good ones, this is the first.
    choices.into_iter().rev().max_by_key(count).unwrap_or(first)
}

#[cfg(test)]
mod tests {
    use super::super::Scalar;
    use super::*;

    const F32: Type = Type::Scalar(Scalar::Float(4));
    const F64: Type = Type::Scalar(Scalar::Float(8));
    const I32: Type = Type::Scalar(Scalar::Signed(4));

    /// Each kernel has its type argument, and then its parameters.
    fn source(kernels: &[&[Type]], independent: Option<Vec<usize>>) -> Interface {
        let mut interface = Interface::default();
        for types in kernels {
            let name = format!("k_{}", types[0]);
            let parameters = types[1..].iter().map(|ty| (String::new(), ty.clone())).collect();
            let arguments = vec![("T".into(), Argument::Type(types[0].clone()))];
            let member =
                Membership { family: "k".into(), arguments, independent: independent.clone() };
            let kernel = Kernel {
                name: name.clone(),
                signature: Ok(Signature { parameters, result: Type::Void }),
                max_threads: None,
                min_blocks: None,
                with_enumerators: None,
                families: vec![member],
                shared_memory: None,
            };
            interface.kernels.insert(name, kernel);
        }
        interface
    }

    #[test]
    fn a_member_with_another_signature_stays_single() {
        let interface = source(&[&[F32, F32, F32], &[F64, F64, I32], &[I32, I32, F32]], None);
        let (families, warnings) = all(&interface);
        assert_eq!(families[0].leaves, [Leaf::Argument(0), Leaf::Fixed(F32)]);
        assert_eq!(families[0].instances.len(), 2);
        assert!(warnings[0].ends_with("`k_f64(f64, i32)`"), "{warnings:?}");

        let interface = source(&[&[F32, F32], &[F64, F64, I32]], None);
        let (families, warnings) = all(&interface);
        assert!(families.is_empty() && warnings[0].contains("each other"));
    }

    #[test]
    fn a_template_keeps_what_it_declares() {
        let interface = source(&[&[F32, F32, F32]], Some(vec![1]));
        assert_eq!(all(&interface).0[0].leaves, [Leaf::Argument(0), Leaf::Fixed(F32)]);
        let interface = source(&[&[F32, F64], &[I32, I32]], Some(Vec::new()));
        assert_eq!(all(&interface).0[0].leaves, [Leaf::Varying]);
    }
}
