//! Has `same_results.py` run pairs of products. One process serves all, since a GPU is slow to start.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use crate::support::program;

/// It is in the test's program, so that this runs on a machine without the checkout.
const SCRIPT: &str = include_str!("../../driver/same_results.py");

pub struct Results {
    has_gpu: bool,
    script: Mutex<Option<Child>>,
}

impl Results {
    /// With no GPU, only host code runs.
    pub fn new(has_gpu: bool) -> Self {
        Self { has_gpu, script: Mutex::default() }
    }

    /// Whether `STEM.whole` and `STEM.parts` give the same results.
    pub fn agree(&self, stem: &Path) -> bool {
        let mut running = self.script.lock().unwrap();
        let script = running.get_or_insert_with(|| self.start());
        let mut answer = String::new();
        _ = writeln!(script.stdin.as_ref().unwrap(), "{}", stem.display());
        _ = BufReader::new(script.stdout.as_mut().unwrap()).read_line(&mut answer);
        // A fault in a kernel ends the script, since its context is lost.
        if answer.is_empty() {
            _ = running.take().unwrap().wait();
        }
        answer == "agree\n"
    }

    fn start(&self) -> Child {
        let mut command = Command::new(program("python3"));
        command.args(["-c", SCRIPT]).args((!self.has_gpu).then_some("--host-only"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
    }
}
