//! A cubin that was joined from pieces is what ptxas makes of the whole module, but for its numbering.

use std::collections::{BTreeMap, BTreeSet};

use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, SectionIndex};

use crate::support::segments::segments;
use crate::support::*;

/// These share variables, and the second has another class of instructions than the rest. The
/// third has a part to itself, which for 100 allows more fast paths than the others.
const MORE: &str = "__device__ int sum; __device__ float table[4] = {1, 2, 3, 4};
    __constant__ int steps[4] = {1, 2, 3, 4};
    __global__ void look_up(int *p) { sum += steps[*p] + table[*p]; }
    __global__ void bytes(unsigned *p) { sum++; *p = __vsub4(__vcmpne4(p[1], p[2]), p[3]) + __vsubss4(p[4], p[5]); }
    __global__ void long_one(int *p) { _Pragma(\"unroll\") for (int i = 0; i < 14000; i++) *p = *p | i; }";

fn number(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

struct Cubin<'a>(ElfFile64<'a, LE>);

impl Cubin<'_> {
    fn section(&self, index: usize) -> &str {
        self.0.section_by_index(SectionIndex(index)).map_or("", |section| section.name().unwrap())
    }

    fn data(&self, name: &str) -> &[u8] {
        self.0.section_by_name(name).unwrap().data().unwrap()
    }

    fn string(&self, at: usize) -> &str {
        str::from_utf8(self.data(".strtab")[at..].split(|&byte| byte == 0).next().unwrap()).unwrap()
    }

    /// A symbol of the table that goes with the section `beside`, with names for its numbers.
    fn symbol(&self, beside: &str, index: usize) -> String {
        let table = self.data(if beside.contains("merc.") { ".nv.merc.symtab" } else { ".symtab" });
        let entry = &table[index * 24..][..24];
        let name = self.string(number(&entry[..4]));
        // ptxas numbers its own subroutines.
        let name =
            name.strip_prefix("$__internal_").map_or(name, |rest| &rest[rest.find('_').unwrap()..]);
        // And in relocatable code, a kernel's shared variables.
        let name =
            if name.starts_with("$__") { name.trim_end_matches(char::is_numeric) } else { name };
        format!(
            "{name} {} {:?} {:?}",
            self.section(number(&entry[6..8])),
            &entry[4..6],
            &entry[8..]
        )
    }

    fn attributes(&self, section: &str, mut rest: &[u8]) -> Vec<String> {
        let mut all = Vec::new();
        while !rest.is_empty() {
            let size = if rest[0] == 4 { number(&rest[2..4]) } else { 0 };
            let (attribute, after) = rest.split_at(4 + size);
            rest = after;
            // This lists symbols that the function's module lacked, and ptxas adds strays to it.
            if attribute[1] == 0x0f {
                let mut symbols =
                    attribute[4..].chunks(4).map(|at| self.symbol(section, number(at)));
                assert!(
                    symbols.all(|symbol| symbol.starts_with(['_', 'v', 'm', 'f'])),
                    "{section}"
                );
                continue;
            }
            all.push(if [0x0a, 0x11, 0x12, 0x23, 0x2f].contains(&attribute[1]) {
                let symbol = self.symbol(section, number(&attribute[4..8]));
                format!("{} {symbol} {:?}", attribute[1], &attribute[8..])
            } else {
                format!("{attribute:?}")
            });
        }
        all
    }

    /// The entries of the call graph or of the prototypes, each with the marker of its list.
    fn calls(&self, section: &str, data: &[u8]) -> Vec<String> {
        let mut all = BTreeSet::new();
        let mut list = -2;
        for entry in data.chunks(8) {
            let (first, second) = (number(&entry[..4]), number(&entry[4..]));
            let second = match list {
                _ if first == 0 => {
                    list = second as i32;
                    String::new()
                }
                -2 | -3 => self.string(second).to_owned(),
                _ => self.symbol(section, second),
            };
            all.insert(format!("{list} {} {second}", self.symbol(section, first)));
        }
        all.into_iter().collect()
    }

    /// A section's entries in any order, with names for their numbers.
    fn entries(&self, name: &str, data: &[u8]) -> Vec<String> {
        let relocation = |entry: &[u8]| {
            let symbol = self.symbol(name, number(&entry[12..16]));
            format!("{:?} {symbol} {:?}", &entry[..12], &entry[16..])
        };
        match name.trim_start_matches(".nv.merc") {
            // The last has ptxas's command line.
            ".strtab" | ".shstrtab" | ".note.nv.tkinfo" => Vec::new(),
            ".symtab" => (0..data.len() / 24).map(|index| self.symbol(name, index)).collect(),
            ".nv.callgraph" | ".nv.prototype" => self.calls(name, data),
            kind if kind.ends_with(".debug_frame") => vec![data.len().to_string()],
            kind if kind.starts_with(".rel.") => data.chunks(16).map(relocation).collect(),
            kind if kind.starts_with(".rela.") => data.chunks(24).map(relocation).collect(),
            kind if kind.starts_with(".nv.info") => self.attributes(name, data),
            kind if kind.starts_with(".nv.capmerc.") => {
                vec![format!("{} {:?}", self.section(number(&data[..4])), &data[4..])]
            }
            _ => vec![format!("{data:?}")],
        }
    }

    fn contents(&self) -> BTreeMap<&str, Vec<String>> {
        let mut all = BTreeMap::new();
        for section in self.0.sections() {
            let (name, header) = (section.name().unwrap(), section.elf_section_header());
            // In relocatable code, these have a size and no bytes.
            let is_memory = [0x7000_0007, 0x7000_000a].contains(&header.sh_type(LE).0);
            let mut entries = match is_memory {
                true => vec![section.size().to_string()],
                false => self.entries(name, section.data().unwrap()),
            };
            entries.sort();
            let info = header.sh_info(LE) as usize;
            entries.push(match name {
                _ if name.ends_with(".symtab") => String::new(),
                _ if name.starts_with(".text.") || name.starts_with(".nv.capmerc.") => {
                    format!("{} {}", info >> 24, self.symbol(name, info & 0xff_ffff))
                }
                _ => self.section(info).to_owned(),
            });
            let link = self.section(header.sh_link(LE) as usize);
            entries.push(format!("{link} {:?} {}", section.flags(), section.align()));
            all.insert(name, entries);
        }
        all.insert("segments", segments(self.0.data()));
        all
    }
}

/// Each kernel has a part to itself, and each part has a kind of section that the other lacks.
const UNLIKE: &str = r#"#define HEAVY _Pragma("unroll 1000000") for (int i = 0; i < 1000000; ++i) {}
    __global__ void __launch_bounds__(128, 2) bounded(int *p) {
        HEAVY __shared__ int s[128]; s[threadIdx.x] = *p; __syncthreads(); *p = s[p[2]];
    }
    #define CASES(n) case n: p[n + 1] = p[7] * (n + 3); break; case n + 1: p[20 + n] ^= p[n] / 3; break;
    __global__ void jump(int *p) { HEAVY switch (*p) { CASES(0) CASES(2) CASES(4) CASES(6) } }"#;

/// The first part has two kernels, and ptxas puts other sections between their shared memory.
const INTERLEAVED: &str = r#"__device__ int total; extern __shared__ int dynamic[];
    __global__ void first(int *p) { *p = dynamic[total]; }
    __global__ void second(int *p) { total = dynamic[*p]; }
    __global__ void heavy(int *p) { _Pragma("unroll 1000000") for (int i = 0; i < 1000000; ++i) {} }"#;

/// Two parts call the driver's functions. The last part calls none, so that the whole module has
/// them in the same slots.
const CALLS_THE_DRIVER: &str = r#"#include <cassert>
    #include <cstdio>
    #define HEAVY _Pragma("unroll 1000000") for (int i = 0; i < 1000000; ++i) {}
    __device__ int total, steps[2] = {1, 2};
    __device__ void report(int *p) {
        printf("%d", total); int *own = (int *)malloc(*p); own[p[1]] = 1; total = own[p[2]]; free(own); assert(*p);
    }
    __device__ __noinline__ int apart(int *p) { report(p); return p[3]; }
    __global__ void direct(int *p) { HEAVY report(p); }
    __global__ void through_a_call(int *p) { HEAVY *p = apart(p); }
    __global__ void silent(int *p) { HEAVY total = steps[*p]; }"#;

/// Returns the names of the sections. With `rdc`, `other.cu` has what `k.cu` needs.
fn compare_with_ptxas(sandbox: &Sandbox, release: &str, arch: &str) -> Vec<String> {
    let has_rdc = sandbox.path("other.cu").exists();
    let more: &[&str] = if has_rdc { &["other.cu", "--rdc", "--output=static-lib"] } else { &[] };
    let built =
        sandbox.cuda(release).compile(arch, &[&["k.cu", "--incremental"], more].concat()).ok();
    let mut steps = built.json()["builds"][0]["steps"].as_array().unwrap().clone();
    steps.retain(|step| step["tool"] == "ptxas" && step["source"] == "k.cu");
    assert!(steps.iter().all(|step| !step["part"].is_null()), "{release}, {arch}");

    let folder = format!("{release}-{arch}");
    let product = if has_rdc { "out/libkernels.a" } else { "out/k.fatbin" };
    sandbox.cli(&["inspect", product, "--extract", &folder]).ok();
    let image = |kind: &str| {
        let mut all = files(&sandbox.path(&folder)).into_iter();
        all.find(|file| file.extension().unwrap() == kind).unwrap().display().to_string()
    };
    let (target, ptx) = (format!("-arch=sm_{arch}"), image("ptx"));
    let mut args = vec![&*target, &ptx, "-o", "whole.cubin"];
    args.extend(has_rdc.then_some("--compile-only"));
    sandbox.run(toolkit(release).tool("ptxas").unwrap(), &args).ok();

    let bytes = [sandbox.read("whole.cubin"), sandbox.read(image("cubin"))];
    let cubins = bytes.each_ref().map(|bytes| Cubin(ElfFile64::parse(&bytes[..]).unwrap()));
    let [whole, joined] = cubins.each_ref().map(Cubin::contents);
    assert_eq!(Vec::from_iter(joined.keys()), Vec::from_iter(whole.keys()), "{release}, {arch}");
    for (name, entries) in &whole {
        // That ptxas chooses other registers around a call to another module, and another kind of
        // relocation for each module's first frame.
        let may_differ = has_rdc
            && release == "12.2"
            && [".text._Z6second", "debug_frame"].iter().any(|part| name.contains(part));
        if !may_differ {
            assert_eq!(&joined[name], entries, "{release}, {arch}: {name}");
        }
    }
    whole.into_keys().map(String::from).collect()
}

#[test]
fn a_joined_cubin_has_every_section_of_the_whole_modules() {
    let sandbox = Sandbox::new("parts-joined");
    sandbox.write("k.cu", format!("{}{MORE}", include_str!("../data/parts.cu")));
    for (release, arch) in [
        ("12.2", "75"),
        ("12.9", "100"),
        ("13.0", "90"),
        ("13.0", "100"),
        ("13.0", "120"),
        ("13.5", "100"),
        ("13.5", "120"),
    ] {
        assert!(compare_with_ptxas(&sandbox, release, arch).len() > 100);
    }
}

#[test]
fn parts_with_different_sections_are_joined_into_ptxass_segments() {
    let sandbox = Sandbox::new("parts-segments");
    sandbox.write("k.cu", UNLIKE);
    for (release, arch) in [("13.0", "80"), ("13.5", "89"), ("12.2", "90"), ("13.0", "90")] {
        let sections = compare_with_ptxas(&sandbox, release, arch);
        assert!(sections.contains(&".nv.constant2._Z4jumpPi".into()), "{sections:?}");
    }
    sandbox.write("k.cu", INTERLEAVED);
    for (release, arch) in [("12.9", "90"), ("13.0", "120")] {
        compare_with_ptxas(&sandbox, release, arch);
    }
}

#[test]
fn parts_that_call_the_drivers_functions_are_joined() {
    let sandbox = Sandbox::new("parts-driver-calls");
    sandbox.write("k.cu", CALLS_THE_DRIVER);
    for (release, arch) in
        [("12.2", "75"), ("12.9", "90"), ("13.0", "80"), ("13.0", "90"), ("13.5", "120")]
    {
        compare_with_ptxas(&sandbox, release, arch);
    }
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn joined_parts_print_allocate_and_assert() {
    let sandbox = Sandbox::new("parts-driver-calls-gpu");
    let run = r#"int run() {
        int *p; cudaMallocManaged(&p, 16); p[0] = p[1] = p[2] = 1; p[3] = 0;
        silent<<<1, 1>>>(p); cudaDeviceSynchronize(); p[0] = 64;
        direct<<<1, 1>>>(p); through_a_call<<<1, 1>>>(p);
        if (cudaDeviceSynchronize() || *p != 0) return 1;
        p[1] = p[2] = 0; asserts<<<1, 1>>>(p);
        return cudaDeviceSynchronize() != cudaErrorAssert;
    }"#;
    let asserts = "__global__ void asserts(int *p) { HEAVY assert(*p == 7); }";
    sandbox.write("k.cu", format!("{CALLS_THE_DRIVER}\n{asserts}\n{run}"));
    let built = sandbox.compile("90", &["k.cu", "--incremental", "--output=static-lib"]).ok();
    let steps = built.json()["builds"][0]["steps"].as_array().unwrap().clone();
    assert!(steps.iter().all(|step| step["tool"] != "ptxas" || !step["part"].is_null()));

    let folder = format!("-L{}", toolkit("13.0").lib_dir().display());
    let args = ["main.cpp", "out/libkernels.a", &folder, "-lcudart_static", "-o", "main"];
    sandbox.write("main.cpp", "int run(); int main() { return run(); }");
    sandbox.run(program("g++"), &args).ok();
    sandbox.run(sandbox.path("main"), &[]).ok().says(&["21", "Assertion `*p == 7` failed"]);
}

#[test]
fn a_joined_relocatable_cubin_has_every_section_of_the_whole_modules_and_links() {
    let sandbox = Sandbox::new("parts-relocatable");
    let other = "__device__ int theirs, only_for_others(int); __constant__ int their_steps[4];
        __device__ int far(int x) { return only_for_others(x); } __global__ void their_kernel(int *) {}";
    sandbox.write("k.cu", include_str!("../data/relocatable.cu")).write("other.cu", other);
    for (release, arch) in [("12.2", "75"), ("12.9", "100"), ("13.0", "90"), ("13.5", "120")] {
        let sections = compare_with_ptxas(&sandbox, release, arch);
        assert!(sections.contains(&".text._Z15only_for_othersi".into()), "{sections:?}");
    }
}
