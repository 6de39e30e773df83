//! Reads kernels from PTX, which says what the machine code really takes.
//!
//! The front end and the code generator lay some structs out differently, so each checks the other.

use std::collections::BTreeMap;

use crate::device::symbol::stable;

#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    /// The size of each parameter, which is the same in the cubin.
    pub parameters: Vec<u64>,
    /// The first number that it adds to an address.
    pub stride: Option<u64>,
}

/// The kernels that `ptx` defines, by their symbols.
pub(super) fn all(ptx: &str) -> BTreeMap<String, Entry> {
    ptx.split(".entry ").skip(1).filter_map(entry).collect()
}

/// `text` starts with the kernel's name.
fn entry(text: &str) -> Option<(String, Entry)> {
    let (symbol, rest) = text.split_once('(')?;
    let (list, body) = rest.split_once(')')?;
    let parameters = list.split(".param ").skip(1).map(size).collect::<Option<_>>()?;
    let stride = body.split_once("add.s64").and_then(|(_, operands)| {
        operands.split(';').next()?.rsplit(',').next()?.trim().parse().ok()
    });
    Some((stable(symbol.trim()), Entry { parameters, stride }))
}

/// The size of `.u64 name` or of `.align 4 .b8 name[24]`.
fn size(parameter: &str) -> Option<u64> {
    let bits =
        |word: &str| word.strip_prefix('.')?.strip_prefix(['b', 's', 'u', 'f'])?.parse().ok();
    let bits: u64 = parameter.split_whitespace().find_map(bits)?;
    let count = match parameter.split_once('[') {
        Some((_, rest)) => rest.split(']').next()?.parse().ok()?,
        None => 1,
    };
    Some(bits / 8 * count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_parameter_has_its_size() {
        let ptx = ".visible .entry k(\n\t.param .align 4 .b8 k_param_0[24],\n\t.param .u8 k_param_1,\n\
            \t.param .u64 .ptr .align 1 k_param_2\n)\n{\n\tadd.s64 \t%rd4, %rd1, 40;\n}\n\
            .entry none()\n{\n\tret;\n}\n";
        let entries = all(ptx);
        assert_eq!(entries["k"], Entry { parameters: vec![24, 1, 8], stride: Some(40) });
        assert_eq!(entries["none"], Entry { parameters: Vec::new(), stride: None });
    }
}
