//! Limits on the size of settings. They are far above real use, and keep every check quick.

/// Keys, values and items of lists in the manifest's table.
pub(super) const MAX_VALUES: usize = 20_000;
/// Bytes in a key or a value.
pub(super) const MAX_TEXT: usize = 64 << 10;
/// Bytes in a value once its variables are replaced.
pub(super) const MAX_EXPANDED: usize = 1 << 20;
/// Variables in each other's defaults, and Rust types in each other.
pub(super) const MAX_NESTING: usize = 32;
