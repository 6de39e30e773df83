//! The `extern "C"` host functions of a source.

use super::probe::{Depth, FrontEnd, Stub};
use super::read::settle;
use super::source::{Source, TWIN};
use crate::error::Result;
use crate::interface::arrange::passes_as_c;
use crate::interface::{Interface, Signature, Type};

/// The front end describes only device code, so each host function gets a kernel as its twin.
pub(super) fn functions(source: &Source<'_>, front_end: &mut FrontEnd<'_>) -> Result<Interface> {
    let mut twins = source.host_functions();
    let mut stub = Stub::default();
    let mut why_none = "it takes `...`, or a type that CUDA's front end cannot describe";
    while twins.values().any(Option::is_some) {
        match front_end.lower(
            &source.text(true, twins.values().flatten().cloned().collect()),
            Depth::FrontEnd,
        )? {
            Ok(lowered) => {
                stub = lowered;
                break;
            }
            Err(log) => {
                // A message quotes its line. If it blames no twin, the text is not for this front end.
                let blamed = Vec::from_iter(
                    twins.keys().copied().filter(|name| log.contains(&format!("{TWIN}{name}("))),
                );
                if blamed.is_empty() {
                    why_none = "CUDA's front end cannot read the host code of its file";
                }
                twins
                    .iter_mut()
                    .filter(|(name, _)| blamed.is_empty() || blamed.contains(name))
                    .for_each(|(_, twin)| *twin = None);
            }
        }
    }
    settle(source, front_end, &stub, |describer, lowered| {
        let mut describe = |name: &str| {
            let twin = stub
                .kernels
                .iter()
                .find(|(_, (twin, _))| twin.rsplit_once(TWIN).is_some_and(|(_, own)| own == name));
            let (symbol, (_, spellings)) = twin.ok_or(why_none)?;
            let parameters =
                lowered.kernels.get(symbol).and_then(|function| function.parameters.as_deref());
            let mut parameters = describer.signature(parameters, spellings)?.parameters;
            let result = match parameters.remove(0) {
                (_, Type::Pointer { to, .. })
                    if *to != Type::Void || spellings[0].starts_with("void") =>
                {
                    *to
                }
                _ => return Err("its result could not be read".to_owned()),
            };
            let passes = |ty: &Type| passes_as_c(ty, &describer.types);
            match parameters.iter().all(|(_, ty)| passes(ty)) && passes(&result) {
                true => Ok(Signature { parameters, result }),
                false => Err("it takes or returns by value a type that Rust cannot pass as C++ \
                              does"
                    .into()),
            }
        };
        Interface {
            functions: twins.keys().map(|name| (name.to_string(), describe(name))).collect(),
            ..Interface::default()
        }
    })
}
