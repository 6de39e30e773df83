#![no_main]

use gpu_build::fuzzing::ptx::{self, Event, statements::CiccModule};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    ptx::header(bytes);
    ptx::is_whole(bytes);
    assert!(!ptx::entries(bytes).contains_key(""));
    ptx::walk(bytes, |event| {
        if let Event::Line { code, .. } = event {
            assert!(!code.is_empty() && !code.contains(&b'\n'));
        }
    });

    // With a header in front, the fuzzer reaches the statements at once.
    let text = format!(".version 8.0\n.address_size 64\n{}", String::from_utf8_lossy(bytes));
    let Some(module) = CiccModule::parse(&text) else { return };
    let mut rest = &text[module.header.len()..];
    for statement in &module.statements {
        rest = rest.strip_prefix(statement.text).expect("statements follow each other");
        assert!(statement.text[statement.name_position()..].starts_with(statement.name));
        statement.uses("k");
        statement.directives();
        statement.inner_directives();
    }
});
