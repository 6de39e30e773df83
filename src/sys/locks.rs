//! Locks on single bytes of a file that all of a user's processes on this machine share.
//!
//! They belong to the open file, which no child inherits, and so end with their process. Where
//! there is no such file or no such locks, every lock succeeds.

use std::fs::File;
use std::ops::Range;

pub(crate) struct ByteLocks(Option<File>);

#[derive(Clone, Copy)]
enum Request {
    Lock,
    TryLock,
    Unlock,
    Ask,
}

impl ByteLocks {
    pub fn open(name: &str) -> Self {
        Self(os::open(name))
    }

    /// Waits until the byte is free.
    pub fn lock(&self, byte: u64) {
        self.is_contested(Request::Lock, byte..byte + 1);
    }

    pub fn try_lock(&self, byte: u64) -> bool {
        !self.is_contested(Request::TryLock, byte..byte + 1)
    }

    pub fn unlock(&self, byte: u64) {
        self.is_contested(Request::Unlock, byte..byte + 1);
    }

    /// Whether any of these bytes is locked by another.
    pub fn others_hold(&self, bytes: Range<u64>) -> bool {
        !bytes.is_empty() && self.is_contested(Request::Ask, bytes)
    }

    fn is_contested(&self, request: Request, bytes: Range<u64>) -> bool {
        self.0.as_ref().is_some_and(|file| os::is_contested(file, request, bytes))
    }
}

#[cfg(target_os = "linux")]
mod os {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

    use super::{File, Range, Request};

    /// It lies in `/tmp`: builds differ in `TMPDIR`, and several machines may share a home folder.
    pub fn open(name: &str) -> Option<File> {
        let user = rustix::process::geteuid().as_raw();
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let file = options.open(format!("/tmp/{name}-{user}")).ok()?;
        // Another user's file would let that user hold our locks.
        (file.metadata().ok()?.uid() == user).then_some(file)
    }

    /// Carries out the request, and says whether another's lock is in its way.
    pub fn is_contested(file: &File, request: Request, bytes: Range<u64>) -> bool {
        let (command, kind) = match request {
            Request::Lock => (libc::F_OFD_SETLKW, libc::F_WRLCK),
            Request::TryLock => (libc::F_OFD_SETLK, libc::F_WRLCK),
            Request::Unlock => (libc::F_OFD_SETLK, libc::F_UNLCK),
            Request::Ask => (libc::F_OFD_GETLK, libc::F_WRLCK),
        };
        // SAFETY: a zeroed flock is valid.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = kind as _;
        lock.l_start = bytes.start as _;
        lock.l_len = (bytes.end - bytes.start) as _;
        // SAFETY: the file is open, and these commands take a pointer to a flock.
        if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == -1 {
            return std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock;
        }
        matches!(request, Request::Ask) && i32::from(lock.l_type) != libc::F_UNLCK
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use super::{File, Range, Request};

    pub fn open(_: &str) -> Option<File> {
        None
    }

    pub fn is_contested(_: &File, _: Request, _: Range<u64>) -> bool {
        false
    }
}
