//! Crates that gpu-build-prebuilt serves.

use std::path::Path;

use super::{REPO, Sandbox, snapshot};

const LIGHT_SCRIPT: &str = r#"fn main() {
    #[cfg(feature = "from-source")]
    gpu_build::run();
    #[cfg(not(feature = "from-source"))]
    gpu_build_prebuilt::run();
}
"#;

impl Sandbox {
    /// As `package`, with a prebuilt folder, and with these `features` besides `from-source`.
    pub fn light_package(&self, features: &str, metadata: &str, main: &str) -> &Self {
        self.package(&format!("prebuilt = \"prebuilt\"\n{metadata}"), main);
        let light = format!("{REPO}/gpu-build-prebuilt");
        let dependencies = format!(
            "[features]\nfrom-source = [\"dep:gpu-build\"]\n{features}\n[build-dependencies]\n\
             gpu-build-prebuilt = {{ version = \"0.1\", path = {light:?} }}\n\
             gpu-build = {{ version = \"0.1\", optional = true, "
        );
        self.replace("Cargo.toml", "[build-dependencies]\ngpu-build = { ", &dependencies);
        self.write("build.rs", LIGHT_SCRIPT)
    }

    /// The crate in `tests/released/prebuilt-light`. `light` and `full` say where our two packages
    /// are, as in `path = "…"`.
    pub fn released_light_package(&self, light: &str, full: &str) -> &Self {
        for (name, content) in snapshot(&Path::new(REPO).join("tests/released/prebuilt-light")) {
            self.write(name.to_str().unwrap().trim_end_matches(".in"), content);
        }
        self.replace("Cargo.toml", "{{light}}", light);
        self.replace("Cargo.toml", "{{full}}", full);
        self.write("Cargo.lock", std::fs::read(Path::new(REPO).join("Cargo.lock")).unwrap())
    }
}
