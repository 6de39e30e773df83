//! Calls of our nvcc that run at once, and calls that are killed.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};

use super::sandbox;
use crate::interruptions::{SLOW, signal, wait_until};
use crate::support::*;

const TARGETS: [&str; 2] =
    ["-gencode=arch=compute_75,code=compute_75", "-gencode=arch=compute_80,code=compute_80"];

fn start(sandbox: &Sandbox, args: &[&str], jobserver: Option<&jobserver::Client>) -> Child {
    let mut command = sandbox.command(sandbox.top.join("ours/bin/nvcc"), args);
    command.arg("-fatbin").args(TARGETS).process_group(0).stderr(Stdio::null());
    if let Some(jobserver) = jobserver {
        jobserver.configure_make(&mut command);
    }
    command.spawn().unwrap()
}

/// The most preprocessors that ran at once, in three calls that we serve and one that we pass on.
fn most_at_once(sandbox: &Sandbox) -> usize {
    let wrapper =
        format!("echo + >>log; sleep 0.05; {} \"$@\"; echo - >>log", program("gcc").display());
    sandbox.script("bin/gcc", &wrapper);
    sandbox.write("log", "").write("k.cu", K).path_first("bin").set("GPU_BUILD_CACHE", "off");
    let calls = [&["-o", "a"][..], &["-o", "b"], &["-o", "c"], &["-o", "d", "--keep", "-t8"]];
    for mut call in calls.map(|args| start(sandbox, &[args, &["k.cu"]].concat(), None)) {
        assert!(call.wait().unwrap().success());
    }
    let mut now = 0;
    let counts = sandbox
        .text("log")
        .lines()
        .map(|line| {
            now = if line == "+" { now + 1 } else { now - 1 };
            now
        })
        .collect::<Vec<usize>>();
    counts.into_iter().max().unwrap()
}

#[test]
fn compilers_never_outnumber_the_limit_of_the_machine_or_of_the_build() {
    let sandbox = sandbox("nvcc-limit");
    assert_eq!(most_at_once(sandbox.set("GPU_BUILD_JOBS", "1")), 1);
    sandbox.set("GPU_BUILD_JOBS", "50").set("NUM_JOBS", "2").set("OUT_DIR", sandbox.path("a/out"));
    assert_eq!(most_at_once(&sandbox), 2);
    sandbox.set("GPU_BUILD_JOBS", "many").nvcc("-ptx k.cu").exits(2).says(&["GPU_BUILD_JOBS"]);
}

/// How many cicc processes run in the sandbox.
fn ciccs(sandbox: &Sandbox) -> usize {
    let is_ours = |entry: &fs::DirEntry| {
        fs::read_link(entry.path().join("cwd")).is_ok_and(|folder| folder == sandbox.dir)
            && fs::read_to_string(entry.path().join("comm")).is_ok_and(|name| name == "cicc\n")
    };
    fs::read_dir("/proc").unwrap().flatten().filter(is_ours).count()
}

#[test]
fn a_killed_call_leaves_no_compiler_and_gives_back_its_slots_and_tokens() {
    let sandbox = sandbox("nvcc-killed");
    let slow = SLOW.replace("sinf", "-").replace("cosf(x)", "x + N").replace("<16>", "<20>");
    sandbox.write("slow.cu", slow).write("k.cu", K);
    sandbox.set("GPU_BUILD_JOBS", "50").set("NUM_JOBS", "2").set("OUT_DIR", sandbox.path("a/out"));
    let jobserver = jobserver::Client::new(1).unwrap();
    for (args, compilers, whole_group, number) in [
        (&["slow.cu"][..], 2, false, libc::SIGKILL),
        (&["slow.cu"], 2, true, libc::SIGKILL),
        (&["slow.cu"], 2, false, libc::SIGTERM),
        (&["slow.cu", "--keep"], 1, false, libc::SIGKILL),
    ] {
        let mut call = start(&sandbox, args, Some(&jobserver));
        wait_until("cicc never started", || ciccs(&sandbox) == compilers);
        assert_eq!(jobserver.available().unwrap(), 2 - compilers);
        let id = call.id() as i32;
        signal(if whole_group { -id } else { id }, number);
        assert_eq!(call.wait().unwrap().signal(), Some(number));
        wait_until("a compiler lives on", || ciccs(&sandbox) == 0);
        wait_until("a token is lost", || jobserver.available().unwrap() == 1);
        if compilers == 2 {
            wait_until("temporary files stay", || files(&sandbox.top.join("tmp")).is_empty());
        }
    }
    assert!(!sandbox.path("slow.fatbin").exists());
    // This needs both slots.
    assert!(start(&sandbox, &["k.cu", "--keep", "-t2"], None).wait().unwrap().success());
}

#[test]
fn a_call_that_is_stopped_as_by_ctrl_z_holds_up_no_other() {
    let sandbox = sandbox("nvcc-stopped");
    let gcc = program("gcc");
    let wrapper =
        format!(": >began; until [ -e go ]; do sleep 0.01; done; exec {} \"$@\"", gcc.display());
    sandbox.script("bin/gcc", &wrapper);
    sandbox.write("k.cu", K).path_first("bin");
    sandbox.set("GPU_BUILD_JOBS", "50").set("NUM_JOBS", "1").set("OUT_DIR", sandbox.path("a/out"));
    let mut stopped = start(&sandbox, &["k.cu"], None);
    wait_until("it never got its slot", || sandbox.path("began").exists());
    let group = -(stopped.id() as i32);
    signal(group, libc::SIGSTOP);
    sandbox.write("go", "").nvcc("-ptx k.cu").ok();
    signal(group, libc::SIGCONT);
    assert!(stopped.wait().unwrap().success());
}
