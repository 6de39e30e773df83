use super::super::bodies;
use super::*;
use crate::cpp::tokens;
use crate::testing::check_cases;

/// The part for the function `wanted`, in which `{ BLANK }` is a body that it lacks.
fn part(text: &str, guess: Guess) -> String {
    let text = text.replace("{ BLANK }", &bodies::blank());
    let positions = vec![text.find("wanted").unwrap()];
    let roots = Roots { positions, added: "", has_all_variables: false, blanked: &[], lines: &[7] };
    Pruner::new(&text, &tokens::all(&text), guess).text(&roots)
}

#[test]
fn a_part_keeps_what_its_kernel_names() {
    check_cases("parts", |text| {
        let [narrow, wide] = [Guess::Narrow, Guess::Wide].map(|guess| part(text, guess));
        let all = format!("// Narrow\n{narrow}\n// Wide\n{wide}");
        all.lines().filter(|line| !line.is_empty()).map(|line| format!("{line}\n")).collect()
    });
}

const SOURCE: &str = "# 1 \"part\"
/*outer*/
namespace n { /*inner*/ int helper(int x) { return x; } }
struct Pair { int first; /*member*/ int sum() const { return first; } };
template <class T> struct Traits { static const int size = 1; };
template <class T> T twice(T x) { return x + x; }
/*outer*/
template <int N> void wanted(Pair *pair, float mean) {
    int total = n::helper(pair->sum()) + twice(Traits<int>::size);
    for (int i = 0; i < N; i++) fail(\"k.cu\", 7, total, mean);
    if constexpr (N < 0) fail(\"k.cu\", 9);
}
/*outer*/
";

#[test]
fn a_declaration_that_a_part_does_not_use_leaves_no_trace() {
    let outer = [
        "int unused() { BLANK }",
        "void mean(float *p) { BLANK }",
        "const int i = 1, N = 2; struct total {}; typedef int first; enum { pair };",
        "int (*pointer)(int); struct { int x; } a, b; static_assert(true);",
        "double twice(double x) { BLANK } template <> char twice<char>(char x) { BLANK }",
        "Pair operator+(Pair a, Pair b) { BLANK }",
        "struct Other {}; template <> struct Traits<Other> {};",
        "namespace other { struct Pair {}; } namespace o = other;",
        "namespace n { using ::Pair; int unused(); }",
        "namespace empty { inline namespace v1 {} } using namespace empty; extern \"C\" {}",
        "__attribute__((device)) int table[2] = { 1, 2 };",
        "\n# 1 \"/usr/include/new.h\" 1 3\n#pragma GCC visibility push(default)\n\
         namespace lib { int twice(int); }\n#pragma GCC visibility pop\n# 1 \"part\"\n",
    ];
    let inner = ["int helper(float x) { BLANK }", "struct Unused {};"];
    let member = ["int mean() { BLANK }", "static const int most = 3; using Self = Pair;"];
    let before = part(SOURCE, Guess::Narrow);
    for (place, additions) in [("outer", &outer[..]), ("inner", &inner), ("member", &member)] {
        let place = format!("/*{place}*/");
        for (addition, (at, _)) in
            additions.iter().flat_map(|one| SOURCE.match_indices(&place).map(move |at| (one, at)))
        {
            let edited = [&SOURCE[..at], addition, &SOURCE[at..]].concat();
            assert_eq!(part(&edited, Guess::Narrow), before, "{addition}");
        }
    }
}

#[test]
fn only_an_edit_that_may_change_a_parts_code_changes_its_text() {
    for (old, new, expected) in [
        ("total", "sum", false),
        ("mean", "average", false),
        ("i < N; i++)", "i<N;\n\ni++ )", false),
        ("\", 9", "\", 10", false),
        ("\", 7", "\", 8", true),
        ("total, mean", "mean, total", true),
        ("i++", "i+ +", true),
        ("int first;", "int first, second;", true),
        ("int first;", "int first; virtual void f() { BLANK }", true),
        ("int first;", "int first; Pair() { BLANK }", true),
        ("int first;", "int first; union { int a; };", true),
        ("int first;", "int first; struct In { int a; } in;", true),
        ("struct Pair", "\n#pragma pack(1)\nstruct Pair", true),
    ] {
        let changes = part(&SOURCE.replace(old, new), Guess::Narrow) != part(SOURCE, Guess::Narrow);
        assert_eq!(changes, expected, "{new}");
    }
}
