//! The build script's side of Cargo's protocol.

/// Lines for Cargo, printed only once the build has succeeded, so that they bury no error.
#[derive(Default)]
pub(crate) struct Directives(String);

impl Directives {
    /// The one-colon form, which works whatever `rust-version` the user's package declares.
    /// A value can never start a new line.
    pub fn add(&mut self, key: &str, value: &str) {
        self.0 += &format!("cargo:{key}={}\n", value.replace(['\r', '\n'], " "));
    }

    pub fn warn(&mut self, warning: &str) {
        self.add("warning", warning);
    }

    pub fn into_text(self) -> String {
        self.0
    }
}
