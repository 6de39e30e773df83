//! GPUs by the names that people and `nvidia-smi` give them.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use super::{Arch, tables};
use crate::arch::Capability;
use crate::error::{Error, Result};
use crate::sys::text::{join, rows};

/// A GPU, parsed from a product name or a compute capability.
///
/// ```
/// use gpu_build::Gpu;
/// for name in ["rtx3080", "NVIDIA GeForce RTX 3080 Laptop GPU", "8.6", "sm_86"] {
///     assert_eq!(name.parse::<Gpu>()?.capability().to_string(), "8.6");
/// }
/// # Ok::<(), gpu_build::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    name: String,
    capability: Capability,
    /// Whether a source confirms that this product has this capability.
    pub(crate) confirmed: bool,
}

struct Product {
    gpu: Gpu,
    words: Vec<String>,
}

static PRODUCTS: LazyLock<Vec<Product>> = LazyLock::new(|| {
    let mut products = Vec::new();
    for row in rows(include_str!("data/gpus.tsv")) {
        let Ok(capability) = row[0].parse() else { continue };
        products.extend(row[2].split(", ").map(|name| Product {
            gpu: Gpu { name: name.to_owned(), capability, confirmed: row[1] != "?" },
            words: words(name),
        }));
    }
    products
});

impl Gpu {
    /// The compute capability.
    pub fn capability(&self) -> Capability {
        self.capability
    }

    /// Looks up a product; `Err` holds the candidates if the name fits none or several.
    pub(super) fn product(name: &str) -> Result<Self, Vec<&'static Gpu>> {
        let wanted = words(name);
        let select = |fits: &dyn Fn(&[String]) -> bool| -> Vec<&'static Gpu> {
            PRODUCTS
                .iter()
                .filter(|p| !wanted.is_empty() && fits(&p.words))
                .map(|p| &p.gpu)
                .collect()
        };
        let mut found = select(&|have| have == wanted);
        if found.is_empty() {
            found = select(&|have| {
                let mut have = have.iter();
                wanted.iter().all(|word| have.any(|other| other == word))
            });
        }
        match found.first() {
            Some(first) if found.iter().all(|gpu| gpu.capability == first.capability) => {
                Ok(Self { name: name.trim().to_owned(), ..(*first).clone() })
            }
            _ => Err(found),
        }
    }

    pub(super) fn unknown(name: &str, candidates: Vec<&Gpu>) -> Error {
        let list =
            |gpus: &[&Gpu]| join(gpus.iter().map(|g| format!("{g} ({})", g.capability)), ", ");
        if !candidates.is_empty() {
            return Error::config(format!("`{name}` could be several GPUs: {}", list(&candidates)))
                .help("give the full name or the compute capability");
        }
        let wanted = words(name).concat();
        let distance = |product: &&Product| strsim::levenshtein(&wanted, &product.words.concat());
        let mut near: Vec<&Product> = PRODUCTS.iter().collect();
        near.sort_by_cached_key(distance);
        let near: Vec<&Gpu> = near.iter().take(4).map(|product| &product.gpu).collect();
        Error::config(format!("`{name}` is not a known GPU or target; the nearest are {}", list(&near)))
            .help("give a target such as 86 or 90a, or the compute capability: `nvidia-smi --query-gpu=compute_cap --format=csv` prints it")
    }
}

/// The parts of a name that identify the chip, split where letters meet digits.
fn words(name: &str) -> Vec<String> {
    const NOISE: &[&str] = &[
        "nvidia",
        "geforce",
        "tesla",
        "laptop",
        "mobile",
        "gpu",
        "pcie",
        "nvl",
        "generation",
        "edition",
        "server",
        "workstation",
        "with",
        "max",
        "q",
        "design",
        "sff",
    ];
    let is_packaging = |word: &str| {
        let unit = word.trim_start_matches(|c: char| c.is_ascii_digit());
        NOISE.contains(&word)
            || word.starts_with("sxm")
            || word.starts_with("hbm")
            || (unit == "gb" && unit != word)
    };
    let lower = name.to_lowercase();
    let parts = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_packaging(word));
    let runs = parts
        .flat_map(|part| part.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()));
    runs.map(|run| String::from_utf8_lossy(run).into_owned()).collect()
}

impl From<Capability> for Gpu {
    fn from(capability: Capability) -> Self {
        Self { name: capability.to_string(), capability, confirmed: true }
    }
}

impl FromStr for Gpu {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = |capability| Self { name: text.trim().to_owned(), capability, confirmed: true };
        match (text.parse::<Arch>().map(Arch::capability), Self::product(text)) {
            (Ok(capability), _) if tables::chip(capability).is_some() => Ok(named(capability)),
            (Ok(capability), _) if text.contains('.') && is_release(capability) => {
                Err(Error::config(format!("{text} is a CUDA version, not a compute capability"))
                    .help("name the GPU, such as \"RTX 4090\", or its capability, such as 8.9"))
            }
            (Err(error), _) if text.trim().len() == 1 => Err(error),
            (_, Ok(gpu)) => Ok(gpu),
            // A GPU newer than the tables.
            (Ok(capability), _) if capability.major >= 10 && capability.major < 20 => {
                Ok(named(capability))
            }
            (_, Err(candidates)) => Err(Self::unknown(text, candidates)),
        }
    }
}

/// Whether this number is also that of a CUDA release.
pub(super) fn is_release(number: Capability) -> bool {
    let same =
        |r: &tables::Release| (r.version.major, r.version.minor) == (number.major, number.minor);
    tables::releases().iter().any(same)
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_as_people_and_drivers_write_them() {
        for (name, capability) in [
            ("rtx3080", "8.6"),
            ("A100-SXM4-80GB", "8.0"),
            ("Tesla T4", "7.5"),
            ("NVIDIA H100 80GB HBM3", "9.0"),
            ("Tesla V100-PCIE-16GB", "7.0"),
            ("NVIDIA RTX 6000 Ada Generation", "8.9"),
            ("RTX PRO 6000 Blackwell Server Edition", "12.0"),
            ("GB200", "10.0"),
            ("K2200", "5.0"),
            ("GTX TITAN X", "5.2"),
            ("TITAN X", "6.1"),
            ("Jetson Nano", "5.3"),
            ("Jetson Orin Nano", "8.7"),
            ("Jetson T4000", "11.0"),
            ("GeForce 210", "1.2"),
            ("970", "5.2"),
            ("100", "10.0"),
            ("sm_130", "13.0"),
        ] {
            assert_eq!(name.parse::<Gpu>().unwrap().capability().to_string(), capability, "{name}");
        }
    }

    #[test]
    fn doubtful_names_list_the_candidates() {
        for (name, expected) in [
            ("RTX 4000", "Quadro RTX 4000 (7.5)"),
            ("Nano", "Jetson Orin Nano (8.7)"),
            ("GT 730", "GT 730 (2.1)"),
            ("RTX 3095", "RTX 3090 (8.6)"),
            ("12.4", "CUDA version"),
            ("8", "8.0"),
            ("", "not a known GPU"),
        ] {
            let message = name.parse::<Gpu>().unwrap_err().to_string();
            assert!(message.contains(expected), "{name}: {message}");
        }
    }
}
