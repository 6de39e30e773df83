//! The C++ at the end of a part, which has the compiler make just that part's template instances.
//!
//! It names them as the whole file's host stub does. So a part needs none of the host code that
//! instantiates them in the source.

use std::collections::{BTreeMap, BTreeSet};

use crate::cpp::stub::{Kernel, Stub, Variable};
use crate::cpp::tokens::{self, after_angles, spelled, split_commas};
use crate::device::symbol::is_mangled;
use crate::sys::text::contains;

/// The stub's names for the type of an extended lambda. They exist only in host code.
const LAMBDAS: [&str; 2] = ["__nv_dl_wrapper_t", "__nv_hdl_wrapper_t"];
/// Their tags, whose first two arguments are the type and the address of the function around the lambda.
const TAGS: [&str; 2] = ["__nv_dl_tag", "__nv_dl_trailing_return_tag"];

pub(super) struct Naming<'a> {
    typedefs: &'a [String],
    /// The place of each of them, by the name that it declares.
    declaring: BTreeMap<&'a str, usize>,
}

impl<'a> Naming<'a> {
    pub fn new(stub: &'a Stub) -> Self {
        let mut declaring = BTreeMap::new();
        for (index, line) in stub.typedefs.iter().enumerate() {
            // Any other such name in the line was declared by an earlier one.
            for name in mangled_names(line) {
                declaring.entry(name).or_insert(index);
            }
        }
        Self { typedefs: &stub.typedefs, declaring }
    }

    /// Whether device code can spell the kernel's name and type.
    pub fn can_name(&self, kernel: &Kernel) -> bool {
        !has_lambda(&self.kernels(&[kernel]))
    }

    /// Names the host functions whose lambdas these kernels are instantiated with.
    pub fn functions_with_lambdas(&self, kernels: &[&Kernel]) -> String {
        let text = self.kernels(kernels);
        let tokens = tokens::all(&text);
        let mut uses = BTreeSet::new();
        for tag in (0..tokens.len()).filter(|&at| TAGS.contains(&tokens[at].text)) {
            let end = after_angles(&tokens, tag + 1).map(|end| end - 1);
            let arguments = end.and_then(|end| tokens.get(tag + 2..end)).unwrap_or_default();
            if let [ty, address, ..] = split_commas(arguments)[..] {
                let (ty, address) = (spelled(ty), spelled(address));
                uses.insert(format!("{{ auto f = static_cast<{ty}>{address}; }}\n"));
            }
        }
        // A function that is itself an instance for a lambda is reached from that lambda's.
        uses.retain(|line| !has_lambda(line) && !has_lambda(&self.typedefs_for(line)));
        self.host_function("__gpu_build_lambdas", &String::from_iter(uses))
    }

    pub fn kernels(&self, kernels: &[&Kernel]) -> String {
        let mut uses = String::new();
        for Kernel { name, parameters, .. } in kernels {
            uses += &format!("*p = (const void *)(void (*)({})){name};\n", parameters.join(", "));
        }
        self.host_function("__gpu_build_kernels", &uses)
    }

    pub fn variables(&self, variables: &[&Variable]) -> String {
        let mut uses = String::new();
        for Variable { name, .. } in variables {
            uses += &format!("*p = (const void *)&{name};\n");
        }
        self.host_function("__gpu_build_variables", &uses)
    }

    /// Taking an instance's address is enough to instantiate it.
    fn host_function(&self, name: &str, uses: &str) -> String {
        if uses.is_empty() {
            return String::new();
        }
        let typedefs = self.typedefs_for(uses);
        format!("\n# 1 \"part\"\n{typedefs}void {name}(const void **p) {{\n{uses}}}\n")
    }

    /// The typedefs that `text` names, directly or not.
    fn typedefs_for(&self, text: &str) -> String {
        let mut needed = BTreeSet::new();
        let mut next = mangled_names(text);
        while let Some(name) = next.pop() {
            if let Some(&index) = self.declaring.get(name).filter(|&&index| needed.insert(index)) {
                next.extend(mangled_names(&self.typedefs[index]));
            }
        }
        needed.into_iter().map(|index| format!("{}\n", self.typedefs[index])).collect()
    }
}

fn has_lambda(text: &str) -> bool {
    LAMBDAS.iter().any(|name| contains(text, name))
}

/// The stub calls each typedef by its type's mangled name.
fn mangled_names(text: &str) -> Vec<&str> {
    let words = tokens::all(text).into_iter().map(|token| token.text);
    words.filter(|word| is_mangled(word)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instance_brings_only_its_own_typedefs_and_a_lambda_cannot_be_named() {
        let typedefs = [
            "typedef n::A _ZN1n1AE;",
            "typedef void (*_ZN1n1FE)(_ZN1n1AE);",
            "typedef Box<_ZN1n1AE> _Z3BoxIN1n1AEE;",
            "typedef __nv_dl_wrapper_t<__nv_dl_tag<void (*)(), (&::host), 1>> _ZZ4hostvEUlvE_;",
        ];
        let stub = Stub { typedefs: typedefs.map(String::from).into(), ..Stub::default() };
        let naming = Naming::new(&stub);
        let kernel = |parameter: &str| Kernel {
            symbol: String::new(),
            name: "k<(int)1>".into(),
            parameters: vec![parameter.into(), "int".into()],
        };
        let text = naming.kernels(&[&kernel("_ZN1n1FE")]);
        assert_eq!(typedefs.map(|line| text.contains(line)), [true, true, false, false]);
        assert!(text.contains("(void (*)(_ZN1n1FE, int))k<(int)1>;"), "{text}");
        assert!(naming.can_name(&kernel("_ZN1n1FE")));
        let with_lambda = kernel("_ZZ4hostvEUlvE_");
        assert!(!naming.can_name(&with_lambda));
        let text = naming.functions_with_lambdas(&[&with_lambda]);
        assert!(text.contains("static_cast<void (*)()>(&::host);"), "{text}");
    }
}
