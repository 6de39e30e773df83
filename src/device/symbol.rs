//! Symbols: without what differs between two builds of the same code, and in readable parts.

/// `symbol` with no hash of its file, and without the list of targets that CUB and Thrust put in
/// their namespaces. A mangled name stays one.
pub fn stable(symbol: &str) -> String {
    if let Some(rest) = symbol.strip_prefix("__nv_static_") {
        // With separate compilation: a length, that many characters of hash, then the symbol.
        let inner = rest
            .split_once('_')
            .and_then(|(length, rest)| rest.get(length.parse::<usize>().ok()? + 1..));
        return inner.map_or(symbol.to_owned(), stable);
    }
    let (mut stable, mut rest) = (String::new(), symbol);
    while let Some(start) =
        rest.find(|c: char| c.is_ascii_digit()).filter(|_| symbol.starts_with("_Z"))
    {
        let digits = rest[start..].bytes().take_while(u8::is_ascii_digit).count();
        let (before, after) = rest.split_at(start + digits);
        let name = before[start..]
            .parse()
            .ok()
            .and_then(|length: usize| after.get(..length))
            .unwrap_or_default();
        let replacement = match name.split_once("_SM_") {
            _ if name.starts_with("_GLOBAL__N_") => "_GLOBAL__N_1",
            _ if name.starts_with("_INTERNAL_") => "_INTERNAL_",
            Some((head, _))
                if ["CUB_", "THRUST_", "_V_"].iter().any(|library| head.starts_with(library)) =>
            {
                head
            }
            // A number may also be a value, so the search goes on right after it.
            _ => {
                stable += before;
                rest = after;
                continue;
            }
        };
        stable += &format!("{}{}{replacement}", &before[..start], replacement.len());
        rest = &after[name.len()..];
    }
    stable + rest
}

/// Where a reader is in a template's value, which is mangled as `L`, its type, its digits and `E`.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    Type,
    NestedType,
    Digits,
}

/// The parts of a mangled name that a reader needs: `_Z3ArrI6__halfLi3EE` gives `Arr`, `half`, `3`.
pub fn parts(symbol: &str) -> Vec<String> {
    const BUILT_IN: &str = "b:bool c:char a:i8 h:u8 s:i16 t:u16 i:i32 j:u32 l:i64 m:u64 x:i64 \
                            y:u64 n:i128 o:u128 f:f32 d:f64 v:void P:ptr K:const";
    let (symbol, suffix) =
        symbol.split_once('@').map_or((symbol, None), |(symbol, suffix)| (symbol, Some(suffix)));
    let (mut parts, mut rest, mut place) =
        (Vec::<String>::new(), symbol.strip_prefix("_Z").unwrap_or_default(), Place::Outside);
    while let Some(letter) = rest.chars().next() {
        let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let mut length = letter.len_utf8();
        match letter {
            '0'..='9' if place == Place::Digits => {
                parts.push(digits.into());
                length = digits.len();
            }
            '0'..='9' => {
                let name = digits
                    .parse()
                    .ok()
                    .and_then(|length: usize| after.get(..length))
                    .unwrap_or_default();
                let is_shown = place == Place::Outside
                    && !name.starts_with("_GLOBAL__N")
                    && !name.starts_with("_INTERNAL_");
                parts.extend(is_shown.then(|| {
                    if parts.is_empty() { name } else { name.trim_start_matches('_') }.to_owned()
                }));
                length = digits.len() + name.len();
            }
            'n' if place == Place::Digits => parts.push("neg".into()),
            'S' if rest.starts_with("St") => {
                parts.push("std".into());
                length = 2;
            }
            // An earlier part again, or a type with no name.
            'S' | 'U' => {
                length = rest.find('_').map_or(rest.len(), |end| end + 1);
                parts.extend((letter == 'U').then(|| {
                    format!("unnamed{}", rest[..length].trim_matches(|c: char| !c.is_ascii_digit()))
                }));
            }
            _ if place == Place::Outside => parts.extend(
                BUILT_IN
                    .split(' ')
                    .find_map(|pair| pair.strip_prefix(letter)?.strip_prefix(':'))
                    .map(String::from),
            ),
            _ => {}
        }
        place = match (place, letter) {
            (Place::Outside, 'L') => Place::Type,
            (Place::Type, 'N') => Place::NestedType,
            (Place::Type, _) | (Place::NestedType, 'E') => Place::Digits,
            (Place::Digits, 'E') => Place::Outside,
            _ => place,
        };
        rest = &rest[length..];
    }
    parts.extend(parts.is_empty().then(|| symbol.to_owned()));
    parts.extend(suffix.map(String::from));
    parts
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
    fn hashes_and_target_lists_go() {
        for (symbol, stable) in [
            ("saxpy2", "saxpy2"),
            ("_Z2tkIfLi30EEvPT_i", "_Z2tkIfLi30EEvPT_i"),
            ("_ZN30_GLOBAL__N__1868f9f2_5_p_cup_k4anonENS_2AnE", "_ZN12_GLOBAL__N_14anonENS_2AnE"),
            ("_ZN3cub18CUB_300001_SM_80_96detailE", "_ZN3cub10CUB_3000016detailE"),
            ("__nv_static_5__abcd__Z2sti", "_Z2sti"),
        ] {
            assert_eq!(super::stable(symbol), stable);
        }
    }
}
