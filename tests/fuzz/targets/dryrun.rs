#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(transcript) = gpu_build::fuzzing::dryrun::parse(text) {
        assert!(transcript.commands.iter().all(|words| !words.is_empty()));
    }
});
