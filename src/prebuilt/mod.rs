//! Kernels that were compiled before the package was published.
//!
//! - Writing the folder: `order` is what the command asks of a build script. `stage` puts a record
//!   beside what was built, `review` reports on each record, and `folder` moves them into place.
//! - Reading it: `records` finds those that are current, and `serve` chooses among their files.
//! - Both: `record` is the file format, and `fingerprint` tells whether a record is current.
//! - Static libraries: `library` has their archives, and `runtime` finds the CUDA runtime to link.
//! - `download` gets the files that are hosted elsewhere.

pub mod download;
pub mod fingerprint;
mod flags;
#[cfg(feature = "cli")]
pub mod folder;
pub mod library;
pub mod library_platform;
mod miss;
mod observe;
pub mod order;
mod ownership;
mod package;
mod paths;
mod platform;
mod policy;
mod recipient;
pub mod record;
mod records;
pub mod review;
pub mod runtime;
mod serve;
mod settings;
pub mod stage;
#[cfg(test)]
mod tests;
mod toolset;

pub(crate) use self::miss::Miss;
pub(crate) use self::package::Package;
pub(crate) use self::policy::Policy;
pub(crate) use self::recipient::{Recipient, Toolkits};
pub(crate) use self::records::Records;
pub(crate) use self::serve::{Served, StoredImage};
