//! Jetson boards. Many have no nvidia-smi, and their driver changes only with the whole system.

use std::path::Path;

use crate::arch::{Capability, CudaVersion};
use crate::error::{Error, Result};
use crate::sys::text::number_after;

/// Each system-on-chip as the device tree names it, and its GPU.
const CHIPS: [(&str, &str, Capability); 5] = [
    ("nvidia,tegra210", "Tegra X1", Capability::new(5, 3)),
    ("nvidia,tegra186", "Tegra X2", Capability::new(6, 2)),
    ("nvidia,tegra194", "Jetson Xavier", Capability::new(7, 2)),
    ("nvidia,tegra234", "Jetson Orin", Capability::new(8, 7)),
    ("nvidia,tegra264", "Jetson Thor", Capability::new(11, 0)),
];

/// The name and capability of the built-in GPU, on the system whose top folder is `root`.
pub fn gpu(root: &Path) -> Option<(&'static str, Capability)> {
    let compatible = std::fs::read_to_string(root.join("proc/device-tree/compatible")).ok()?;
    let is_listed = |chip: &str| compatible.split('\0').any(|entry| entry == chip);
    let (_, name, capability) = CHIPS.into_iter().find(|(chip, ..)| is_listed(chip))?;
    Some((name, capability))
}

/// A release of the Jetson's system that cannot run code from the default toolkit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JetPack {
    Four,
    Five,
    Six,
}

impl JetPack {
    /// This machine's.
    pub fn here() -> Option<Self> {
        Self::under(Path::new("/"))
    }

    /// The last one for a board that later ones dropped.
    pub fn last_for(gpu: Capability) -> Option<Self> {
        match (gpu.major, gpu.minor) {
            (5, 3) | (6, 2) => Some(Self::Four),
            (7, 2) => Some(Self::Five),
            _ => None,
        }
    }

    fn under(root: &Path) -> Option<Self> {
        let text = std::fs::read_to_string(root.join("etc/nv_tegra_release")).ok()?;
        match number_after(&text, "# R")?.parse::<u32>().ok()? {
            31 | 32 => Some(Self::Four),
            34 | 35 => Some(Self::Five),
            36 => Some(Self::Six),
            _ => None,
        }
    }

    /// Whether it can run code from `release`, with NVIDIA's upgrade package if need be.
    pub fn runs(self, release: CudaVersion) -> bool {
        match self {
            Self::Four => release <= CudaVersion::new(10, 2),
            Self::Five => release <= CudaVersion::new(12, 2),
            Self::Six => release.major <= 12,
        }
    }

    /// Fails if it cannot run code from `release`.
    pub fn check(self, release: CudaVersion) -> Result<()> {
        if self.runs(release) {
            return Ok(());
        }
        let message = format!("this Jetson cannot run code from CUDA {release}");
        Err(Error::toolkit(message).help(self.advice()))
    }

    /// How to get a toolkit that gpu-build drives and whose code runs here.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Four => {
                "JetPack 4 runs nothing newer than CUDA 10.2, so gpu-build cannot build for it. A \
                 Xavier can move to JetPack 5; for a Nano, TX1 or TX2, use its nvcc directly"
            }
            Self::Five => {
                "JetPack 5 runs nothing newer than CUDA 12.2. Install cuda-toolkit-12-2 and \
                 cuda-compat-12-2 from NVIDIA's CUDA repository for Jetson, build with \
                 NVCC=/usr/local/cuda-12.2/bin/nvcc, and run programs with \
                 LD_LIBRARY_PATH=/usr/local/cuda-12.2/compat"
            }
            Self::Six => {
                "JetPack 6 runs nothing newer than CUDA 12. Get its own toolkit with `apt install \
                 nvidia-jetpack`, and build with NVCC=/usr/local/cuda/bin/nvcc"
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files::write_if_changed;
    use crate::toolkit::installed::DEFAULT;

    #[test]
    fn a_board_is_known_by_its_device_tree_and_its_release_file() {
        for (chip, l4t, capability, jetpack) in [
            ("tegra210", 32, Some("5.3"), Some(JetPack::Four)),
            ("tegra194", 35, Some("7.2"), Some(JetPack::Five)),
            ("tegra234", 36, Some("8.7"), Some(JetPack::Six)),
            ("tegra264", 38, Some("11.0"), None),
            ("tegra2340", 99, None, None),
        ] {
            let root = tempfile::tempdir().unwrap();
            let root = root.path();
            assert_eq!((gpu(root), JetPack::under(root)), (None, None));
            let compatible = format!("nvidia,p3737-0000+p3701-0005\0nvidia,{chip}\0");
            write_if_changed(&root.join("proc/device-tree/compatible"), compatible).unwrap();
            let release = format!("# R{l4t} (release), REVISION: 4.1, BOARD: generic\n");
            write_if_changed(&root.join("etc/nv_tegra_release"), release).unwrap();

            assert_eq!(gpu(root).map(|(_, found)| found.to_string()).as_deref(), capability);
            assert_eq!(JetPack::under(root), jetpack);
        }
    }

    #[test]
    fn no_jetpack_is_sent_to_a_toolkit_that_it_cannot_run() {
        for jetpack in [JetPack::Four, JetPack::Five, JetPack::Six] {
            assert!(!jetpack.runs(DEFAULT) && !jetpack.advice().contains("toolkit install"));
        }
        assert!(JetPack::Five.check(CudaVersion::new(12, 2)).is_ok());
        assert!(!JetPack::Four.runs(crate::toolkit::OLDEST));
    }
}
