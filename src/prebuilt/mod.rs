//! Kernels that were compiled before the package was published.
//!
//! - Writing the folder: `order` is what the command asks of a build script. `stage` puts a record
//!   beside what was built, `review` reports on each record, and `folder` moves them into place.
//! - Reading it, in order: `records` finds those that are current, `candidate` holds each against
//!   the `machine`, `choose` picks its files by the rule in `images`, and `serve` loads them.
//!   `miss` has every reason for which that can fail.
//! - Both: `record` is the file format. Its `fingerprint` tells whether it is current, and its
//!   `conditions` on which other targets and platforms its code is right.
//! - Static libraries: `library` has their archives, and `runtime` finds the CUDA runtime to link.
//! - `variants` are the records of one group under several sets of Cargo features.
//! - `index` holds finished results for gpu-build-prebuilt.
//! - `download` gets the files that are hosted elsewhere.

mod candidate;
mod changes;
mod choose;
pub mod conditions;
pub mod download;
mod file_fault;
pub mod fingerprint;
mod flags;
#[cfg(feature = "cli")]
pub mod folder;
mod images;
pub mod index;
pub mod library;
pub mod library_platform;
mod machine;
mod miss;
mod observe;
pub mod order;
mod ownership;
mod package;
mod pasting;
mod paths;
mod policy;
mod private;
pub mod record;
mod records;
pub mod review;
pub mod runtime;
mod scan;
mod serve;
mod settings;
pub mod stage;
mod system_headers;
#[cfg(test)]
mod tests;
mod text;
mod toolset;
pub mod variants;

pub(crate) use self::candidate::Candidate;
pub(crate) use self::choose::{Choice, Compiling, choose};
pub(crate) use self::machine::Machine;
pub(crate) use self::miss::{Miss, Reason};
pub(crate) use self::package::Package;
pub(crate) use self::policy::Policy;
pub(crate) use self::records::Records;
pub(crate) use self::serve::{Served, StoredImage};
