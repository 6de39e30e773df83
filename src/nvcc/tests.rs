use super::*;
use crate::plan::tests::Fixture;

fn msvc_args(metadata: &str) -> Result<Vec<String>> {
    let fixture = Fixture::new("13.2.86", "x86_64-pc-windows-msvc", &[]);
    let context = fixture.context();
    let aliases = Aliases::new(&fixture.env);
    let plan = fixture.plan(metadata)?;
    let nvcc = Nvcc::new(context, &aliases, Mode::Graph, "pkg-1.0.0", None)?;
    let group = &plan.groups[0];
    let module = &plan.groups[0].modules[0];
    Ok(nvcc.compile_args(&Job { group, module, product: module.compiles[0] })?.1)
}

#[test]
fn the_msvc_command_has_no_gcc_flags_or_shell_quoting() {
    let args = msvc_args("archs = '80'\noutput = 'static-lib'\ndefines = ['DIR=\"C:\\a,$b\"']")
        .unwrap()
        .join(" ");
    for part in [
        "-c ",
        "-ccbin /vs/cl.exe",
        "-Xcompiler=/MD",
        "-Xcompiler=/Zc:preprocessor",
        r#"-DDIR=\"C:\a\,$b\""#,
    ] {
        assert!(args.contains(part), "{part}: {args}");
    }
    assert!(!args.contains("-fPIC") && !args.contains("prefix-map"), "{args}");
    assert!(msvc_args("host-flags = ['/DA&B']").unwrap_err().to_string().contains("'&'"));
}

#[test]
fn only_a_long_windows_command_goes_to_an_options_file() {
    let windows = crate::sys::platform::Platform::new("x86_64-pc-windows-msvc");
    let linux = crate::sys::platform::Platform::host();
    let long = vec![r#"-IC:\some "folder""#.to_owned(); 400];
    assert_eq!(
        invocation::options_file(&long, &windows).unwrap().lines().next(),
        Some(r#""-IC:\\some \"folder\"""#)
    );
    assert_eq!(invocation::options_file(&long[..10], &windows), None);
    assert_eq!(invocation::options_file(&long, &linux), None);
}
