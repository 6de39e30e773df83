//! Deals a preprocessed file's kernels into parts.

use super::bare::Bare;
use super::blanks::{self, Blanks, HostCode};
use super::functions::Functions;
use crate::cpp::items::{self, Item};
use crate::sys::digest::Digest;

/// Work is counted in the weight of the functions that a kernel reaches, and this much more.
const KERNEL_WEIGHT: usize = 150;
/// The average part. Starting the compiler costs about a quarter of this.
const PART_WEIGHT: usize = 9000;

/// Kernels are sorted by these fields. So those with the same helpers lie together, and an edit
/// to a helper reaches few parts. Apart from that the order is by hashes, which spreads a run of
/// heavy kernels.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kernel<'a> {
    /// A hash of the names of the functions that it reaches.
    helpers: Digest,
    /// A hash of its name.
    hash: Digest,
    name: &'a str,
    weight: usize,
}

/// Each part's blanks in `bare`, or why the file is compiled whole.
pub(super) fn parts(bare: &Bare) -> Result<Vec<Blanks>, &'static str> {
    if bare.uses_lines {
        return Err("it asks the compiler for source lines");
    }
    let tokens = bare.own_tokens();
    if tokens.iter().any(|token| token.text.ends_with('"') && token.text.contains('\n')) {
        return Err("it has a string of several lines");
    }
    let items = items::all(&tokens);
    if items.iter().any(must_keep_its_symbol) {
        return Err("it has a device function that is marked `used`");
    }

    let functions = Functions::new(&bare.text, &tokens, &items);
    let mut kernels =
        Vec::from_iter(functions.kernels().into_iter().map(|name| Kernel::new(name, &functions)));
    kernels.sort();
    let parts = deal(&kernels);
    let total: usize = kernels.iter().map(|kernel| kernel.weight).sum();
    if parts.len() < 2 || total < 2 * PART_WEIGHT {
        return Err("it has too few kernels, or too little code, to gain");
    }

    let mut all = Vec::new();
    for (index, kernels) in parts.iter().enumerate() {
        // Host code may also instantiate a library's kernels. The first part keeps it for that.
        let host_code = if index == 0 { HostCode::All } else { HostCode::Launchers };
        all.push(blanks::for_part(&functions, kernels, host_code));
    }
    Ok(all)
}

/// Merging renames each part's device functions.
fn must_keep_its_symbol(item: &Item<'_>) -> bool {
    item.has_attribute("used") && item.is_device() && item.body.is_some()
}

/// The names of each part's kernels. Where a part ends depends only on the kernels near that
/// place, so a new kernel moves its neighbours and no others.
fn deal<'a>(kernels: &[Kernel<'a>]) -> Vec<Vec<&'a str>> {
    let mut parts = Vec::new();
    let mut open = Vec::new();
    let mut weight = 0;
    for (index, kernel) in kernels.iter().enumerate() {
        open.push(kernel.name);
        weight += kernel.weight;
        // Unrolling can make a large kernel far slower than it looks, so two seldom share a part.
        let next_has_other_helpers =
            kernels.get(index + 1).is_some_and(|next| next.helpers != kernel.helpers);
        let ends_large = kernel.weight >= PART_WEIGHT / 3 && next_has_other_helpers;
        let is_full = weight >= PART_WEIGHT * 3 / 2;
        let may_end = weight >= PART_WEIGHT / 2;
        if ends_large || is_full || (may_end && kernel.draws_an_end()) {
            parts.push(std::mem::take(&mut open));
            weight = 0;
        }
    }
    if !open.is_empty() {
        parts.push(open);
    }
    parts
}

impl<'a> Kernel<'a> {
    fn new(name: &'a str, functions: &Functions<'a>) -> Self {
        let reached = functions.reach([name]);
        let mut weight = KERNEL_WEIGHT;
        for function in reached.iter().flat_map(|name| functions.named(name)) {
            weight += function.weight;
        }
        let helpers = Digest::of_all(reached.iter().filter(|other| **other != name));
        Self { helpers, hash: Digest::of(name), name, weight }
    }

    /// A lottery by its name, which on average is won once in half a part's weight.
    fn draws_an_end(&self) -> bool {
        let last_bytes = self.hash.as_ref().iter().rev().take(3);
        let number = last_bytes.fold(0, |number, &byte| number << 8 | usize::from(byte));
        number % (PART_WEIGHT / 2) < self.weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_kernel_changes_few_parts() {
        let names = Vec::from_iter((0..300).map(|number| format!("k{number}")));
        let dealt = |count: usize| {
            let kernel = |name| Kernel {
                helpers: Digest::of(""),
                hash: Digest::of(name),
                name,
                weight: 900,
            };
            let mut kernels = Vec::from_iter(names[..count].iter().map(String::as_str).map(kernel));
            kernels.sort();
            deal(&kernels)
        };
        let before = dealt(299);
        let after = dealt(300);
        assert_eq!(after.concat().len(), 300);
        assert!((20..45).contains(&after.len()), "{}", after.len());
        let changed = after.iter().filter(|part| !before.contains(part)).count();
        assert!((1..=3).contains(&changed), "{changed}");
    }
}
