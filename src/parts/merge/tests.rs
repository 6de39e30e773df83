use super::*;
use crate::sys::digest::Digest;

fn function(name: &str, body: &str) -> String {
    format!(".func {name}(\n)\n{{\n\t{body}\n}}\n")
}

fn kernel(name: &str, body: &str) -> String {
    format!(".visible .entry {name}(\n)\n{{\n\t{body}\n}}\n")
}

fn linked(
    parts: &[&[String]],
    kernels: &[&str],
    exports: &str,
    summaries: &[String],
) -> Result<String, Refusal> {
    let module = |part: &&[String]| format!(".version 9.0\n.address_size 64\n{}", part.concat());
    let kernels = kernels.iter().map(|name| name.to_string()).collect();
    let whole = Symbols { kernels, variables: vec![] };
    let linker = Linker::new(exports, summaries);
    merge(&Vec::from_iter(parts.iter().map(module)), &whole, &Attributes::Shown, linker)
}

fn merged(parts: &[&[String]], kernels: &[&str]) -> Result<String, Refusal> {
    linked(parts, kernels, "", &[])
}

#[test]
fn an_exported_function_comes_from_the_first_part_in_which_it_was_compared() {
    let part = |own: &str, linkage: &str, body: &str, uses: &str| {
        [format!("{linkage} {}", function("f", body)), kernel(own, uses)]
    };
    for (linkage, copies) in [(".visible", 1), (".weak", 0)] {
        let parts = [
            part("a", linkage, "blank;", "ret;"),
            part("b", linkage, "// demoted variable\n\t.shared .b8 s[4];\n\treal;", "ret;"),
            part("c", linkage, "real;", "call f;\n\tmov.u64 %rd1, f;"),
        ];
        let parts = parts.each_ref().map(|part| &part[..]);
        let with = |summaries: [&str; 3]| {
            linked(&parts, &["a", "b", "c"], "f is exported", &summaries.map(String::from))
        };
        let text = with(["a 1", "f 1", "f 1"]).unwrap();
        assert_eq!(text.matches(&format!("\n.shared .b8 s[4];\n{linkage} .func f(")).count(), 1);
        assert_eq!(text.matches("real;").count(), 1 + copies, "{text}");
        assert_eq!(text.matches("\n.func f$").count(), copies, "{text}");
        assert_eq!(text.matches("call f$").count(), copies, "{text}");
        assert!(text.contains("%rd1, f;") && !text.contains("blank"), "{text}");
        assert_eq!(with([""; 3]), Err(Refusal::WholeDisagrees("f".into())));
    }
}

#[test]
fn a_weak_functions_temporary_becomes_local_and_is_named_after_its_value() {
    let with = |name: &str, value: u8| {
        let variable = format!(".weak .global .b8 {name}[1] = {{{value}}};\n");
        let part = [variable, kernel("k", &format!("mov.u64 %rd1, {name};"))];
        linked(&[&part], &["k"], "users$1 hash", &[]).unwrap()
    };
    assert_eq!(with("f$1", 7), with("f$2", 7));
    assert_ne!(with("f$1", 7).replace("{7}", "{8}"), with("f$1", 8));
    assert!(!with("f$1", 7).contains(".weak") && with("users$1", 7).contains(".weak"));
}

#[test]
fn a_function_is_renamed_only_where_it_is_a_symbol() {
    let body = "add.f32 %f1, %f1, %f2;\n\tcall.uni (retval0), \n\tadd, \n\t(\n\t);\n\tcall f32;";
    let part = [function("add", "ret;"), function("f32", "ret;"), kernel("k", body)];
    let text = merged(&[&part, &[]], &["k"]).unwrap();
    let suffix = &Digest::of("k").short()[..10];
    assert!(text.contains("\tadd.f32 %f1"), "{text}");
    for name in ["add", "f32"] {
        assert_eq!(text.matches(&format!("{name}${suffix}")).count(), 2, "{text}");
    }
}

#[test]
fn parts_that_share_a_kernel_keep_their_own_functions() {
    let part = |own: &str, exponent: &str| {
        [function("pow", exponent), kernel("both", "call pow;"), kernel(own, "call pow;")]
    };
    let text = merged(&[&part("a", "two;"), &part("b", "three;")], &["both", "a", "b"]).unwrap();
    assert_eq!(text.matches(".entry both").count(), 1);
    let (first, second) = text.split_once("two;").unwrap().1.split_once(NEXT_PART).unwrap();
    let name = format!("pow${}", &Digest::of("b").short()[..10]);
    assert!(second.contains(&function(&name, "three;")), "{text}");
    assert!(second.contains(&format!("call {name};")) && !first.contains(&name), "{text}");
}

#[test]
fn a_duplicate_is_dropped_only_if_it_is_equal() {
    let part = |own: &str, body: &str| [function("f", body), kernel(own, "mov.u64 %rd1, f;")];
    let first = part("a", "bra $L__BB0_1; // one");
    let text = merged(&[&first, &part("b", "bra $L__BB4_1; // two")], &["a", "b"]).unwrap();
    assert_eq!(text.matches(".func f(").count(), 1);
    let refusal = merged(&[&first, &part("b", "trap;")], &["a", "b"]).unwrap_err();
    assert_eq!(refusal, Refusal::PartsDisagree("f".into()));
}

#[test]
fn dynamic_shared_arrays_must_have_one_alignment() {
    let part = |own: &str, alignment: u32| {
        [format!(".extern .shared .align {alignment} .b8 {own}_array[];\n"), kernel(own, "ret;")]
    };
    assert!(merged(&[&part("a", 4), &part("b", 16)], &["a", "b"]).is_ok());
    let refusal = merged(&[&part("a", 16), &part("b", 128)], &["a", "b"]).unwrap_err();
    assert_eq!(refusal, Refusal::DynamicSharedAlignments);
}

#[test]
fn only_ciccs_own_names_are_taken_for_strings() {
    let names = ["$str", "$str$2", "__unnamed_1", "$strange", "__unnamed_one"];
    let part = names.map(|name| format!(".global .align 1 .b8 {name}[1];\n"));
    let text = merged(&[&part, &[kernel("k", "ret;")]], &["k"]).unwrap();
    let is_kept = |name| text.contains(&format!(" {name}["));
    assert_eq!(names.map(is_kept), [false, false, false, true, true]);
}

#[test]
fn the_kernels_must_be_the_whole_files() {
    let refusal = merged(&[&[kernel("a", "ret;")]], &["a", "b"]).unwrap_err();
    assert_eq!(refusal, Refusal::WholeDisagrees("b".into()));
}
