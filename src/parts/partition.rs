//! Partitions a file's kernels into parts, by content-defined chunking: where a part ends depends on
//! the hashes of the kernels near that place. So a new kernel moves its neighbours and no others.

use crate::sys::digest::Digest;

/// The weight of the average part.
const PART_WEIGHT: u64 = 200;
/// A file that takes fewer of the milliseconds of `weight.rs` is one part.
const LEAST_SPLIT: u64 = 200;
/// Up to this many, each of a family's instances has a part to itself.
pub(super) const SMALL_FAMILY: usize = 64;

/// How edits are expected to reach a kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// By itself.
    Plain,
    /// Along with its template's other instances. More parts would then only keep more cores busy.
    Instance,
    /// By the addition of others, which must not compile it again.
    InSmallFamily,
}

/// A kernel. Kernels are sorted by these fields. So those with the same helpers lie together, and
/// an edit to a helper reaches few parts. Apart from that the order is by hashes, which spreads a
/// run of heavy kernels.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WeighedKernel {
    /// A hash of the names of the functions that it reaches.
    helpers: Digest,
    /// A hash of its symbol.
    hash: Digest,
    /// How much of a part it fills.
    weight: u64,
    milliseconds: u64,
}

/// Each part's kernels, by their places in `kernels`.
pub(super) fn partition(kernels: &[WeighedKernel]) -> Vec<Vec<usize>> {
    let mut order = Vec::from_iter(0..kernels.len());
    if kernels.iter().map(|kernel| kernel.milliseconds).sum::<u64>() < LEAST_SPLIT {
        return Vec::from_iter((!order.is_empty()).then_some(order));
    }
    order.sort_by_key(|&at| &kernels[at]);

    // A heavy kernel has a part to itself, so it never moves another.
    let (heavy, light): (Vec<usize>, Vec<usize>) =
        order.into_iter().partition(|&at| kernels[at].weight >= PART_WEIGHT * 2 / 3);
    let mut parts = Vec::new();
    let mut open = Vec::new();
    let mut weight = 0;
    for at in light {
        open.push(at);
        weight += kernels[at].weight;
        let is_full = weight >= PART_WEIGHT * 3 / 2;
        let may_end = weight >= PART_WEIGHT / 2;
        if is_full || (may_end && kernels[at].is_boundary()) {
            parts.push(std::mem::take(&mut open));
            weight = 0;
        }
    }
    parts.extend((!open.is_empty()).then_some(open));
    parts.extend(heavy.into_iter().map(|at| vec![at]));
    for part in &mut parts {
        part.sort();
    }
    parts
}

impl WeighedKernel {
    pub fn new(helpers: Digest, symbol: &str, milliseconds: u64, role: Role) -> Self {
        let weight = match role {
            // A part then takes about 400 ms. Smaller ones make an edit a little quicker, but
            // each pays about 150 ms to start cicc and ptxas.
            Role::Plain => milliseconds / 2,
            Role::Instance => milliseconds.min(PART_WEIGHT / 25) + milliseconds / 10,
            Role::InSmallFamily => PART_WEIGHT,
        };
        Self { helpers, hash: Digest::of(symbol), weight: weight.max(1), milliseconds }
    }

    /// Whether a part may end after it. By its hash, that is so once in half a part's weight on average.
    fn is_boundary(&self) -> bool {
        let last_bytes = self.hash.as_ref().iter().rev().take(3);
        let number = last_bytes.fold(0, |number, &byte| number << 8 | u64::from(byte));
        number % (PART_WEIGHT / 2) < self.weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts_of(count: usize, milliseconds: u64, role: Role) -> Vec<Vec<usize>> {
        let kernel =
            |number| WeighedKernel::new(Digest::of(""), &format!("k{number}"), milliseconds, role);
        partition(&Vec::from_iter((0..count).map(kernel)))
    }

    #[test]
    fn a_new_light_kernel_changes_few_parts() {
        let before = parts_of(299, 40, Role::Plain);
        let after = parts_of(300, 40, Role::Plain);
        assert_eq!(after.concat().len(), 300);
        assert!((20..45).contains(&after.len()), "{}", after.len());
        let changed = after.iter().filter(|part| !before.contains(part)).count();
        assert!((1..=3).contains(&changed), "{changed}");
    }

    #[test]
    fn heavy_kernels_and_a_small_familys_instances_change_no_other_part() {
        for (milliseconds, role) in [(400, Role::Plain), (20, Role::InSmallFamily)] {
            let before = parts_of(12, milliseconds, role);
            let mut new = parts_of(15, milliseconds, role);
            new.retain(|part| !before.contains(part));
            new.sort();
            assert_eq!(new, [[12], [13], [14]], "{role:?}");
        }
    }

    #[test]
    fn instances_share_larger_parts_unless_they_are_very_heavy() {
        assert!((20..45).contains(&parts_of(300, 120, Role::Instance).len()));
        assert_eq!(parts_of(4, 2000, Role::Instance).len(), 4);
    }

    #[test]
    fn a_small_file_is_one_part() {
        assert_eq!(parts_of(3, 10, Role::InSmallFamily), [[0, 1, 2]]);
        assert!(parts_of(0, 10, Role::Plain).is_empty());
    }
}
