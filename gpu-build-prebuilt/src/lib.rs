//! The part of gpu-build that the users of a prebuilt crate need.

mod cargo;
mod download;
mod env;
mod error;
mod files;
mod url;

pub use error::Error;

/// What gpu-build shares with this package. It is no public API: gpu-build depends on this very version.
#[doc(hidden)]
pub mod shared {
    pub use crate::cargo::{Network, is_offline};
    pub use crate::download::{Pin, Server, fetch};
    pub use crate::env::Env;

    pub mod url {
        pub use crate::url::{hide_secrets, hide_secrets_of, public};
    }
}
