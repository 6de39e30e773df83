//! Whether this machine is running out of memory or disk.

use std::fs::read_to_string;
use std::path::Path;

use crate::sys::text::number_after;

/// A front end on heavy templates takes about this much.
const RESERVE: u64 = 1 << 30;

/// Whether one more compiler would risk the out-of-memory killer. Known only on Linux.
pub fn memory_is_short() -> bool {
    let short = |(available, total): (u64, u64)| available < RESERVE.min(total / 4);
    let own = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = own.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let v2 = |folder: &Path| {
        cgroup(
            &Path::new("/sys/fs/cgroup").join(folder),
            "memory.max",
            "memory.current",
            "\ninactive_file ",
        )
    };
    let v1 = || {
        cgroup(
            Path::new("/sys/fs/cgroup/memory"),
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file ",
        )
    };
    system().into_iter().chain(Path::new(own).ancestors().filter_map(v2)).chain(v1()).any(short)
}

fn system() -> Option<(u64, u64)> {
    let info = read_to_string("/proc/meminfo").ok()?;
    let bytes = |field: &str| Some(number_after(&info, field)?.parse::<u64>().ok()? << 10);
    Some((bytes("MemAvailable:")?, bytes("MemTotal:")?))
}

/// A container's limit. Its idle page cache counts as available.
fn cgroup(folder: &Path, limit: &str, used: &str, cached: &str) -> Option<(u64, u64)> {
    let number = |file: &str| read_to_string(folder.join(file)).ok()?.trim().parse::<u64>().ok();
    let limit = number(limit)?;
    let used = number(used)?;
    let cached: u64 =
        number_after(&read_to_string(folder.join("memory.stat")).ok()?, cached)?.parse().ok()?;
    Some((limit.saturating_sub(used.saturating_sub(cached)), limit))
}

/// Whether a write to `folder` may just have failed. Not every tool reports that.
#[cfg(unix)]
pub fn disk_is_full(folder: &Path) -> bool {
    rustix::fs::statvfs(folder).is_ok_and(|space| {
        // Root may also use the reserved blocks.
        let free =
            if rustix::process::geteuid().is_root() { space.f_bfree } else { space.f_bavail };
        space.f_blocks > 0 && free.saturating_mul(space.f_frsize) < 1 << 20
    })
}

#[cfg(not(unix))]
pub fn disk_is_full(_: &Path) -> bool {
    false
}
