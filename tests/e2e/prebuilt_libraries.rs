//! Static libraries in the prebuilt folder, and files that are kept at `prebuilt-url`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use crate::support::*;

const LINUX: &str = "x86_64-unknown-linux-gnu";

#[test]
fn a_library_serves_with_only_the_runtime_and_as_a_compile_would() {
    let sandbox = Sandbox::new("prebuilt-library");
    let metadata = format!(
        "prebuilt = \"prebuilt\"\nprebuilt-platforms = [\"{LINUX}\", \"x86_64-pc-windows-msvc\"]\n\
         archs = \"80\"\noutput = \"static-lib\"\n\
         [kernels.host]\nsources = [\"k.cu\", \"extra.cpp\"]\nfiles.\"extra.cpp\".features = \"extra\""
    );
    let main = r#"extern "C" { fn answer() -> i32; }
        fn main() { println!("{:?} {:?} {}", host::K.targets(), host::K.kernels(), unsafe { answer() }); }"#;
    let source = "extern \"C\" int answer() { int n; cudaRuntimeGetVersion(&n); return n; }";
    sandbox.member("", &sandbox.name, "[features]\nextra = []\n[workspace]", &metadata);
    sandbox.write("src/main.rs", format!("{INCLUDE}{main}")).write("k.cu", format!("{K}{source}"));
    let recent = "#include <sys/stat.h>\n#include \"host.h\"\nextern \"C\" int extra(struct stat *s) { return stat(\"\", s); }";
    sandbox.write("extra.cpp", recent).write("host.h", "");

    // Another machine's record stays, whatever it holds.
    let windows = "prebuilt/host.x86_64-pc-windows-msvc.gpu-build.json";
    sandbox.write(windows, "{}").cli(&["prebuild"]).ok().says(&[
        "needs more than glibc 2.28 and its libstdc++ have: stat (GLIBC_2.33).",
        "`host.x86_64-pc-windows-msvc` is out of date",
    ]);
    assert_eq!(sandbox.text(windows), "{}");
    let archive = format!("prebuilt/host.{LINUX}/libprebuilt_library_host.a");
    sandbox.run("nm", &[&archive]).ok().says(&["U cudaRuntimeGetVersion", "T extra"]);
    sandbox.cli(&["prebuild", "--check"]).exits(1).says(&["windows-msvc"]).never_says(LINUX);

    // This has fewer sources than the archive.
    let built = sandbox.build().ok().never_says("warning:");
    assert_eq!(built.steps("ran"), NONE);
    let artifact = built.json()["builds"][0]["artifacts"][0].clone();
    assert_eq!(artifact["prebuilt"]["toolkit"], "13.0.88");
    sandbox.run("nm", &[artifact["path"].as_str().unwrap()]).ok().never_says("T extra");
    let served = sandbox.run(sandbox.exe(), &[]).ok().says(&["13000"]).stdout;
    let compiled = sandbox.set("CXXFLAGS", "-DOTHER").cargo(&["run"]).ok();
    assert_eq!(compiled.says(&["CXXFLAGS has `-DOTHER`", "compiling it"]).stdout, served);

    let run = ["run", "--features=extra"];
    let error = sandbox.unset("CXXFLAGS").without_toolkit().cargo(&run).exits(101);
    let error = error.says(&["run `cargo gpu-build toolkit install 13.0 --runtime-only`"]);
    assert_eq!(error.stderr.matches("cargo gpu-build").count(), 1);
    sandbox.add_runtime("13.0").set("CXX", "/absent").set("AR", "/absent");
    sandbox.set("CUDA_COMPUTE_CAP", "120");
    let with_ptx = sandbox.cargo(&run).ok().says(&["has no sm_120", "the PTX for compute_80"]);
    assert_eq!(with_ptx.stdout, served);
    sandbox.write("host.h", "//").cargo(&run).exits(101).says(&["host.h has changed"]);
}

/// A server on the loopback interface, which the test itself drives.
struct Server {
    listener: TcpListener,
    folder: PathBuf,
}

impl Server {
    /// Waits for a request, and sends all of the answer but its last byte, which is returned.
    fn begin_answer(&self) -> (TcpStream, u8) {
        let (mut stream, _) = self.listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let name = head[0].split(' ').nth(1).unwrap().strip_prefix("/v1/").unwrap();
        let mut content = fs::read(self.folder.join(name)).unwrap();
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", content.len()).unwrap();
        let last = content.pop().unwrap();
        stream.write_all(&content).unwrap();
        (stream, last)
    }
}

/// Starts the build script as Cargo would. Cargo itself runs one build at a time in a target folder.
fn start_script(sandbox: &Sandbox, script: &str, out: &str) -> Child {
    let mut command = sandbox.command(script, &[]);
    command.env("OUT_DIR", sandbox.top.join(out)).env("CARGO_MANIFEST_DIR", &sandbox.dir);
    command.envs([("TARGET", LINUX), ("HOST", LINUX), ("PROFILE", "debug")]);
    command.envs([("CARGO_PKG_NAME", "hosted"), ("CARGO_PKG_VERSION", "0.1.0")]);
    command.env_remove("CARGO_NET_OFFLINE").stdout(Stdio::null()).spawn().unwrap()
}

#[test]
fn hosted_kernels_survive_a_killed_build_and_a_bad_file_leads_to_a_compile() {
    let sandbox = Sandbox::new("hosted");
    let server = Server {
        listener: TcpListener::bind("127.0.0.1:0").unwrap(),
        folder: sandbox.top.join("up"),
    };
    let metadata = format!(
        "prebuilt = \"prebuilt\"\nprebuilt-url = \"http://{}/v1/\"\narchs = \"80\"\n\
         [kernels.used]\nsources = \"k.cu\"\n\
         [kernels.spare]\nsources = \"k.cu\"\noutput = \"ptx\"\nfallback-for = \"used\"",
        server.listener.local_addr().unwrap()
    );
    sandbox.package(&metadata, "fn main() {}").write("k.cu", K);
    sandbox.cli(&["prebuild", "--upload-dir=../up"]).ok().never_says("warning");
    assert_eq!((files(&sandbox.path("prebuilt")).len(), files(&server.folder).len()), (2, 2));

    sandbox.set("GPU_BUILD_HOME", sandbox.top.join("home"));
    let offline = sandbox.cargo(&["check", "--message-format=json"]).ok();
    let offline = offline.says(&["Cargo is offline; compiling it"]);
    let messages = offline.stdout.lines().map(|line| serde_json::from_str(line).unwrap());
    let mut scripts = messages
        .filter(|message: &serde_json::Value| message["target"]["name"] == "build-script-build");
    let script = scripts
        .find(|message| message["manifest_path"] == sandbox.path("Cargo.toml").to_str().unwrap());
    let script = script.unwrap()["filenames"][0].as_str().unwrap().to_owned();

    let mirror = sandbox.top.join("mirror");
    for (name, mut content) in snapshot(&server.folder) {
        content[99] ^= 1;
        sandbox.write(mirror.join(name), content);
    }
    sandbox.set("GPU_BUILD_PREBUILT_URL", format!("file://{}", mirror.display()));
    sandbox.cargo(&["check"]).ok().says(&["it was altered", "compiling it"]);
    sandbox.without_toolkit().cargo(&["check"]).exits(101).says(&["altered", "gpu-build fetch"]);
    sandbox.unset("GPU_BUILD_PREBUILT_URL");

    let mut killed = start_script(&sandbox, &script, "killed");
    let unfinished = server.begin_answer();
    killed.kill().unwrap();
    killed.wait().unwrap();
    drop(unfinished);
    // Only one request is answered, so the second build must use the first one's download.
    let both = ["first", "second"].map(|out| start_script(&sandbox, &script, out));
    let (mut stream, last) = server.begin_answer();
    stream.write_all(&[last]).unwrap();
    for mut build in both {
        assert!(build.wait().unwrap().success());
    }
    let downloads = || {
        let mut files = snapshot(&sandbox.top.join("home/prebuilt"));
        files.retain(|name, _| name.extension().is_none());
        files
    };
    let downloaded = Vec::from_iter(downloads().into_values());
    for out in ["../first", "../second"] {
        assert!(downloaded == [sandbox.read(format!("{out}/gpu-build/used/k.fatbin"))]);
    }
    sandbox.cargo(&["check"]).ok().never_says("warning:");

    sandbox.set("GPU_BUILD_PREBUILT_URL", format!("file://{}", server.folder.display()));
    sandbox.cli(&["fetch"]).ok().says(&["spare/k.ptx"]);
    assert!(downloads() == snapshot(&server.folder));
}
