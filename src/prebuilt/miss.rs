//! Why the folder does not serve a group.

/// Why a static library's record has no archive.
pub(super) const DEVICE_RUNTIME: &str =
    "its device link holds a copy of CUDA's device runtime, which is never stored";

/// Why a record does not serve.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub reason: String,
    /// Set if the record is sound, and whoever builds can supply what is lacking.
    pub fix: Option<String>,
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self { reason, fix: None }
    }
}

/// Why a group that is built cannot come from the folder.
pub(crate) struct Miss {
    pub group: String,
    pub refusal: Refusal,
    /// Whether the package never meant it to, so that compiling it is no news.
    pub is_expected: bool,
}

impl Miss {
    pub(super) fn expected(group: &str, reason: &str) -> Self {
        Self { group: group.into(), refusal: reason.to_owned().into(), is_expected: true }
    }

    pub(super) fn unexpected(group: &str, refusal: impl Into<Refusal>) -> Self {
        Self { group: group.into(), refusal: refusal.into(), is_expected: false }
    }
}

impl std::fmt::Display for Miss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "the prebuilt kernels do not serve the group `{}`: {}",
            self.group, self.refusal.reason
        )
    }
}
