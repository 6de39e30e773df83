#![no_main]

use gpu_build::fuzzing::depfile;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let files = [depfile::from_compiler(text), depfile::from_nvcc(text)].concat();
    assert!(files.iter().all(|file| !file.is_empty() && !file.contains('\n')));
});
