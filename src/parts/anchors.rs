//! Gives the driver's functions, such as `vprintf`, the same slots in each part's table of addresses.
//!
//! ptxas assembles a module's last kernel first. The functions that it calls get the first slots,
//! then all variables get theirs, and then each other function at its first call. So each part ends
//! with two *anchor* kernels: one that calls every function, and one that calls none. Joining
//! removes both, and refuses parts whose tables differ all the same.

use crate::device::ptx::statements::{Kind, Statement};
use crate::sys::text::join;

/// How an anchor's name starts.
pub(super) const PREFIX: &str = "$gpu_build_anchor_";
pub(super) const COUNT: usize = 2;

/// A function that the driver supplies, with the bits of its result and of each parameter.
struct DriverFunction {
    name: &'static str,
    result: Option<u8>,
    parameters: &'static [u8],
}

/// The one that never returns is last, so that no call is dead code.
const DRIVER_FUNCTIONS: [DriverFunction; 4] = [
    DriverFunction { name: "vprintf", result: Some(32), parameters: &[64, 64] },
    DriverFunction { name: "malloc", result: Some(64), parameters: &[64] },
    DriverFunction { name: "free", result: None, parameters: &[64] },
    DriverFunction { name: "__assertfail", result: None, parameters: &[64, 64, 32, 64, 64] },
];

pub(super) fn is_driver_function(statement: &Statement<'_>) -> bool {
    statement.kind == Kind::Prototype
        && statement.head.starts_with(".extern")
        && DRIVER_FUNCTIONS.iter().any(|function| function.name == statement.name)
}

/// The anchors for a module with these prototypes. One that has none needs none.
pub(super) fn kernels(prototypes: &[&Statement<'_>]) -> String {
    if prototypes.is_empty() {
        return String::new();
    }
    let is_declared =
        |function: &&DriverFunction| prototypes.iter().any(|one| one.name == function.name);
    let calls = String::from_iter(DRIVER_FUNCTIONS.iter().filter(is_declared).map(call));
    format!("\n.entry {PREFIX}calls()\n{{\n{calls}ret;\n}}\n.entry {PREFIX}empty()\n{{\nret;\n}}\n")
}

fn call(function: &DriverFunction) -> String {
    let mut block = String::from("{\n");
    for (index, bits) in function.parameters.iter().enumerate() {
        block += &format!(".param .b{bits} p{index};\nst.param.b{bits} [p{index}], 0;\n");
    }
    block += &match function.result {
        Some(bits) => format!(".param .b{bits} result;\ncall.uni (result), "),
        None => "call.uni ".into(),
    };
    let arguments = join((0..function.parameters.len()).map(|index| format!("p{index}")), ", ");
    block + &format!("{}, ({arguments});\n}}\n", function.name)
}
