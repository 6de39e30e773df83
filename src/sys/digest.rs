//! Content hashes.

use std::fmt;
use std::io::{self, Read, Write};

/// A BLAKE3 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(blake3::hash(bytes.as_ref()).into())
    }

    /// The hash of several pieces; their boundaries count.
    pub fn of_all<T: AsRef<[u8]>>(pieces: impl IntoIterator<Item = T>) -> Self {
        let mut all = Vec::new();
        for piece in pieces {
            all.extend_from_slice(&(piece.as_ref().len() as u64).to_le_bytes());
            all.extend_from_slice(piece.as_ref());
        }
        Self::of(all)
    }

    /// Copies `from` to `to`, and returns the hash and the length of what passed.
    pub fn copy(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<(Self, u64)> {
        let mut hasher = blake3::Hasher::new();
        let mut buffer = vec![0; 256 << 10];
        loop {
            match from.read(&mut buffer) {
                Ok(0) => return Ok((Self(hasher.finalize().into()), hasher.count())),
                Ok(count) => {
                    hasher.update(&buffer[..count]);
                    to.write_all(&buffer[..count])?;
                }
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
    }

    pub fn of_file(path: &std::path::Path) -> io::Result<Self> {
        Ok(Self::copy(&mut std::fs::File::open(path)?, &mut io::sink())?.0)
    }

    /// Enough digits for a name.
    pub fn short(self) -> String {
        self.to_string()[..20].to_owned()
    }

    pub fn parse(hex: &str) -> Option<Self> {
        blake3::Hash::from_hex(hex).ok().map(|hash| Self(hash.into()))
    }
}

/// Of all our own code. `src/source_hash.rs` works it out.
pub(crate) const SOURCE_HASH: &str = env!("SOURCE_HASH");

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl std::str::FromStr for Digest {
    type Err = crate::error::Error;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        Self::parse(hex).ok_or_else(|| Self::Err::input(format!("`{hex}` is not a hash")))
    }
}

super::text::serde_as_text!(Digest);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from(self.0).to_hex())
    }
}

#[cfg(test)]
mod tests {
    use hmac_sha256::Hash;

    #[test]
    fn the_source_hash_covers_every_file_of_src_and_templates() {
        let mut hash = Hash::new();
        hash.update(env!("CARGO_PKG_VERSION"));
        for folder in ["src", "templates"] {
            let top = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
            let entries = walkdir::WalkDir::new(top).sort_by_file_name().into_iter().flatten();
            for file in entries.filter(|entry| entry.path().is_file()) {
                hash.update(Hash::hash(&std::fs::read(file.path()).unwrap()));
            }
        }
        let expected = String::from_iter(hash.finalize().map(|byte| format!("{byte:02x}")));
        assert_eq!(super::SOURCE_HASH, expected);
    }
}
