//! What the keys `bind` and `types` ask of one source.

use super::describe::Describer;
use super::membership::{KernelName, without_suffix};
use super::patterns::matches;
use crate::interface::constants::last_part;
use crate::interface::{Interface, Type};
use crate::plan::typing::BindingKeys;

impl BindingKeys {
    /// Whether the kernel or function with this name in C++ gets bindings.
    pub(super) fn binds(&self, name: &str) -> bool {
        if self.bind.is_empty() {
            return true;
        }
        let path = KernelName::new(name).path;
        let mut names = vec![path.as_str(), last_part(&path)];
        let mut rest = path.as_str();
        while let Some((family, _)) = without_suffix(rest, &self.suffixes) {
            names.push(family);
            rest = family;
        }
        matches(&self.bind, &names)
    }

    /// Adds what the compiler takes each name in `types` to be.
    pub(super) fn describe_types(&self, describer: &mut Describer<'_>, found: &mut Interface) {
        for name in &self.types {
            // A question that is refused costs another run of the front end.
            let path = KernelName::new(name).path;
            if !describer.text.contains(last_part(&path)) {
                continue;
            }
            let ty = match describer.lowered_type(name) {
                // It may be an enum.
                Some(Type::Scalar(_)) => describer.type_of(name),
                other => other,
            };
            found.spellings.extend(ty.map(|ty| (name.clone(), ty)));
        }
    }
}
