//! A seeded property test of the reader. `tests/fuzz` runs it under a fuzzer.

use super::*;
use crate::arch::Capability;
use crate::device::ptx;
use crate::script::builder::Build;
use crate::settings::Output;

#[test]
fn the_reader_survives_damage_and_never_points_outside_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("k.cu");
    std::fs::write(&source, "__global__ void k(float *p) { *p = 1; }").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut read = 0;
    for output in [Output::Fatbin, Output::Cubin, Output::Ptx, Output::StaticLib] {
        let built =
            Build::new().archs("90a").file(&source).output(output).compile_into("k", &folder);
        let whole = std::fs::read(built.artifacts()[0].path()).unwrap();
        for _ in 0..1500 {
            let mut bytes = whole.clone();
            let len = whole.len();
            for _ in 0..random.usize(1..6) {
                // Headers are at the start, and an ELF file's tables at the end.
                let reach = [128, 1024, len][random.usize(..3)].min(len);
                let at =
                    [random.usize(..reach), len - 1 - random.usize(..reach)][random.usize(..2)];
                let end = (at + random.usize(1..9)).min(len);
                bytes[at..end].fill([0, 0xff, 0x7f, random.u8(..)][random.usize(..4)]);
            }
            bytes.truncate(if random.u8(..8) == 0 { random.usize(..len) } else { len });
            let _ = (super::cubin_kernels(&bytes), ptx::kernels(&bytes));
            let Ok(inventory) = Inventory::from_bytes(&bytes) else { continue };
            inventory.verdict(&Capability::new(9, 0).into(), "580".parse().ok());
            for image in inventory.images() {
                assert!(image.payload.stored.end <= bytes.len() as u64);
                read += 1;
            }
        }
    }
    assert!(read > 1000, "{read}");
}
