//! What only Windows' own functions can tell about a file.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_READ_ATTRIBUTES,
    FileBasicInfo, GetFileInformationByHandle, GetFileInformationByHandleEx, GetShortPathNameW,
};

/// Windows counts time in steps of 100 ns, from 1601. This many lie before 1970.
const TICKS_BEFORE_1970: i64 = 116_444_736_000_000_000;

/// A file's or a folder's metadata, the time of its last change of any kind, and its id.
pub(super) fn identity(path: &Path) -> Option<(Metadata, SystemTime, u64)> {
    // The flag lets a folder be opened too.
    let mut options = File::options();
    options.access_mode(FILE_READ_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    let file = options.open(path).ok()?;
    let metadata = file.metadata().ok()?;
    let mut times = FILE_BASIC_INFO::default();
    let mut ids = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and each buffer has the type and size that its function fills.
    // If one fails, as on some network drives, its buffer keeps its zeros.
    unsafe {
        let size = size_of_val(&times) as u32;
        GetFileInformationByHandleEx(
            file.as_raw_handle(),
            FileBasicInfo,
            (&raw mut times).cast(),
            size,
        );
        GetFileInformationByHandle(file.as_raw_handle(), &mut ids);
    }
    // FAT keeps no change time.
    let changed = match u64::try_from(times.ChangeTime - TICKS_BEFORE_1970) {
        Ok(ticks) => SystemTime::UNIX_EPOCH + Duration::from_nanos(ticks.saturating_mul(100)),
        Err(_) => metadata.modified().ok()?,
    };
    Some((metadata, changed, u64::from(ids.nFileIndexHigh) << 32 | u64::from(ids.nFileIndexLow)))
}

/// An existing path by its 8.3 names, such as `C:\Users\JOS~1`, if its drive keeps those.
pub fn short_name(path: &Path) -> Option<PathBuf> {
    // With this prefix, a path may be longer than 260 characters.
    let mut long = OsString::from(r"\\?\");
    long.push(std::path::absolute(path).ok()?);
    let long = Vec::from_iter(long.encode_wide().chain([0]));
    let mut short = vec![0; 32 << 10];
    // SAFETY: `long` ends with a zero, and the length is that of `short`.
    let length =
        unsafe { GetShortPathNameW(long.as_ptr(), short.as_mut_ptr(), short.len() as u32) };
    let short = OsString::from_wide(short.get(..length as usize)?).into_string().ok()?;
    Some(short.strip_prefix(r"\\?\")?.into())
}
