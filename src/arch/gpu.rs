//! GPUs by the names that people and `nvidia-smi` give them.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use super::product_name::{self, words};
use super::{Arch, lspci, tables};
use crate::arch::Capability;
use crate::error::{Error, Result};
use crate::sys::text::{check_length, join, rows};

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
        let mut wanted = if product_name::is_specific(name) { words(name) } else { Vec::new() };
        let mut found = matching(&wanted);
        // A variant that the table lacks is most likely the same chip as its base model.
        let is_guess = found.is_empty();
        while found.is_empty() && wanted.pop_if(|word| product_name::is_variant(word)).is_some() {
            found = matching(&wanted);
        }
        match found.first() {
            Some(first) if found.iter().all(|gpu| gpu.capability == first.capability) => Ok(Self {
                name: name.trim().to_owned(),
                confirmed: first.confirmed && !is_guess,
                ..**first
            }),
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
        Error::config(format!(
            "`{name}` is not a known GPU or target; the nearest are {}",
            list(&near)
        ))
        .help(
            "give a target such as 86 or 90a, or the compute capability: `nvidia-smi \
             --query-gpu=compute_cap --format=csv` prints it",
        )
    }
}

/// The products of exactly these words, or else all that have them among theirs.
fn matching(wanted: &[String]) -> Vec<&'static Gpu> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let exact = products_where(|name| name == wanted);
    if !exact.is_empty() {
        return exact;
    }
    let of_same_form =
        products_where(|name| is_short_for(wanted, name) && is_laptop(name) == is_laptop(wanted));
    if !of_same_form.is_empty() {
        return of_same_form;
    }
    products_where(|name| is_short_for(wanted, name))
}

fn products_where(fits: impl Fn(&[String]) -> bool) -> Vec<&'static Gpu> {
    PRODUCTS.iter().filter(|product| fits(&product.words)).map(|product| &product.gpu).collect()
}

/// Whether `name` has all the words of `short`, in their order.
fn is_short_for(short: &[String], name: &[String]) -> bool {
    // People leave out a brand only for GeForce: "4090" is a GPU, and "8000" is a number.
    let is_number = short.len() == 1 && short[0].parse::<u32>().is_ok();
    if is_number && !is_geforce(name) {
        return false;
    }
    let mut rest = name.iter();
    short.iter().all(|word| rest.any(|other| other == word))
}

/// Workstation cards are called RTX too, but have round numbers or a letter first.
fn is_geforce(name: &[String]) -> bool {
    let starts_with_number = name[0].starts_with(|c: char| c.is_ascii_digit());
    let has_series = ["rtx", "gtx", "gt"].contains(&name[0].as_str());
    let has_model = name.get(1).is_some_and(|model| model.len() > 2 && !model.ends_with("00"));
    starts_with_number || (has_series && has_model)
}

/// "M2000M" and "RTX 3050 A" are laptops' chips, and not those of "M2000" and "3050".
fn is_laptop(name: &[String]) -> bool {
    name.last().is_some_and(|word| word == "m" || word == "a")
}

impl From<Capability> for Gpu {
    fn from(capability: Capability) -> Self {
        Self { name: capability.to_string(), capability, confirmed: true }
    }
}

/// In bytes. A whole line of lspci fits.
const MAX_NAME: usize = 256;

impl FromStr for Gpu {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        check_length("the GPU's name", text, MAX_NAME)?;
        let named = |capability| Self { name: text.trim().to_owned(), capability, confirmed: true };
        let text = &lspci::to_products(text);
        super::check_spelling(text)?;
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
            ("NVIDIA GeForce RTX 5090 D", "12.0"),
            ("NVIDIA GeForce RTX 5090 D v2", "12.0"),
            ("NVIDIA GeForce RTX 5080 SUPER", "12.0"),
            ("NVIDIA RTX 5880 Ada Generation", "8.9"),
            ("NVIDIA RTX 500 Ada Generation Laptop GPU", "8.9"),
            ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "12.0"),
            ("NVIDIA RTX Pro 6000 Blackwell DC-96Q", "12.0"),
            ("NVIDIA GH200 144G HBM3e", "9.0"),
            ("NVIDIA H20-3e", "9.0"),
            ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", "9.0"),
            ("NVIDIA H100XM-80C", "9.0"),
            ("nvidia-h100-mega-80gb", "9.0"),
            ("NVIDIA A10-8Q", "8.6"),
            ("NVIDIA RTXA6000-48Q", "8.6"),
            ("GRID A100D-1-10C", "8.0"),
            ("NVIDIA A100-PG509-200", "8.0"),
            ("A100 80 GB", "8.0"),
            ("GRID V100DX-16Q", "7.0"),
            ("GRID RTX6000P-24Q", "7.5"),
            ("Tesla V100-SXM2-32GB-LS", "7.0"),
            ("Orin (nvgpu)", "8.7"),
            ("NVIDIA Thor", "11.0"),
            ("NVIDIA Tegra X1", "5.3"),
            ("NVIDIA Jetson Orin Nano Super Developer Kit", "8.7"),
            ("NVIDIA T4G", "7.5"),
            ("nvidia-tesla-t4-vws", "7.5"),
            ("NVIDIA® GeForce® GTX 1650 Ti with Max-Q Design", "7.5"),
            ("Tesla K40c", "3.5"),
            ("M2000", "5.2"),
            ("Quadro M2000M", "5.0"),
            ("GTX 750", "5.0"),
            ("4090", "8.9"),
            ("3050", "8.6"),
            ("NVIDIA PG506-232", "8.0"),
            ("TITAN X (Pascal)", "6.1"),
            ("Jetson AGX Thor", "11.0"),
            ("NVIDIA Jetson AGX Thor Developer Kit", "11.0"),
            ("Jetson Thor T5000", "11.0"),
            ("NVIDIA RTX 6000D", "12.0"),
            ("RTX Spark", "12.1"),
            ("NVIDIA RTX Spark N1X (6144-core Blackwell RTX GPU)", "12.1"),
            ("GA102GL [A10]", "8.6"),
            ("GA104 [GeForce RTX 3060 Ti Lite Hash Rate]", "8.6"),
            ("TU102 [GeForce RTX 2080 Ti Rev. A]", "7.5"),
            ("GH100 [GH200 120GB / 480GB]", "9.0"),
            ("TU102GL [Quadro RTX 6000/8000]", "7.5"),
            ("GB203M / GN22 [GeForce RTX 5090 Max-Q / Mobile]", "12.0"),
            ("00:1e.0 3D controller: NVIDIA Corporation TU104GL [Tesla T4] (rev a1)", "7.5"),
            ("3D controller [0302]: NVIDIA Corporation AD104GL [L4] [10de:27b8] (rev a1)", "8.9"),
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
            ("RTX 3000", "Quadro RTX 3000 (7.5)"),
            ("RTX 3000", "RTX 3000 Ada (8.9)"),
            ("1200", "write 120"),
            ("1030", "write 103"),
            ("750", "write 75"),
            (">=80", "write 80"),
            ("80+", "write 80"),
            ("8000", "not a known GPU"),
            ("Blackwell", "not a known GPU"),
        ] {
            let message = name.parse::<Gpu>().unwrap_err().to_string();
            assert!(message.contains(expected), "{name}: {message}");
        }
    }
}
