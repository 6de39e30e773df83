//! Reads a host stub, `*.cudafe1.stub.c`: the code that registers a file's kernels and variables
//! with the CUDA runtime. It is the one place that has both a symbol and its spelling in C++.

use super::tokens::{self, Token, after_group, inside, spelled, split_commas};

/// The function that does the registering. It is declared first, and defined last.
const CALLBACK: &str = "__nv_cudaEntityRegisterCallback(";
/// The stub writes this for the anonymous namespace, which C++ cannot name.
const ANONYMOUS: &str = "_NV_ANON_NAMESPACE::";

/// Kernels and variables are in the source's order.
#[derive(Debug, Default)]
pub struct Stub {
    pub kernels: Vec<Kernel>,
    pub variables: Vec<Variable>,
    /// Whole lines, which give names to some of the parameters' types.
    pub typedefs: Vec<String>,
}

#[derive(Debug)]
pub struct Kernel {
    pub symbol: String,
    /// In C++, with its namespaces and template arguments.
    pub name: String,
    /// Their types, in C++.
    pub parameters: Vec<String>,
}

#[derive(Debug)]
pub struct Variable {
    pub symbol: String,
    /// In C++, with its namespaces and template arguments.
    pub name: String,
}

pub fn read(text: &str) -> Stub {
    let mut stub = Stub::default();
    for line in text.lines() {
        if line.starts_with("typedef ") && line.ends_with(';') {
            stub.typedefs.push(line.replace(ANONYMOUS, ""));
        }
    }
    let tokens = tokens::all(&text[text.rfind(CALLBACK).unwrap_or(0)..]);
    // The stub lists the last first.
    for (at, token) in tokens.iter().enumerate().rev() {
        match token.text {
            "__cudaRegisterEntry" => stub.kernels.extend(kernel(inside(&tokens, at + 1))),
            "__shadow_var" => stub.variables.extend(variable(inside(&tokens, at + 1))),
            _ => {}
        }
    }
    stub
}

/// `arguments` are `HANDLE, ((void (*)(PARAMETERS))NAME), SYMBOL, …`.
fn kernel(arguments: &[Token<'_>]) -> Option<Kernel> {
    let [_, pointer, symbol, ..] = split_commas(arguments)[..] else { return None };
    let cast = inside(pointer, 0);
    let ty = inside(cast, 0);
    let name = &cast[after_group(cast, 0)..];
    let list = inside(ty, after_group(ty, 1));
    let parameters = split_commas(list).into_iter().map(as_cpp).filter(|ty| ty != "void");
    Some(Kernel { symbol: spelled(symbol), name: as_cpp(name), parameters: parameters.collect() })
}

/// `arguments` are `SYMBOL, NAME`.
fn variable(arguments: &[Token<'_>]) -> Option<Variable> {
    let comma = arguments.iter().position(|token| token.text == ",")?;
    let mut name = &arguments[comma + 1..];
    // An instance of a variable template is in brackets.
    if tokens::text_at(name, 0) == "(" {
        name = inside(name, 0);
    }
    Some(Variable { symbol: spelled(&arguments[..comma]), name: as_cpp(name) })
}

fn as_cpp(tokens: &[Token<'_>]) -> String {
    spelled(tokens).replace(ANONYMOUS, "")
}

#[cfg(test)]
mod tests {
    #[test]
    fn stubs() {
        crate::testing::check_cases("stub", |text| format!("{:#?}\n", super::read(text)));
    }
}
