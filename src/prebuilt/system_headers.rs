//! Other libraries' headers among the system's, as in `/usr/local/include` or a conda prefix.
//!
//! A user of prebuilt kernels need not have them. One who has another version would compile other
//! code, and so gets no stored kernels.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::text::hash_file;
use crate::sys::env::Env;
use crate::sys::text::join;

/// The headers and folders of the C and C++ libraries and of Linux, without `.h`. They differ from
/// one machine to the next, and give the same code.
const STANDARD: &str = "aio aliases alloca ar argp argz arpa asm asm-generic assert bits byteswap \
    c++ clang complex cpio crypt ctype dirent dlfcn elf endian envz err errno error execinfo fcntl \
    features features-time64 fenv finclude fmtmsg fnmatch fpu_control fstab fts ftw gconv getopt \
    glob gnu gnu-versions grp gshadow iconv ieee754 ifaddrs inttypes langinfo lastlog libgen \
    libintl limits link linux locale malloc math mcheck memory mntent monetary mqueue net netdb \
    netinet netpacket nl_types nss obstack paths poll printf proc_service pthread pty pwd regex \
    resolv rpc sched search semaphore setjmp sgtty shadow signal spawn stab stdbit stdc-predef \
    stdint stdio stdio_ext stdlib string strings sys syscall sysexits syslog tar termio termios \
    tgmath thread_db threads time ttyent uchar ucontext ulimit unistd utime utmp utmpx values wait \
    wchar wctype wordexp";

/// Each header's name in its folder, with the hashes of the versions that its author had.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SystemHeaders(BTreeMap<String, BTreeSet<String>>);

impl SystemHeaders {
    /// `read` has the name and the path of each that the compiler read.
    pub fn new(read: &[(String, &PathBuf)], env: &Env) -> Self {
        let folders = folders(env);
        let mut all = BTreeMap::new();
        for (name, path) in read {
            // The author may have a second version, which the compiler did not come to.
            let copies = folders.iter().map(|folder| folder.join(name)).chain([path.to_path_buf()]);
            all.insert(name.clone(), copies.filter_map(|file| hash_file(&file)).collect());
        }
        Self(all)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Those that this machine has.
    pub fn present(&self, env: &Env) -> Vec<PathBuf> {
        self.copies(env).into_iter().map(|(file, _)| file).collect()
    }

    /// Those that this machine has in another version.
    pub fn changed(&self, env: &Env) -> Vec<PathBuf> {
        let mut copies = self.copies(env);
        copies.retain(|(file, known)| hash_file(file).is_some_and(|hash| !known.contains(&hash)));
        copies.into_iter().map(|(file, _)| file).collect()
    }

    fn copies(&self, env: &Env) -> Vec<(PathBuf, &BTreeSet<String>)> {
        if self.is_empty() {
            return Vec::new();
        }
        let mut copies = Vec::new();
        for folder in folders(env) {
            copies.extend(self.0.iter().map(|(name, known)| (folder.join(name), known)));
        }
        copies.retain(|(file, _)| file.is_file());
        copies
    }
}

/// Where a compiler here would find such headers by itself. No compiler is run, as there may be none.
pub(super) fn folders(env: &Env) -> BTreeSet<PathBuf> {
    env.share(gpu_build_prebuilt::shared::header_folders).into_iter().collect()
}

/// The name of the header at `path`, if it is another library's, and lies in `folder`: one of those.
pub(super) fn name(path: &Path, folder: &Path) -> Option<String> {
    let parts =
        Vec::from_iter(path.strip_prefix(folder).ok()?.iter().map(|it| it.to_string_lossy()));
    // Debian keeps what depends on the processor in a folder such as `x86_64-linux-gnu`.
    let top = parts.iter().find(|part| !part.contains("-linux-"))?;
    // Any other prefix has at most a compiler's C++ library, so an `error.h` there is not glibc's.
    let standard = if folder == Path::new("/usr/include") { STANDARD } else { "c++" };
    let is_standard = standard.split(' ').any(|name| name == top.trim_end_matches(".h"));
    (!is_standard).then(|| join(parts, "/"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files::write_if_changed;

    #[test]
    fn only_other_libraries_headers_count() {
        for (folder, header, counts) in [
            ("/usr/include", "stdio.h", false),
            ("/usr/include", "x86_64-linux-gnu/bits/types.h", false),
            ("/usr/include", "x86_64-linux-gnu/gmp.h", true),
            ("/usr/include", "glm/vec3.hpp", true),
            ("/usr/local/include", "c++/12/cmath", false),
            ("/usr/local/include", "error.h", true),
        ] {
            let found = name(&Path::new(folder).join(header), folder.as_ref());
            assert_eq!(found.as_deref(), counts.then_some(header));
        }
    }

    #[test]
    fn a_header_may_be_absent_but_not_different() {
        let top = tempfile::tempdir().unwrap();
        let header = |prefix: &str| top.path().join(prefix).join("include/third/party.h");
        let conda = |prefix: &str| Env::from_pairs([("CONDA_PREFIX", top.path().join(prefix))]);
        for (prefix, text) in [("author", "1\n"), ("same", "1\r\n"), ("other", "2\n")] {
            write_if_changed(&header(prefix), text).unwrap();
        }
        let read = [("third/party.h".to_owned(), &header("author"))];
        let headers = SystemHeaders::new(&read, &conda("author"));
        assert!(headers.changed(&conda("same")).is_empty());
        assert!(headers.changed(&conda("none")).is_empty());
        assert_eq!(headers.changed(&conda("other")), [header("other")]);
    }
}
