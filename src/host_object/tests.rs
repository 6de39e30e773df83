//! Real objects: ELF from this machine's compiler, and COFF from `tests/data/unit/coff`.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::sys::process::ask;

const SOURCE: &str = r#"
    template <class T> struct Plan {
        __attribute__((noinline)) Plan() : value(VALUE) {}
        virtual int tile() { static int calls; static thread_local int own; return value + calls++ + own++; }
        int value;
    };
    template struct Plan<int>;
    extern "C" __attribute__((weak)) int hook() { return 0; }
    extern "C" int outside(), optional() __attribute__((weak));
    extern "C" int NAME() { return (new Plan<int>)->tile() + hook() + outside() + (optional != 0); }
"#;

fn run(folder: &Path, line: &str) -> std::result::Result<String, String> {
    ask(Command::new("sh").args(["-c", line]).current_dir(folder))
}

fn compile(folder: &Path, name: &str, value: u32, extra: &str) -> Vec<u8> {
    fs::write(folder.join("source.cpp"), format!("{extra}\n{SOURCE}")).unwrap();
    run(folder, &format!("g++ -c -fPIC -DNAME={name} -DVALUE={value} source.cpp")).unwrap();
    fs::read(folder.join("source.o")).unwrap()
}

fn owned_by(owner: &str, object: &[u8]) -> Vec<u8> {
    let mut suffixes = BTreeMap::new();
    for symbol in symbols(object).unwrap().iter().filter(|one| one.linkage == Linkage::Comdat) {
        suffixes.insert(split_owner(&symbol.name).0.to_owned(), format!("{OWNER_MARK}{owner}"));
    }
    with_suffixes(object, &suffixes).unwrap()
}

#[test]
fn each_symbol_has_its_linkage() {
    let folder = tempfile::tempdir().unwrap();
    let all = symbols(&compile(folder.path(), "one", 1, "")).unwrap();
    for (name, linkage, kind) in [
        ("one", Linkage::Strong, SymbolKind::Function),
        ("_ZN4PlanIiE4tileEv", Linkage::Comdat, SymbolKind::Function),
        ("_ZZN4PlanIiE4tileEvE5calls", Linkage::Comdat, SymbolKind::Other),
        ("_ZZN4PlanIiE4tileEvE3own", Linkage::Comdat, SymbolKind::ThreadLocal),
        ("hook", Linkage::Weak, SymbolKind::Function),
        ("outside", Linkage::Undefined, SymbolKind::Other),
        ("optional", Linkage::Optional, SymbolKind::Other),
    ] {
        assert!(all.contains(&Symbol { name: name.into(), linkage, kind }), "{name}: {all:?}");
    }
    assert_eq!(symbols(b"BC\xc0\xde").unwrap(), []);
}

#[test]
fn objects_of_two_owners_keep_their_own_templates() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    // Symbols of so many sections have their section's number in a table of its own.
    let sections = String::from_iter((0..66_000).map(|n| format!(".section .s{n};")));
    let one = owned_by("a", &compile(folder, "one", 100, ""));
    let two = owned_by("a", &compile(folder, "two", 200, &format!("asm(\"{sections}.text\");")));
    assert!(owned_by("a", &one) == one);
    fs::write(folder.join("one.o"), one).unwrap();
    fs::write(folder.join("two.o"), owned_by("b", &two)).unwrap();
    // The program replaces the weak function, and calls an instance by its plain name.
    let main = r#"#include <stdio.h>
        int one(), two(), _ZN4PlanIiE4tileEv(void *);
        int hook() { return 1000; }
        int outside() { return 0; }
        int main() { long plan[2] = {0, 7}; printf("%d ", one()); printf("%d ", two());
            printf("%d", _ZN4PlanIiE4tileEv(plan)); }"#;
    fs::write(folder.join("main.c"), main).unwrap();
    let printed = run(folder, "gcc main.c one.o two.o -lstdc++ -Wl,--gc-sections && ./a.out");
    assert_eq!(printed.unwrap(), "1100 1200 9");
}

#[test]
fn an_archive_is_the_one_that_ar_writes() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let object = compile(folder, "one", 1, "");
    let claims = defining(&["odd".into()], 7, &object).unwrap();
    let all = [("größe.o", object), ("a name that is long.o", claims), ("x.o", b"odd".into())];
    let all = all.map(|(name, content)| (name.to_owned(), content));
    for (name, content) in &all {
        fs::write(folder.join(name), content).unwrap();
    }
    run(folder, "ar crsD ar.a größe.o 'a name that is long.o' x.o").unwrap();
    let ours = archive::write(&all).unwrap();
    assert!(ours == fs::read(folder.join("ar.a")).unwrap());
    assert_eq!(archive::members(&ours).unwrap()[1], (all[1].0.clone(), &all[1].1[..]));
    assert_eq!(archive::index(&ours).unwrap().last().unwrap(), "odd");
}

#[test]
fn only_the_templates_of_a_coff_object_get_an_owner() {
    let object = include_bytes!("../../tests/data/unit/coff/plan.obj");
    let renamed = owned_by("b", &owned_by("a", object));
    let all = symbols(&renamed).unwrap();
    assert_eq!(
        Vec::from_iter(all.iter().map(|symbol| (&*symbol.name, symbol.linkage))),
        [
            ("?exported@@YAHXZ", Linkage::Weak),
            ("?tile@?$Plan@H@@SAHXZ.gpu_build_b", Linkage::Comdat),
            ("?calls@?1??tile@?$Plan@H@@SAHXZ@4HA.gpu_build_b", Linkage::Comdat),
            ("??_C@_04CIMGMMMG@text?$AA@", Linkage::Weak),
            ("one", Linkage::Strong),
            ("outside", Linkage::Undefined),
        ]
    );
    let claims = defining(&["one.claim".into()], 7, object).unwrap();
    let claim =
        Symbol { name: "one.claim".into(), linkage: Linkage::Strong, kind: SymbolKind::Other };
    assert_eq!(symbols(&claims).unwrap(), [claim]);
}
