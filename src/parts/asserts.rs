//! Gives a part's failed assertions the whole file's words for their functions.
//!
//! `__PRETTY_FUNCTION__` spells a template's argument as the first code to instantiate it did. So the
//! whole file may have `signed long` where a part has `long`. If only `assert` gets that string, no
//! other code can depend on it, and it can be changed in the PTX.

use std::collections::BTreeMap;

use super::refusal::Refusal;
use crate::cpp::rewrite;
use crate::sys::text::{after_each, join};

/// For each of a part's names of a function, the whole file's.
#[derive(Debug, Default)]
pub(super) struct Spellings<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Spellings<'a> {
    /// False if the part's has another already. cicc makes one variable of equal strings.
    pub fn add(&mut self, own: &'a str, whole: &'a str) -> bool {
        *self.0.entry(own).or_insert(whole) == whole
    }

    /// A string that the PTX lacks is that of an assertion that cannot fail.
    pub fn apply(&self, ptx: &str) -> Result<String, Refusal> {
        let mut edits = Vec::new();
        for (own, whole) in self.0.iter().filter(|(own, whole)| own != whole) {
            let old = size_and_value(own);
            for rest in after_each(ptx.as_bytes(), old.as_bytes()) {
                let end = ptx.len() - rest.len();
                let name = ptx[..end - old.len()].trim_end_matches(|c: char| c.is_ascii_digit());
                if !name.ends_with(" __unnamed_") || rest.first().is_some_and(u8::is_ascii_digit) {
                    return Err(Refusal::UnknownForm);
                }
                edits.push((end - old.len()..end, size_and_value(whole)));
            }
        }
        Ok(rewrite(ptx, edits))
    }
}

/// As cicc writes them after a string's name, up to its last letter.
fn size_and_value(text: &str) -> String {
    format!("[{}] = {{{}", text.len() + 1, join(text.bytes(), ", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_compilers_own_strings_are_changed_and_each_in_one_way() {
        let mut spellings = Spellings::default();
        assert!(spellings.add("a", "bc") && spellings.add("bc", "a") && spellings.add("a", "bc"));
        assert!(!spellings.add("a", "a"));
        let ptx = ".b8 __unnamed_1[2] = {97};\n.b8 __unnamed_2[3] = {98, 99, 0};";
        let expected = ".b8 __unnamed_1[3] = {98, 99};\n.b8 __unnamed_2[2] = {97, 0};";
        assert_eq!(spellings.apply(ptx).unwrap(), expected);
        assert!(spellings.apply(".b8 $str$1[2] = {97};").is_err());
    }
}
