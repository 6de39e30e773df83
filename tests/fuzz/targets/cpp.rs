#![no_main]

use gpu_build::fuzzing::{items, lowered, read_lowered_types, regions, stub, tokens};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let all = tokens::all(text);
    assert!(all.iter().all(|token| token.text == &text[token.at..token.end()]));
    assert!(all.windows(2).all(|pair| pair[0].end() <= pair[1].at));
    assert!(items::all(&all).iter().all(|item| item.range.end <= all.len()));

    let regions = regions::Regions::new(text);
    regions.outside_toolkit();
    items::all(&regions.tokens());
    regions::files(text);
    regions::pragmas(text);
    for token in &all {
        regions::place_at(text, token.at);
    }

    for declaration in lowered::declarations(&all) {
        assert!(!declaration.body().is_empty());
        declaration.enumerators();
    }
    read_lowered_types(text);

    stub::read(text);
    // A fuzzer would take long to come upon these words.
    stub::read(&format!("__cudaRegisterEntry({text}) __shadow_var({text})"));
    read_lowered_types(&format!("struct S {{{text}}}; enum E {{{text}}};"));
    read_lowered_types(&format!("__global__ void k({text});"));
});
