//! Symbols, without the parts that differ between two builds of the same code.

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
