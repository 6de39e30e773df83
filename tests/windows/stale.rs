//! No result is stale, and nothing is compiled without need.

use std::fs::File;

use crate::support::*;

/// What `k` stores in each source's PTX, and the sources that were compiled.
fn compile(sandbox: &Sandbox) -> (String, Vec<String>) {
    let args = ["a.cu", "b.cu", "--output=ptx", "-Ifirst", "-Isecond"];
    let ran = sandbox.compile("80", &args).ran("nvcc");
    let sources = ran.iter().map(|step| step.split(' ').next().unwrap().to_owned()).collect();
    (sandbox.text("out/a.ptx"), sources)
}

#[test]
fn every_change_to_a_header_is_seen_by_just_the_files_that_include_it() {
    let sandbox = Sandbox::new("stale");
    sandbox.write("a.cu", format!("#include \"VALUE.h\"\n{USE}")).write("b.cu", K);
    sandbox.write("second/value.h", "#define V 1001").write("first/unrelated.h", "");
    assert_eq!(compile(&sandbox).1, ["a.cu", "b.cu"]);
    assert_eq!(compile(&sandbox).1, NONE);

    let header = sandbox.path("second/value.h");
    let time = header.metadata().unwrap().modified().unwrap();
    sandbox.write(&header, "#define V 1002");
    File::options().write(true).open(&header).unwrap().set_modified(time).unwrap();
    let (ptx, ran) = compile(&sandbox);
    assert!(ptx.contains("1002"), "an edit that keeps the size and the time");
    assert_eq!(ran, ["a.cu"]);

    sandbox.write("first/Value.H", "#define V 1003");
    let (ptx, ran) = compile(&sandbox);
    assert!(ptx.contains("1003"), "a header that shadows it, in another letter case");
    assert_eq!(ran, ["a.cu"]);
}

#[test]
fn cargo_runs_the_script_for_an_edit_and_for_a_header_that_shadows() {
    let sandbox = Sandbox::new("stale-cargo");
    let metadata = "archs = \"80\"\noutput = \"ptx\"\ninclude = [\".\", \"include\"]";
    sandbox.package(metadata, r#"fn main() { println!("{}", kernels::A.ptx()); }"#);
    sandbox.write("kernels/a.cu", format!("#include <VALUE.h>\n{USE}"));
    for (header, value) in
        [("include/value.h", "1001"), ("include/value.h", "1002"), ("Value.h", "1003")]
    {
        sandbox.write(header, format!("#define V {value}"));
        sandbox.cargo(&["run"]).ok().says(&[value]);
    }
}
