use super::*;
use crate::plan::tests::Fixture;

fn msvc_args(metadata: &str) -> Result<Vec<String>> {
    let fixture = Fixture::new("13.2.86", "x86_64-pc-windows-msvc", &[]);
    let context = fixture.context();
    let aliases = Aliases::new(&fixture.env);
    let group = &fixture.plan(metadata)?;
    let nvcc = Nvcc::new(context, &aliases, Mode::Graph, "pkg-1.0.0", None)?;
    let module = &group.modules[0];
    Ok(nvcc.compile_args(&Job { group, module, product: module.compiles[0] }, "")?.1)
}

#[test]
fn the_msvc_command_has_no_gcc_flags_or_shell_quoting() {
    let args = msvc_args(
        "archs = '80'\noutput = 'static-lib'\ndefines = ['N=(1 + 2)', 'DIR=\"C:\\a,$b\"']",
    )
    .unwrap()
    .join(" ")
    .replace('\\', "/");
    for part in [
        "-c ",
        "-ccbin /vs/cl.exe",
        "-Xcompiler=/MD",
        "-Xcompiler=/Zc:preprocessor",
        "-DN=(1 + 2) --pre-include=",
    ] {
        assert!(args.contains(part), "{part}: {args}");
    }
    assert!(
        !args.contains("-DDIR") && !args.contains("-fPIC") && !args.contains("prefix-map"),
        "{args}"
    );
    assert!(msvc_args("host-flags = ['/DA&B']").unwrap_err().to_string().contains("'&'"));
}
