//! Lets a part be compiled without its file's module id.
//!
//! The names of internal symbols hold that id, and it comes from the file's first exported name. So a
//! new function at the top of a file would change every part. A narrow part is compiled with a fixed
//! id, and the true one is put into what cicc writes, before that is checked.

use super::refusal::Refusal;
use crate::cpp::rewrite;
use crate::sys::text::{after_each, contains, join};

pub(super) const FIXED: &str = "_00000000_7_part_cu_00000000";

/// Lowered code or PTX, with `id` in place of the fixed one.
pub(super) fn restore(text: &str, id: &str) -> Result<String, Refusal> {
    let (old, new) = (forms(FIXED), forms(id));
    let mut edits = Vec::new();
    for rest in after_each(text.as_bytes(), FIXED.as_bytes()) {
        let end = text.len() - rest.len();
        let form = old.iter().position(|form| text[..end].ends_with(form));
        let form = form.ok_or(Refusal::UnknownUseOfModuleId)?;
        edits.push((end - old[form].len()..end, &new[form]));
    }
    // PTX has a string as numbers.
    if contains(text, &join(FIXED.bytes(), ", ")) {
        return Err(Refusal::UnknownUseOfModuleId);
    }
    Ok(rewrite(text, edits))
}

/// Each way in which a symbol holds an id. All of them also say how long it is.
fn forms(id: &str) -> [String; 3] {
    let mangled = |prefix: &str| format!("{}{prefix}{id}", prefix.len() + id.len());
    [mangled("_INTERNAL"), mangled("_GLOBAL__N_"), format!("__nv_static_{}_{id}", id.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_true_id_gets_its_own_length_and_an_unknown_form_is_refused() {
        let restored = |text: &str| restore(&text.replace('@', FIXED), "_k").ok();
        let known = restored("_ZN37_INTERNAL@1fEv _ZN39_GLOBAL__N_@1kEv __nv_static_28_@_v");
        assert_eq!(
            known.unwrap(),
            "_ZN11_INTERNAL_k1fEv _ZN13_GLOBAL__N__k1kEv __nv_static_2__k_v"
        );
        assert_eq!([restored("other@"), restored(&join(FIXED.bytes(), ", "))], [None, None]);
    }
}
