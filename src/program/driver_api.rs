//! The release that first had each function of the driver.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::arch::CudaVersion;
use crate::sys::text::rows;

static FUNCTIONS: LazyLock<BTreeMap<&str, CudaVersion>> = LazyLock::new(|| {
    let mut all = BTreeMap::new();
    for row in rows(include_str!("data/driver-functions.tsv")) {
        if let Ok(release) = row[0].parse() {
            all.extend(row[1].split(' ').map(|symbol| (symbol, release)));
        }
    }
    all
});

/// `None` if the table lacks the symbol.
pub fn first_release(symbol: &str) -> Option<CudaVersion> {
    // The forms for a default stream of each thread's own came with the function, or with CUDA 7.
    let plain = symbol.strip_suffix("_ptsz").or(symbol.strip_suffix("_ptds")).unwrap_or(symbol);
    FUNCTIONS.get(plain).copied()
}

/// The longest function's name that `text` starts with. Rust puts nothing between its strings.
pub fn starting(text: &str) -> Option<&'static str> {
    let known = |end: usize| Some(*FUNCTIONS.get_key_value(text.get(..end)?)?.0);
    (1..=text.len()).rev().find_map(known)
}
