//! Users' paths and defines reach the compiler as they are.

use crate::support::*;

/// The bytes of a string, as PTX lists them.
fn as_ptx(text: &str) -> String {
    Vec::from_iter(text.bytes().map(|byte| byte.to_string())).join(", ")
}

#[test]
fn a_command_line_of_20000_characters_keeps_every_define_and_folder() {
    let sandbox = Sandbox::new("long-command");
    let text = r#"C:\dir\ "a, b" & %PATH% ^ é"#;
    let literal = text.replace('\\', r"\\").replace('"', "\\\"");
    let mut defines = vec![format!("'TEXT=\"{literal}\"'"), "'ADD(a, b)=a + b'".to_owned()];
    defines.extend((0..700).map(|number| format!("'A_RATHER_LONG_NAME_{number}={number}'")));
    assert!(defines.concat().len() > 16_000);
    let mut folders = Vec::new();
    for number in 0..100 {
        let folder = format!(r"some headers\in a folder with spaces {number}");
        sandbox.write(format!(r"{folder}\h{number}.h"), format!("#define LAST {number}"));
        folders.push(format!("'{folder}'"));
    }
    let metadata = format!(
        "archs = \"80\"\noutput = \"ptx\"\ntyped = true\ndefines = [{}]\ninclude = [{}]",
        defines.join(", "),
        folders.join(", ")
    );
    let source = "#include <h99.h>\n__device__ char text[] = TEXT;\n\
        extern \"C\" __global__ void k(int *p) { *p = ADD(A_RATHER_LONG_NAME_699, LAST); }";
    sandbox.package(&metadata, r#"fn main() { println!("{}", kernels::K.ptx()); }"#);
    sandbox.write("kernels/k.cu", source).cargo(&["run"]).ok().says(&[&as_ptx(text), " 798;"]);
}

#[test]
fn a_user_name_may_have_any_character_and_a_path_any_length() {
    let deep = ["a folder with a name of some length"; 7].join(r"\");
    for (name, home) in [("name", "Müller, 李"), ("depth", &deep)] {
        let sandbox = Sandbox::new(&format!("paths-{name}"));
        let headers = sandbox.path(home).join("headers");
        sandbox.write(headers.join("value.h"), "#define V 1001");
        // Windows itself takes no temporary folder as deep as the second.
        if name == "name" {
            sandbox.set("TMP", sandbox.path(home));
        }
        let source = sandbox.path(home).join("k.cu");
        sandbox.write(&source, format!("#include <value.h>\n{USE}"));
        let include = format!("-I{}", headers.display());
        let compile =
            || sandbox.compile("80", &[source.to_str().unwrap(), "--output=ptx", &include]);
        assert_eq!(compile().ran("nvcc").len(), 1);
        assert_eq!(compile().steps("ran"), NONE, "{home}");
        sandbox.write(headers.join("value.h"), "#define V 1002");
        compile().ok();
        assert!(sandbox.text("out/k.ptx").contains("1002"));
    }
}

#[test]
fn a_crate_builds_in_a_folder_outside_ascii() {
    let sandbox = Sandbox::new("crate-José, 李");
    sandbox.member("", "accents", "[workspace]", "archs = \"80\"\noutput = \"ptx\"\ntyped = true");
    let main = r#"fn main() { println!("{}", kernels::K.ptx()); }"#;
    sandbox.write("src/main.rs", format!("{INCLUDE}{main}"));
    sandbox.write("kernels/k.cu", format!("#include \"value.h\"\n{USE}"));
    for value in ["1001", "1002"] {
        sandbox.write("kernels/value.h", format!("#define V {value}"));
        sandbox.cargo(&["run"]).ok().says(&[value]).never_says("warning: accents@");
    }
}
