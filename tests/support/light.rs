//! Crates that gpu-build-prebuilt serves.

use super::{REPO, Sandbox};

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
}
