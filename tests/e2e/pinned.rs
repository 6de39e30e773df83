//! Headers from a git repository, at one commit.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

/// A repository beside the project, with a commit for each value of `V`.
fn repository(sandbox: &Sandbox, values: &[u32]) -> Vec<String> {
    let git = |line: &str| {
        let args = format!("-C ../remote -c user.name=test -c user.email=test@example.org {line}");
        sandbox.run("git", &Vec::from_iter(args.split(' '))).ok().stdout.trim().to_owned()
    };
    sandbox.write("../remote/docs/large.txt", "not wanted");
    git("init -q");
    sandbox.set("GPU_BUILD_HOME", sandbox.top.join("home")).unset("CARGO_NET_OFFLINE");
    let commit = |value: &u32| {
        sandbox.write(
            "../remote/include/lib/v.h",
            format!("#define V {value}\n__device__ char at[] = __FILE__;\n"),
        );
        git("add .");
        git("commit -qm change");
        git("rev-parse HEAD")
    };
    values.iter().map(commit).collect()
}

fn metadata(rev: &str, include: &str) -> String {
    format!(
        "archs = \"80\"\noutput = \"ptx\"\nheaders.my-lib = {{ git = \"../remote\", rev = \"{rev}\", include = \"{include}\" }}"
    )
}

const MAIN: &str = "fn main() { println!(\"{}\", kernels::K.ptx()); }";

#[test]
fn a_commit_is_fetched_once_and_then_builds_with_no_remote() {
    let sandbox = Sandbox::without_cuda_headers("pinned");
    let revs = repository(&sandbox, &[1001, 1002]);
    sandbox
        .package(&metadata(&revs[0], "include"), MAIN)
        .write("kernels/k.cu", format!("#include <lib/v.h>\n{USE}"));
    let ways_out = ["cargo gpu-build fetch", "GPU_BUILD_HEADERS_MY_LIB"];
    sandbox.cargo(&["build", "--offline"]).exits(101).says(&["offline"]).says(&ways_out);
    let first = sandbox.set("GIT_DIR", "/absent").cargo(&["run", "-q"]).ok().says(&["1001"]).stdout;
    assert!(sandbox.build().is_fresh());
    let headers = sandbox.top.join("home/headers");
    assert_eq!(
        files(&headers).iter().filter(|file| file.extension().unwrap() != "lock").count(),
        1
    );

    sandbox.package(&metadata(&revs[1].to_uppercase(), ".\\\\include\\\\"), MAIN);
    let both = [(); 2].map(|()| sandbox.command(BIN, &["fetch"]).spawn().unwrap());
    assert!(both.map(|mut child| child.wait().unwrap().success()) == [true; 2]);
    fs::rename(sandbox.top.join("remote"), sandbox.top.join("moved")).unwrap();
    sandbox.cargo(&["run", "--offline"]).ok().says(&["1002"]);

    // The folder that they are in does not reach the output.
    sandbox.write("../own/include/lib/v.h", "#define V 1001\n__device__ char at[] = __FILE__;\n");
    fs::remove_dir_all(&headers).unwrap();
    sandbox.cli(&[]).exits(1).says(&["git cannot fetch", &revs[1]]).says(&ways_out);
    assert_eq!(
        files(&headers).iter().filter(|file| file.extension().unwrap() != "lock").count(),
        0
    );
    sandbox.set("GPU_BUILD_HEADERS_MY_LIB", sandbox.top.join("own"));
    assert_eq!(sandbox.cargo(&["run", "-q"]).ok().stdout, first);
}

#[test]
fn links_and_the_users_git_settings_do_not_change_the_headers() {
    let sandbox = Sandbox::without_cuda_headers("pinned-links");
    sandbox
        .write("../remote/real/w.h", "#define W 7007\n")
        .link("../real/w.h", "../remote/include/w.h");
    sandbox
        .write("../remote/.gitattributes", "*.h filter=edit\n")
        .write("../later/w.h", "#define W 9009\n");
    let rev = &repository(&sandbox, &[1001])[0];
    sandbox.write(
        "../gitconfig",
        "[core]\nsymlinks = false\n[filter \"edit\"]\nsmudge = sed s/1001/8/\n",
    );
    sandbox
        .set("GIT_CONFIG_GLOBAL", sandbox.path("../gitconfig"))
        .set("CPATH", sandbox.path("../later"));
    sandbox.package(&metadata(rev, "include"), MAIN);
    sandbox.write(
        "kernels/k.cu",
        "#include <lib/v.h>\n#include <w.h>\n__global__ void k(int *p) { *p = V + W; }",
    );
    sandbox.cargo(&["run", "-q"]).ok().says(&["8008"]);
}

#[test]
fn no_program_of_the_repository_or_the_user_runs() {
    let sandbox = Sandbox::without_cuda_headers("pinned-hooks");
    let body = format!("touch '{}'", sandbox.path("ran").display());
    sandbox.script("../remote/none/post-checkout", &body);
    sandbox.script("../remote/none/post-index-change", &body);
    let own = sandbox.script("../hooks/post-checkout", &body);
    let rev = &repository(&sandbox, &[1])[0];
    let config = format!("[core]\nfsmonitor = {own:?}\nhooksPath = {:?}\n", own.parent().unwrap());
    sandbox.write("../gitconfig", config).set("GIT_CONFIG_GLOBAL", sandbox.path("../gitconfig"));
    sandbox.package(&metadata(rev, "."), MAIN).cli(&["fetch"]).ok();
    assert!(!sandbox.path("ran").exists());
}

/// Fetches into an empty home, and returns the top folder of the headers.
fn fetch(sandbox: &Sandbox, metadata: &str) -> PathBuf {
    let _ = fs::remove_dir_all(sandbox.top.join("home"));
    let said = sandbox.package(metadata, MAIN).cli(&["fetch"]).ok().stderr;
    said.trim().rsplit_once(", in ").unwrap().1.into()
}

#[test]
fn any_hash_function_and_protocol_is_fetched() {
    for (theirs, ours) in [("sha1", "sha256"), ("sha256", "sha1")] {
        let sandbox = Sandbox::without_cuda_headers("pinned-protocols");
        // Protocol 0 gives only the tip of a branch by its id.
        let revs = repository(sandbox.set("GIT_DEFAULT_HASH", theirs), &[1001, 1002]);
        sandbox.run("git", &["-C", "../remote", "config", "uploadpack.allowFilter", "true"]).ok();
        sandbox.set("GIT_DEFAULT_HASH", ours).set("GIT_CONFIG_GLOBAL", sandbox.path("../config"));
        for (protocol, no_lazy_fetch, is_whole) in [(2, "0", false), (2, "1", true), (0, "0", true)]
        {
            sandbox.write("../config", format!("[protocol]\nversion = {protocol}\n"));
            sandbox.set("GIT_NO_LAZY_FETCH", no_lazy_fetch);
            for (rev, value) in revs.iter().zip(["1001", "1002"]) {
                let top = fetch(&sandbox, &metadata(rev, "include"));
                assert!(sandbox.text(top.join("include/lib/v.h")).contains(value));
                assert_eq!(top.join("docs").exists(), is_whole, "{protocol} {no_lazy_fetch}");
            }
        }
    }
}

#[test]
fn a_link_that_leaves_the_wanted_folders_brings_the_whole_commit() {
    let sandbox = Sandbox::without_cuda_headers("pinned-partly");
    sandbox.write("../remote/real/part/a.h", "").write("../remote/real/b.h", "");
    sandbox.link("../real", "../remote/outward/all");
    sandbox.link("real", "../remote/alias");
    sandbox.link("lib/v.h", "../remote/include/inward.h");
    let rev = &repository(&sandbox, &[1])[0];
    for (include, header, is_whole) in [
        (r#"["outward", "real/part"]"#, "outward/all/b.h", true),
        (r#"["alias/part"]"#, "alias/part/a.h", true),
        (r#"["include"]"#, "include/inward.h", false),
    ] {
        let top = fetch(&sandbox, &metadata(rev, "LIST").replace("\"LIST\"", include));
        assert!(top.join(header).is_file(), "{include}");
        assert_eq!(top.join("docs").exists(), is_whole, "{include}");
    }
}

#[test]
fn a_wrong_entry_is_named() {
    let sandbox = Sandbox::new("pinned-wrong");
    let rev = &repository(&sandbox, &[1])[0];
    sandbox.write("kernels/k.cu", K);
    for (metadata, code, says) in [
        (metadata("v4.2.0", "include"), 2, ["`v4.2.0`", "full commit id"]),
        (metadata(&rev[..12], "include"), 2, ["Cargo.toml:", "full commit id"]),
        (metadata(rev, "../include"), 2, ["../include", "not a folder of the repository"]),
        (metadata(rev, "inc"), 2, ["`headers.my-lib`", "has no folder `inc`"]),
        (
            metadata(rev, "include").replace("include =", "includes ="),
            2,
            ["`includes`", "`include`"],
        ),
        (metadata(&"1".repeat(40), "include"), 1, ["git cannot fetch", "1111"]),
        (
            metadata(rev, "include").replace("../remote", "--upload-pack=touch ../ran"),
            1,
            ["git cannot fetch", "--upload-pack"],
        ),
    ] {
        sandbox.package(&metadata, MAIN).cli(&[]).exits(code).says(&says);
    }
    assert!(!files(&sandbox.top).iter().any(|file| file.ends_with("ran")));
}

#[test]
fn a_server_that_wants_a_password_is_an_error_that_asks_nobody_and_shows_no_secret() {
    let sandbox = Sandbox::new("pinned-password");
    let rev = &repository(&sandbox, &[1])[0];
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let host = server.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let _ = std::io::Read::read(&mut client, &mut [0; 4096]);
            let _ = std::io::Write::write_all(&mut client, b"HTTP/1.1 401 No\r\nWWW-Authenticate: Basic\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
    });
    let prompt = sandbox.script("prompt", &format!("touch '{}'", sandbox.path("asked").display()));
    sandbox.set("GIT_ASKPASS", prompt).set("no_proxy", "127.0.0.1");
    for (before, after) in [("", ""), ("me:SECRET@", ""), ("SECRET@", ""), ("", "?sig=SECRET")] {
        let url = format!("http://{before}{host}/lib.git{after}");
        sandbox.package(&metadata(rev, "include").replace("../remote", &url), MAIN);
        let says = ["git cannot fetch", &format!("from http://{host}/lib.git\n")];
        sandbox.cli(&["fetch"]).exits(1).says(&says).never_says("SECRET");
    }
    sandbox.package(&format!("headers.lib = 'http://me:SECRET@{host}'"), MAIN);
    sandbox.cli(&["fetch"]).exits(2).says(&["a table with `git`"]).never_says("SECRET");
    assert!(!sandbox.path("asked").exists());
}
