//! Finds the kernels whose stack has no bound. Some releases of ptxas, such as CUDA 12.9's and
//! 13.0's, record only the fixed part of such a stack, so the instructions have to tell.
//!
//! This knows the 128-bit instructions of target 70 and later.

use std::ops::Range;

use super::source::number;

const INSTRUCTION: usize = 16;
/// R1, as both the result and the first operand.
const STACK_POINTER_TWICE: u64 = 0x0101;
/// IADD3, IADD and VIADD with a number.
const ADDS_OF_A_NUMBER: [u64; 3] = [0x810, 0x835, 0x836];
/// The same and IMAD, with a register or a kernel's parameter.
const ADDS_OF_A_VARIABLE: [u64; 9] =
    [0x210, 0xa10, 0xc10, 0x235, 0xc35, 0xc36, 0x624, 0x824, 0xe24];
/// Calls within the section, to a fixed place and through a register.
const CALLS: [u64; 2] = [0x944, 0x344];

/// `code` is a kernel's section, and `callees` are the places of the other functions in it.
pub(super) fn is_unbounded(code: &[u8], callees: &[Range<usize>]) -> bool {
    // ptxas folds each callee's frame into the kernel's, unless the callee can reach itself.
    let recurses = |place: &Range<usize>| {
        let callee = code.get(place.clone()).unwrap_or_default();
        moves_stack_pointer(callee, &ADDS_OF_A_NUMBER)
            && first_halves(callee).any(|word| CALLS.contains(&opcode(word)))
    };
    let uses_alloca = moves_stack_pointer(code, &ADDS_OF_A_VARIABLE);
    uses_alloca || callees.iter().any(recurses)
}

fn moves_stack_pointer(code: &[u8], opcodes: &[u64]) -> bool {
    first_halves(code)
        .any(|word| word >> 16 & 0xffff == STACK_POINTER_TWICE && opcodes.contains(&opcode(word)))
}

fn first_halves(code: &[u8]) -> impl Iterator<Item = u64> {
    code.chunks(INSTRUCTION).filter_map(|instruction| number::<8>(instruction, 0))
}

fn opcode(word: u64) -> u64 {
    word & 0xfff
}
