#![no_main]

use gpu_build::fuzzing::symbol;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for prefix in ["", "_Z", "_Z1kI", "__nv_static_"] {
        let name = format!("{prefix}{text}");
        let stable = symbol::stable(&name);
        assert!(symbol::is_mangled(&stable) || !symbol::is_mangled(&name));
        assert!(!symbol::parts(&name).is_empty());
        assert!(symbol::instance(&name).is_none_or(|instance| name.ends_with(instance.rest)));
        symbol::readable(&name);
        symbol::of_type(&name);
    }
});
