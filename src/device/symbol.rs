//! The one reader of mangled names, which follow the Itanium C++ ABI.
//!
//! It reads only as much as we need. The command uses a full demangler for what it displays.

/// What every mangled name starts with.
const PREFIX: &str = "_Z";
/// What the name of an anonymous namespace starts with. A hash of its file follows.
const ANONYMOUS: &str = "_GLOBAL__N_";
/// The same for the namespace in which nvcc puts what is `static`.
const INTERNAL: &str = "_INTERNAL_";
/// What starts a `static` symbol with separate compilation.
const STATIC: &str = "__nv_static_";

/// Whether it is a C++ name, and not an `extern "C"` one.
pub fn is_mangled(symbol: &str) -> bool {
    symbol.starts_with(PREFIX)
}

/// Whether it is declared inside a function.
pub fn is_local(symbol: &str) -> bool {
    symbol.starts_with("_ZZ")
}

/// Whether any part of it is in an anonymous namespace.
pub fn is_anonymous(symbol: &str) -> bool {
    symbol.contains(ANONYMOUS)
}

/// An identifier is mangled as its length and then its text: `5saxpy`.
struct Identifier<'a> {
    digits: &'a str,
    /// Empty if the digits cannot be a length.
    text: &'a str,
}

impl<'a> Identifier<'a> {
    fn at_start_of(mangled: &'a str) -> Self {
        let count = mangled.bytes().take_while(u8::is_ascii_digit).count();
        let (digits, rest) = mangled.split_at(count);
        let text = digits.parse().ok().and_then(|length: usize| rest.get(..length));
        Self { digits, text: text.unwrap_or_default() }
    }

    fn mangled_length(&self) -> usize {
        self.digits.len() + self.text.len()
    }
}

/// `symbol` with no hash of its file, and without the list of targets that CUB and Thrust put in
/// their namespaces. So two builds of the same code agree on it. A mangled name stays one.
pub fn stable(symbol: &str) -> String {
    if let Some(inner) = without_static_prefix(symbol) {
        return stable(inner);
    }
    if !is_mangled(symbol) {
        return symbol.to_owned();
    }
    let mut result = String::new();
    let mut rest = symbol;
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        result += &rest[..start];
        rest = &rest[start..];
        let identifier = Identifier::at_start_of(rest);
        if let Some(namespace) = stable_namespace(identifier.text) {
            result += &format!("{}{namespace}", namespace.len());
            rest = &rest[identifier.mangled_length()..];
        } else {
            // The number may be a value and no length, so the search goes on right after it.
            result += identifier.digits;
            rest = &rest[identifier.digits.len()..];
        }
    }
    result + rest
}

/// With separate compilation, a `static` symbol is `__nv_static_LENGTH_HASH_SYMBOL`.
fn without_static_prefix(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix(STATIC)?.split_once('_')?;
    let length: usize = length.parse().ok()?;
    rest.get(length.checked_add(1)?..)
}

/// The file that an internal symbol is from, if it says. That follows a hash, with its length first.
#[cfg(feature = "cli")]
pub fn source_file(symbol: &str) -> Option<&str> {
    let from_hash = match symbol.strip_prefix(STATIC) {
        Some(rest) => rest.split_once("__")?.1,
        None => symbol.split_once(ANONYMOUS)?.1.strip_prefix('_')?,
    };
    let (length, rest) = from_hash.split_once('_')?.1.split_once('_')?;
    rest.get(..length.parse().ok()?)
}

/// What stands for a namespace whose name differs between builds.
fn stable_namespace(name: &str) -> Option<&str> {
    if name.starts_with(ANONYMOUS) {
        return Some("_GLOBAL__N_1");
    }
    if name.starts_with(INTERNAL) {
        return Some(INTERNAL);
    }
    let (library, _targets) = name.split_once("_SM_")?;
    let is_known = ["CUB_", "THRUST_", "_V_"].iter().any(|start| library.starts_with(start));
    is_known.then_some(library)
}

/// An instance of a global template, whose first arguments are numbers.
#[derive(Debug, PartialEq)]
pub struct Instance<'a> {
    pub template: &'a str,
    /// Its leading arguments, as long as they are `int` or `unsigned long long` and not negative.
    pub numbers: Vec<u64>,
    /// All that follows them, still mangled.
    pub rest: &'a str,
}

pub fn instance(symbol: &str) -> Option<Instance<'_>> {
    let mangled = symbol.strip_prefix(PREFIX)?;
    let template = Identifier::at_start_of(mangled);
    let arguments = mangled[template.mangled_length()..].strip_prefix('I')?;
    // `J` opens a parameter pack.
    let mut rest = arguments.strip_prefix('J').unwrap_or(arguments);
    let mut numbers = Vec::new();
    while let Some((number, after)) = number_argument(rest) {
        numbers.push(number);
        rest = after;
    }
    Some(Instance { template: template.text, numbers, rest })
}

/// The 7 of `Li7E` or `Ly7E`, and what follows.
fn number_argument(mangled: &str) -> Option<(u64, &str)> {
    let (digits, rest) = mangled.strip_prefix('L')?.strip_prefix(['i', 'y'])?.split_once('E')?;
    Some((digits.parse().ok()?, rest))
}

/// What lowered code calls a type that is mangled so inside a symbol. A global type goes by its
/// plain name.
pub fn of_type(mangled: &str) -> String {
    if mangled.starts_with('N') {
        return format!("{PREFIX}{mangled}");
    }
    mangled[Identifier::at_start_of(mangled).digits.len()..].to_owned()
}

/// A type's name in C++, with its namespaces but not its template arguments.
pub fn path(symbol: &str) -> String {
    let Some(mangled) = symbol.strip_prefix(PREFIX) else { return symbol.to_owned() };
    let mut rest = mangled.strip_prefix('N').unwrap_or(mangled);
    let mut names = Vec::new();
    if let Some(after) = rest.strip_prefix("St") {
        names.push("std");
        rest = after;
    }
    loop {
        let identifier = Identifier::at_start_of(rest);
        if identifier.text.is_empty() {
            return names.join("::");
        }
        if !identifier.text.starts_with(ANONYMOUS) {
            names.push(identifier.text);
        }
        rest = &rest[identifier.mangled_length()..];
    }
}

/// The parts of a mangled name that a reader needs: `_Z3ArrI6__halfLi3EE` gives `Arr`, `half`, `3`.
/// A suffix after `@`, which tells two types of one name apart, is the last part.
pub fn parts(symbol: &str) -> Vec<String> {
    let (symbol, suffix) = match symbol.split_once('@') {
        Some((symbol, suffix)) => (symbol, Some(suffix)),
        None => (symbol, None),
    };
    let mut parts = Vec::new();
    let mut place = ValuePart::Outside;
    let mut rest = symbol.strip_prefix(PREFIX).unwrap_or_default();
    while let Some(letter) = rest.chars().next() {
        let length = add_part(&mut parts, rest, letter, place);
        place = place.after(letter);
        rest = &rest[length..];
    }
    if parts.is_empty() {
        parts.push(symbol.to_owned());
    }
    parts.extend(suffix.map(String::from));
    parts
}

/// Where a reader is in a template's value, which is mangled as `L`, its type, its digits and `E`.
#[derive(Clone, Copy, PartialEq)]
enum ValuePart {
    Outside,
    Type,
    NestedType,
    Digits,
}

impl ValuePart {
    fn after(self, letter: char) -> Self {
        match (self, letter) {
            (Self::Outside, 'L') => Self::Type,
            (Self::Type, 'N') => Self::NestedType,
            (Self::Type, _) | (Self::NestedType, 'E') => Self::Digits,
            (Self::Digits, 'E') => Self::Outside,
            _ => self,
        }
    }
}

/// Reads one thing from `rest`, which starts with `letter`, and returns its length.
fn add_part(parts: &mut Vec<String>, rest: &str, letter: char, place: ValuePart) -> usize {
    let identifier = Identifier::at_start_of(rest);
    let through_underscore = || rest.find('_').map_or(rest.len(), |end| end + 1);
    match letter {
        '0'..='9' if place == ValuePart::Digits => {
            parts.push(identifier.digits.into());
            identifier.digits.len()
        }
        '0'..='9' => {
            let name = identifier.text;
            let is_compilers = name.starts_with("_GLOBAL__N") || name.starts_with(INTERNAL);
            if place == ValuePart::Outside && !is_compilers {
                let shown = if parts.is_empty() { name } else { name.trim_start_matches('_') };
                parts.push(shown.into());
            }
            identifier.mangled_length()
        }
        'n' if place == ValuePart::Digits => {
            parts.push("neg".into());
            1
        }
        'S' if rest.starts_with("St") => {
            parts.push("std".into());
            2
        }
        // An earlier part again.
        'S' => through_underscore(),
        // A type with no name.
        'U' => {
            let length = through_underscore();
            let number = rest[..length].trim_matches(|c: char| !c.is_ascii_digit());
            parts.push(format!("unnamed{number}"));
            length
        }
        _ => {
            if place == ValuePart::Outside {
                parts.extend(built_in(letter).map(String::from));
            }
            letter.len_utf8()
        }
    }
}

/// Our word for the type or qualifier that one letter stands for.
fn built_in(letter: char) -> Option<&'static str> {
    Some(match letter {
        'b' => "bool",
        'c' => "char",
        'a' => "i8",
        'h' => "u8",
        's' => "i16",
        't' => "u16",
        'i' => "i32",
        'j' => "u32",
        'l' | 'x' => "i64",
        'm' | 'y' => "u64",
        'n' => "i128",
        'o' => "u128",
        'f' => "f32",
        'd' => "f64",
        'v' => "void",
        'P' => "ptr",
        'K' => "const",
        _ => return None,
    })
}

/// A message with each mangled name as Rust has it: `_ZN2ns2InE` becomes `ns_In`.
pub fn readable(message: &str) -> String {
    let is_gap = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let mut text = String::new();
    for piece in message.split_inclusive(is_gap) {
        let word = piece.trim_end_matches(is_gap);
        text += &parts(word).join("_");
        text += &piece[word.len()..];
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_instance_has_its_numbers() {
        let pack = super::instance("_Z4manyIJLy0ELy18446744073709551615EEEvv").unwrap();
        assert_eq!((pack.template, pack.numbers), ("many", vec![0, u64::MAX]));
        let mixed = super::instance("_Z3oneILi7EN2ns1SEEvPT0_").unwrap();
        assert_eq!((mixed.numbers, mixed.rest), (vec![7], "N2ns1SEEvPT0_"));
        assert_eq!(super::instance("_Z5plainPf"), None);
        assert_eq!(["N2ns1SE", "6Params"].map(super::of_type), ["_ZN2ns1SE", "Params"]);
    }

    #[cfg(feature = "cli")]
    #[test]
    fn an_internal_symbol_names_its_file() {
        for (symbol, file) in [
            ("_ZN30_GLOBAL__N__1868f9f2_4_p_cu_k4anonEv", Some("p_cu")),
            ("__nv_static_20__c65e7836_4_u_cu_def_st", Some("u_cu")),
            ("_ZN12_GLOBAL__N_14anonEv", None),
        ] {
            assert_eq!(super::source_file(symbol), file);
        }
    }

    #[test]
    fn a_type_has_its_path() {
        let symbols = ["Params", "_ZN2ns3ArrI6__halfLi3EEE", "_ZN12_GLOBAL__N_12AnE"];
        assert_eq!(symbols.map(super::path), ["Params", "ns::Arr", "An"]);
    }

    #[test]
    fn hashes_and_target_lists_go() {
        for (symbol, stable) in [
            ("saxpy2", "saxpy2"),
            ("__nv_static_18446744073709551615_x", "__nv_static_18446744073709551615_x"),
            ("_Z2tkIfLi30EEvPT_i", "_Z2tkIfLi30EEvPT_i"),
            ("_ZN30_GLOBAL__N__1868f9f2_5_p_cup_k4anonENS_2AnE", "_ZN12_GLOBAL__N_14anonENS_2AnE"),
            ("_ZN3cub18CUB_300001_SM_80_96detailE", "_ZN3cub10CUB_3000016detailE"),
            ("__nv_static_5__abcd__Z2sti", "_Z2sti"),
        ] {
            assert_eq!(super::stable(symbol), stable);
        }
    }
}
