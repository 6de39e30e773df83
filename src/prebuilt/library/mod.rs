//! Static libraries in the prebuilt folder. Their host code suits one platform, so a group has a
//! record `<group>.<platform>` for each of `prebuilt-platforms`.
//!
//! `needs` learns what an archive asks of the system. On the user's machine, `fit` holds that
//! against the C and C++ libraries.

mod fit;
mod needs;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(super) use self::fit::{check_fit, host_flags};
pub(super) use self::needs::{Needs, has_device_runtime};
use crate::error::Result;
use crate::host_object::archive;

/// The stem of the archive's member that a device link made.
pub(crate) const DEVICE_LINK: &str = "device link";

/// The objects of an archive that we made, each by the stem of its source.
pub(super) fn members(archive: &[u8]) -> Result<BTreeMap<String, &[u8]>> {
    let mut members = BTreeMap::new();
    for (path, object) in archive::members(archive)? {
        // Microsoft's archiver keeps the folder.
        let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        members.insert(stem.to_owned(), object);
    }
    Ok(members)
}
