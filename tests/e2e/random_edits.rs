//! After any edit, a warm build equals a clean one.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;

use crate::support::*;

const METADATA: &str = "archs = \"80\"\noutput = \"ptx\"\ncheck-ptx = false\n\
    [kernels.all]\nsources = \"kernels\"\ninclude = [\"a\", \"b\"]\ndefines = \"TILE=${TILE:-1}\"\n\
    flags = [\"-isystem=c\", \"-isystem=last\", \"--options-file=outer.txt\"]";
const FOLDERS: [&str; 4] = ["kernels", "a", "b", "c"];
const PROBES: [&str; 5] = [
    "#if __has_include(\"opt.h\")",
    "#if __has_include \\\n (<opt.h>)",
    "#define NAME \"opt.h\"\n#if __has_include(NAME)",
    "#define HAVE(x) __has_include(x)\n#if HAVE(<opt.h>)",
    "#if __has_include(\"sub/v.h\") && __has_include(<opt.h>)",
];

/// A package whose PTX shows which headers were found, and every macro's value.
pub struct Subject {
    pub sandbox: Sandbox,
    variables: BTreeMap<&'static str, String>,
}

impl Subject {
    pub fn new(name: &str, more: &str) -> Self {
        let sandbox = Sandbox::without_cuda_headers(name);
        sandbox.package(&format!("{more}\n{METADATA}"), "fn main() {}");
        sandbox.write("last/v.h", "#define V 0").write("last/sub/v.h", "#define SUB 0");
        FOLDERS.iter().for_each(|folder| _ = sandbox.write(format!("{folder}/README"), ""));
        sandbox.write("outer.txt", "-DOUTER=0").write("inner.txt", "-DINNER=0");
        sandbox.write("appended.txt", "-DAPPENDED=0").write("../path/v.h", "#define V 10");
        let subject = Self { sandbox, variables: BTreeMap::new() };
        subject.write_source(PROBES[0]);
        subject
    }

    fn write_source(&self, probe: &str) {
        let text = format!(
            "#include \"v.h\"\n#include <sub/v.h>\n{probe}\n#define FOUND 1\n#endif\n\
            #define TEXT(...) #__VA_ARGS__\n#define VALUE(x) TEXT(x)\n\
            __device__ char seen[] = VALUE((V|SUB|FOUND|TILE|OUTER|INNER|APPENDED));\n{K}"
        );
        self.sandbox.write("kernels/k.cu", text);
    }

    /// Makes one random edit, and describes it.
    pub fn edit(&mut self, random: &mut Rng) -> String {
        let (sandbox, digit) = (&self.sandbox, random.u8(1..4));
        let folder = FOLDERS[random.usize(..FOLDERS.len())];
        let header = |name: &str, text: String| (format!("{folder}/{name}"), Some(text));
        let (file, text) = match random.u8(..12) {
            0 | 1 => header("v.h", format!("#pragma once\n#define V {digit}")),
            2 => header("sub/v.h", format!("#define SUB {digit}")),
            3 => header("opt.h", String::new()),
            4..7 => (format!("{folder}/{}", ["v.h", "sub/v.h", "opt.h"][digit as usize - 1]), None),
            7 => {
                let nested = if random.bool() { " --options-file inner.txt" } else { "" };
                ("outer.txt".into(), Some(format!("-DOUTER={digit}{nested}")))
            }
            8 if random.bool() => ("inner.txt".into(), Some(format!("-DINNER={digit}"))),
            8 => ("appended.txt".into(), Some(format!("-DAPPENDED={digit}"))),
            9 => {
                let probe = PROBES[random.usize(..PROBES.len())];
                self.write_source(probe);
                return format!("the probe {probe:?}");
            }
            _ => return self.edit_variable(random, digit),
        };
        match &text {
            Some(text) => _ = sandbox.write(&file, text),
            None => _ = fs::remove_file(sandbox.path(&file)),
        }
        format!("{file} = {text:?}")
    }

    fn edit_variable(&mut self, random: &mut Rng, digit: u8) -> String {
        let options = self.sandbox.path("appended.txt");
        let (name, value) = match random.u8(..4) {
            0 => ("TILE", digit.to_string()),
            1 => ("NVCC_APPEND_FLAGS", format!("--options-file {}", options.display())),
            2 => ("NVCC_PREPEND_FLAGS", format!("-DINNER={digit}")),
            _ => ("CPATH", self.sandbox.top.join("path").display().to_string()),
        };
        match self.variables.remove(name) {
            Some(_) => self.sandbox.unset(name),
            None => self.sandbox.set(name, self.variables.entry(name).or_insert(value)),
        };
        format!("{name} = {:?}", self.variables.get(name))
    }

    fn flags(&self) -> Vec<String> {
        let tile = self.variables.get("TILE").map_or("1", String::as_str);
        let flags = format!("-Ia -Ib -DTILE={tile} -isystem=c -isystem=last -optf=outer.txt");
        flags.split(' ').map(String::from).collect()
    }

    /// The PTX of nvcc, called by hand.
    pub fn clean(&self) -> String {
        let mut nvcc = self.sandbox.command(toolkit("13.0").nvcc, &["-ptx", "-arch=compute_80"]);
        nvcc.args(self.flags()).args(["kernels/k.cu", "-o", "../clean.ptx"]);
        Ran::of(nvcc).ok();
        self.sandbox.text("../clean.ptx")
    }
}

#[test]
fn a_warm_build_equals_a_clean_one_after_random_edits() {
    let (mut random, cases, seed) = property_test(5);
    let mut subject = Subject::new(&format!("random-edits-{seed}"), "");
    let built = subject.sandbox.build().ok().json();
    let artifact = built["builds"][0]["artifacts"][0]["path"].as_str().unwrap();
    for case in 0..cases {
        let place = format!("seed {seed}, case {case}: {}", subject.edit(&mut random));
        let (sandbox, clean, flags) = (&subject.sandbox, subject.clean(), subject.flags());
        sandbox.cargo(&["build", "-q"]).ok();
        assert!(sandbox.text(artifact) == clean, "through Cargo, {place}");

        let mut args = vec!["compile", "kernels/k.cu", "--arch=80", "--output=ptx"];
        args.extend(["--out-dir=../out", "--"].into_iter().chain(flags.iter().map(|f| &**f)));
        sandbox.cli(&args).ok();
        assert!(sandbox.text("../out/k.ptx") == clean, "{place}");
    }
}
