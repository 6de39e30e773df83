#![no_main]

use gpu_build::fuzzing::{cubin_kernels, end_of, ptx};
use gpu_build::{Capability, Inventory};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = (cubin_kernels(bytes), ptx::kernels(bytes));
    if let Ok(inventory) = Inventory::from_bytes(bytes) {
        inventory.verdict(&Capability::new(9, 0).into(), "580".parse().ok());
        for image in inventory.modules.iter().flat_map(|module| &module.images) {
            assert!(end_of(image) <= bytes.len() as u64);
        }
    }
});
