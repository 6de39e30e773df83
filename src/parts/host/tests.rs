use super::super::bare::Bare;
use super::source::Source;
use super::unused::{Omit, Statics};

/// A preprocessed file: a library, the user's header, and the source.
fn file(header: &str, source: &str) -> String {
    let text = format!(
        "# 1 \"k.cu\"\n# 1 \"/l.h\" 1 3\ntemplate <class T> void sort(T t) {{ swap(t, t); }}\n\
         # 1 \"h.cuh\" 1\n{header}\n# 2 \"k.cu\" 2\n{source}\n"
    );
    text.replace("DEVICE", "__attribute__((device))").replace("GLOBAL", "__attribute__((global))")
}

fn text(header: &str, source: &str, statics: Statics) -> (String, Vec<i32>) {
    let file = file(header, source);
    let bare = Bare::new(&file);
    let whole = Source::new(&bare, statics).whole(Omit::Declarations);
    (whole.text, whole.table)
}

#[test]
fn a_declaration_that_nothing_names_leaves_no_trace() {
    let rest = "inline int wanted(int x) { stop(\"h.cuh\", 90); return x; }";
    let source = "int run() { return wanted(1); }\nGLOBAL void k() { on_device(); }";
    for added in [
        "static int helper() {\nstop(\"h.cuh\", 2);\nreturn wanted(2);\n}",
        "static DEVICE int on_device() {\n#pragma unroll\nfor (;;) {}\n}",
        "inline int a() { return 1; }\ninline int b() { return a(); }",
        "template <class T> GLOBAL void idle(T *p) { *p = 1; }",
        "void prototype(int x);",
        "struct S { int x; int f() { return x; } };\ntypedef S Alias;\nenum Colour { RED };",
        "constexpr int LIMIT = 3;\nstatic const float HALF = 0.5;",
    ] {
        let with = |added: &str| {
            text(
                &format!("void stop(const char *, int);\n{added}\n{rest}"),
                source,
                Statics::Dropped,
            )
        };
        assert_eq!(with(added), with(""), "{added}");
    }
}

#[test]
fn a_declaration_that_counts_without_a_caller_stays() {
    let kernel = "template <class T> GLOBAL void k() {}\n";
    for (header, source) in [
        ("int kept() { return 1; }", ""),
        ("extern inline int kept() { return 1; }", ""),
        ("static void kept() __attribute__((constructor));", ""),
        ("inline void swap(int, int kept) {}", ""),
        ("inline int *begin(int kept) { return 0; }", ""),
        ("struct S {}; inline S operator+(S kept, S) { return kept; }", ""),
        ("static Entry kept(\"name\");", ""),
        ("static Entry kept(3);", ""),
        ("struct S {} kept;", ""),
        ("static const int kept = count();", ""),
        ("template void f<kept>();", ""),
        ("static GLOBAL void kept() {}", ""),
        ("static DEVICE const int kept = 1;", ""),
        ("static void kept() {}", "void f() __attribute__((alias(\"kept\")));"),
        ("static void kept() {}\n#pragma weak f = kept", ""),
        ("inline void kept() {\n#pragma pack(1)\n}", ""),
        ("#pragma nv_exec_check_disable\ninline void kept() {}", ""),
        ("void kept(struct New *);", "New *p;"),
        ("struct kept { friend void f() {} };", ""),
        ("template <int> struct F { friend void f() {} }; inline void kept() { F<1> x; }", ""),
        (
            "template <int> void later(); inline void kept() { later<1>(); }",
            "template <int> void later() {}",
        ),
        ("inline void kept() { thrust::sort(); }", ""),
        (
            &format!(
                "{kernel}template <class T> void go() {{ k<T><<<1, 1>>>(); }}\ninline void kept() {{ go<int>(); }}"
            ),
            "",
        ),
        (&format!("{kernel}struct kept {{}};"), "GLOBAL void parent() { k<kept><<<1, 1>>>(); }"),
        ("template <class T> DEVICE int v; struct kept {};", "GLOBAL void k() { v<kept> = 1; }"),
        ("", "static void kept() {}"),
    ] {
        let (text, _) =
            text(&format!("inline void gone() {{}}\n{header}"), source, Statics::Dropped);
        let own = text.replace("alias(\"kept\")", "").replace("= kept", "");
        assert!(own.contains("kept") && !own.contains("gone"), "{header}: {text}");
    }
}

#[test]
fn what_the_host_compiler_would_report_or_emit_stays() {
    let header = "static void plain() {}\ninline void caller() { plain(); }
        constexpr int CONSTANT = 1;\ninline void idle() {}";
    for (flags, expected) in [
        ("-O3 -Wall -Wno-unused-function", [false, false, false]),
        ("-O3 -Wall", [true, false, false]),
        ("-O3 -O0", [true, true, false]),
        ("-c", [true, true, false]),
    ] {
        let statics = Statics::with_flags(&Vec::from_iter(flags.split(' ').map(String::from)));
        let (text, _) = text(header, "", statics);
        assert_eq!(
            ["caller", "CONSTANT", "idle"].map(|name| text.contains(name)),
            expected,
            "{flags}"
        );
    }
}

#[test]
fn files_share_the_text_of_their_common_headers() {
    let headers = |header: &str, source: &str| {
        let file =
            file(&format!("namespace n {{\n{header}inline int f() {{ return 1; }}\n}}"), source);
        Source::new(&Bare::new(&file), Statics::Dropped).headers(Omit::DeviceFunctions)
    };
    let first = headers("", "int a() { return n::f(); }");
    assert!(first.ends_with("inline int f() { return 1; }\n}\n"), "{first}");
    let device = "inline DEVICE int g() { return 2; }\n";
    assert_eq!(headers(device, "# 1 \"own.cuh\" 1\nvoid own();\n# 3 \"k.cu\" 2\nint b;"), first);
}

#[test]
fn only_a_line_that_need_not_be_a_constant_goes_into_the_table() {
    let header = "void stop(const char *, int, int = 0); constexpr int at(const char *, int);";
    for (body, expected) in [
        ("stop(\"k.cu\", 40, 5);", &[40][..]),
        ("for (auto x : all) if constexpr (N) stop(\"k.cu\", 2);", &[2]),
        ("if (x) ::stop(\"text\", 2); else printf(\"%d %d\", 3, 2);", &[2, 2]),
        ("std::cerr << \"line \" << f(1, 2) << 2 << std::endl;", &[2]),
        ("stop(\"k.cu\", 0); stop(\"k.cu\", 02); stop(\"k.cu\", 2u); stop(\"k.cu\", 2 + 1);", &[]),
        ("stop(\"text\", f<1, 2, 3>()); stop(name, 2);", &[]),
        ("const int n = at(\"k.cu\", 2); unknown(\"k.cu\", 2);", &[]),
        ("x.stop(\"k.cu\", 2); static Place stop(\"k.cu\", 2);", &[]),
        ("auto stop = [](auto, int) {}; stop(\"k.cu\", 2);", &[]),
    ] {
        assert_eq!(
            text(header, &format!("void run() {{ {body} }}"), Statics::Dropped).1,
            expected,
            "{body}"
        );
    }
}
