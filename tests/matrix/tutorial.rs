//! Follows docs/tutorial.md, taking every command and file from the page.
//!
//! - Each line of an `sh` block is run. It must succeed, unless it ends in `# fails`.
//! - Each line of a `text` block must be in the last `sh` block's output. `…` stands for any text.
//! - Any other block is a file, or an addition to one, as its first line says.

use crate::support::*;

const PAGE: &str = include_str!("../../docs/tutorial.md");

#[test]
fn the_tutorial_works_as_written() {
    let mut sandbox = Sandbox::new("tutorial");
    sandbox.set("CLONE", REPO);
    sandbox.link(BIN, "bin/cargo-gpu-build");
    sandbox.path_first("bin").unset("NVCC").unset("CARGO_NET_OFFLINE");
    sandbox.set("CUDA_VISIBLE_DEVICES", "-1");
    sandbox.write("gitconfig", "[user]\nname = test\nemail = test@example.org\n");
    sandbox.set("GIT_CONFIG_GLOBAL", sandbox.path("gitconfig"));

    let mut output = String::new();
    for block in PAGE.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        match language {
            "sh" => output = body.lines().map(|line| run(&mut sandbox, line)).collect(),
            "text" => expect(body, &output),
            _ => save(&sandbox, body),
        }
    }
    assert!(sandbox.path("prebuilt/kernels/saxpy.fatbin").is_file());
}

/// Runs one line, and returns what it printed.
fn run(sandbox: &mut Sandbox, line: &str) -> String {
    println!("$ {line}");
    // The command is on PATH already. `cargo_install.rs` installs it, which takes a minute.
    if line.starts_with("cargo install ") {
        return String::new();
    }
    if let Some(folder) = line.strip_prefix("cd ") {
        enter(sandbox, folder);
        return String::new();
    }
    // Under its own path, the library is compiled already. Through a link it would not be.
    let command = line.replace("../gpu-build", "\"$CLONE\"");
    let ran = sandbox.run("sh", &["-c", &command]);
    let has_failed = ran.code != Some(0);
    assert_eq!(has_failed, line.ends_with("# fails"), "{line}\n{}", ran.all());
    ran.never_says("warning:").all()
}

fn enter(sandbox: &mut Sandbox, folder: &str) {
    sandbox.dir = sandbox.path(folder).canonicalize().unwrap();
    if folder == "../saxpy" {
        // The author has a toolkit, for the last step.
        sandbox.cuda("13.0");
    } else if sandbox.path("prebuilt").exists() {
        // The page promises that a user needs no toolkit.
        sandbox.set("GPU_BUILD_HOME", sandbox.top.join("empty")).set("NVCC", "/absent");
    } else {
        // These versions are compiled already, in the shared target folder.
        sandbox.write("Cargo.lock", include_str!("../../examples/Cargo.lock"));
    }
}

fn save(sandbox: &Sandbox, listing: &str) {
    let (first_line, content) = listing.split_once('\n').unwrap();
    if let Some(name) = first_line.strip_prefix("# Add to the end of ") {
        sandbox.write(name, sandbox.text(name) + content);
    } else {
        let name = first_line.strip_prefix("// ").expect("a listing starts with its file's name");
        sandbox.write(name, listing);
    }
}

fn expect(sample: &str, output: &str) {
    for wanted in sample.lines() {
        let is_printed = output.lines().any(|line| fits(wanted, line));
        assert!(is_printed, "the page shows {wanted:?}, but the output is:\n{output}");
    }
}

/// Whether `line` has the pieces of `sample` in order. The widths of columns do not count.
fn fits(sample: &str, line: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let line = squeeze(line);
    let mut rest = line.as_str();
    for piece in sample.split('…') {
        let Some((_, after)) = rest.split_once(&squeeze(piece)) else { return false };
        rest = after;
    }
    true
}
