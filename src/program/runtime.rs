//! Reads the release of a CUDA runtime from its machine code, which is all that a stripped file has.
//!
//! The runtime holds no version as text. But it has a tiny function that stores `CUDART_VERSION`
//! through a pointer, whose instructions are the same from CUDA 11.8 to 13.5. No linker drops it: on
//! Linux the runtime is one section, and on Windows it hands the function to the driver.

use std::collections::BTreeSet;
use std::ops::Range;

use super::binary::{Binary, StaticRuntime};
use super::nvidia::Format;
use super::scan::{Hit, search};
use crate::arch::{CudaVersion, tables};
use crate::device::fatbin::source::{BoundedReader, number};
use crate::error::Result;

/// What a file's strings say of a runtime in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    #[default]
    None,
    /// It names the driver's library. Windows' linker may drop the runtime's other strings.
    Driver,
    /// It has one of the runtime's messages.
    Message,
    /// From CUDA 13, Windows' runtime may be a shell around one that comes with the driver.
    Shell,
}

/// `test rdi, rdi; je; mov dword [rdi],` and after the number `xor eax, eax; ret`.
const LINUX_X86: [&[u8]; 2] = [b"\x48\x85\xff\x74\x0b\xc7\x07", b"\x31\xc0\xc3"];
/// `mov eax, 1; ret; mov dword [rcx],` and after the number `xor eax, eax; ret`.
const WINDOWS_X86: [&[u8]; 2] = [b"\xb8\x01\0\0\0\xc3\xc7\x01", b"\x33\xc0\xc3"];
/// The shell passes the number to the driver: `mov dword [rsp + 48],` and then a `call`.
const WINDOWS_SHELL: [&[u8]; 2] = [b"\xc7\x44\x24\x30", b"\xff"];
/// After `mov w2, NUMBER`: `mov w0, 0; str w2, [x1]; ret`.
const LINUX_ARM: &[u8] = b"\0\0\x80\x52\x22\0\0\xb9\xc0\x03\x5f\xd6";

/// `code` is where the file's machine code is.
pub fn find(
    source: &mut BoundedReader<'_>,
    code: &[Range<u64>],
    binary: &Binary,
    sign: Sign,
) -> Result<Option<StaticRuntime>> {
    let shapes: &[[&'static [u8]; 2]] = match (binary.format, sign) {
        (_, Sign::None) | (Format::Elf, Sign::Driver) => return Ok(None),
        (Format::Elf, _) => &[LINUX_X86],
        (Format::Pe, Sign::Shell) => &[WINDOWS_X86, WINDOWS_SHELL],
        (Format::Pe, _) => &[WINDOWS_X86],
    };
    let oldest_major = (sign == Sign::Shell).then_some(13);
    let mut releases = BTreeSet::new();
    if binary.is_for_arm() {
        search(source, code, &[LINUX_ARM], |hit| {
            releases.extend(moved_to_w2(&hit).and_then(release))
        })?;
    } else {
        let needles = Vec::from_iter(shapes.iter().map(|[before, _]| *before));
        search(source, code, &needles, |hit| {
            let rest = hit.after.get(4..).unwrap_or_default();
            if shapes.iter().any(|[before, after]| *before == hit.needle && rest.starts_with(after))
            {
                releases.extend(number::<4>(hit.after, 0).and_then(release));
            }
        })?;
    }
    releases.retain(|release| Some(release.major) >= oldest_major);
    Ok(match releases.first() {
        None if sign == Sign::Driver => None,
        None => Some(StaticRuntime::Unknown { oldest_major }),
        Some(&only) if releases.len() == 1 => Some(StaticRuntime::Release(only)),
        // Other code may look the same.
        Some(oldest) => Some(StaticRuntime::Unknown { oldest_major: Some(oldest.major) }),
    })
}

fn moved_to_w2(hit: &Hit<'_>) -> Option<u64> {
    const MOVE_TO_W2: u64 = 0x5280_0002;
    const NUMBER: u64 = 0xffff << 5;
    let instruction = number::<4>(hit.before, hit.before.len().checked_sub(4)?)?;
    (instruction & !NUMBER == MOVE_TO_W2).then_some((instruction & NUMBER) >> 5)
}

/// 12.9 for 12090, if that is a release or could be one of the next.
fn release(number: u64) -> Option<CudaVersion> {
    let version = CudaVersion::new((number / 1000) as u32, (number % 1000 / 10) as u32);
    let newest = tables::releases().last()?.version;
    let is_known = tables::releases().iter().any(|release| release.version == version);
    let is_next = version > newest && version.major <= newest.major + 1 && version.minor < 16;
    (number.is_multiple_of(10) && (is_known || is_next)).then_some(version)
}
