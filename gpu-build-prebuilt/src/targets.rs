//! A list of targets from the environment, and the stored output that answers it.
//!
//! gpu-build decides which image serves a target. The index only has its answers: targets that get
//! the same files form a class, and each combination of classes has an output.

use crate::env::Env;
use crate::error::{Error, Result};
use crate::index::Node;

/// The variables that set the targets of every crate. The first that is set counts.
pub const LIST_VARIABLES: [&str; 3] = ["GPU_BUILD_ARCHS", "CUDA_COMPUTE_CAP", "CUDAARCHS"];

/// Holds the value of `CUDA_COMPUTE_CAP` where `cargo gpu-build exec` assumed it, for other tools.
pub const ASSUMED_VARIABLE: &str = "GPU_BUILD_ASSUMED_COMPUTE_CAP";

/// The first of `LIST_VARIABLES` that the user has set, and its value.
pub fn list_variable(env: &Env<'_>) -> Option<(&'static str, String)> {
    let is_assumed = |(name, text): &(&str, String)| {
        *name == "CUDA_COMPUTE_CAP" && env.get(ASSUMED_VARIABLE).as_ref() == Some(text)
    };
    let mut set = LIST_VARIABLES.into_iter().filter_map(|name| Some((name, env.get(name)?)));
    set.find(|variable| !is_assumed(variable))
}

/// The images that a list asks for, by their targets, such as `90a`.
pub(crate) struct List {
    variable: &'static str,
    cubins: Vec<String>,
    ptx: Vec<String>,
    /// Whether it says nothing of PTX, and so implies some.
    implies_ptx: bool,
}

impl List {
    /// Takes numbers in gpu-build's spellings, but no names of GPUs.
    pub fn from_env(env: &Env<'_>) -> Result<Option<Self>> {
        let parse =
            |(variable, text): (_, String)| Self::parse(variable, &text.to_ascii_lowercase());
        list_variable(env).map(parse).transpose()
    }

    fn parse(variable: &'static str, text: &str) -> Result<Self> {
        let mut list = Self { variable, cubins: Vec::new(), ptx: Vec::new(), implies_ptx: true };
        // CMake reads a bare number as cubin and PTX.
        let is_cmakes =
            variable == "CUDAARCHS" || text.contains("-real") || text.contains("-virtual");
        for word in text.split([',', ';', ' ', '\t', '\r', '\n', '"', '\'']) {
            if word.is_empty() {
                continue;
            }
            let (name, suffix) = word.split_at(word.find(['+', '-']).unwrap_or(word.len()));
            let (prefix, number) = name.split_at(name.find(char::is_numeric).unwrap_or_default());
            let (has_cubin, has_ptx) = match (prefix, suffix) {
                ("compute_", "") | ("" | "sm" | "sm_", "-virtual") => (false, true),
                ("" | "sm" | "sm_", "+ptx") => (true, true),
                ("", "") if is_cmakes => (true, true),
                ("" | "sm" | "sm_", "" | "-real") => (true, false),
                _ => return Err(list.not_a_number(word)),
            };
            let target = target_of(number).ok_or_else(|| list.not_a_number(word))?;
            list.implies_ptx &= !has_ptx && suffix.is_empty();
            if has_cubin {
                list.cubins.push(target.clone());
            }
            if has_ptx {
                list.ptx.push(target);
            }
        }
        if list.cubins.is_empty() && list.ptx.is_empty() {
            return Err(list.not_a_number(text));
        }
        for plain in &list.cubins {
            if list.cubins.contains(&format!("{plain}f")) {
                let message = format!("nvcc cannot put both {plain} and {plain}f in one binary");
                return Err(Error::usage(message).within(variable).help("keep one of the two"));
            }
        }
        Ok(list)
    }

    fn not_a_number(&self, word: &str) -> Error {
        let word: String = word.chars().take(40).collect();
        Error::usage(format!("{} has `{word}`, which is not the number of a target", self.variable))
            .help("write it like 86 or 8.6, or unset the variable")
    }

    /// The images that must be served, such as `sm_80`. PTX that is only implied is no demand.
    pub fn demands(&self) -> Vec<String> {
        let mut images = Vec::new();
        for (kind, targets) in [("sm", &self.cubins), ("compute", &self.ptx)] {
            for target in targets {
                images.push(format!("{kind}_{target}"));
            }
        }
        images
    }

    /// The position of its output in the index.
    pub fn output<'a>(&self, selection: Node<'a>) -> Result<Node<'a>> {
        let classes = selection.get("classes").items();
        let mut wanted = Vec::new();
        for image in self.demands() {
            let Some(class) = classes.iter().position(|it| it.texts().contains(&&*image)) else {
                let mut served = Vec::new();
                for class in &classes {
                    served.extend(class.texts());
                }
                return Err(self.unserved(&format!(
                    "the target {image} is missing (from {}); the folder serves {}",
                    self.variable,
                    served.join(" ")
                )));
            };
            wanted.push(class);
        }
        for combination in selection.get("combinations").items() {
            let own = combination.get("classes").numbers();
            if own.iter().all(|it| wanted.contains(it)) && wanted.iter().all(|it| own.contains(it))
            {
                return Ok(combination.get("output"));
            }
        }
        Err(self.unserved(&format!(
            "the folder serves each target in {}, but not this combination of them",
            self.variable
        )))
    }

    fn unserved(&self, message: &str) -> Error {
        Error::new(message.to_owned())
            .help(&format!("unset {}, to take the package's own targets", self.variable))
    }

    /// All its images, in gpu-build's order. `offered` has the targets of the folder's toolkit, and
    /// `gpus` the capabilities that implied PTX is to cover.
    pub fn images(&self, offered: Node<'_>, gpus: &[usize]) -> Vec<String> {
        let mut images = Vec::new();
        let mut plain = Vec::new();
        let mut uncovered = gpus.to_vec();
        for target in offered.items() {
            let name = target.get("name").text();
            if self.cubins.iter().any(|cubin| cubin == name) {
                images.push(format!("sm_{name}"));
                plain.extend(name.parse::<usize>());
                let covered = target.get("runs-on").numbers();
                uncovered.retain(|gpu| !covered.contains(gpu));
            }
        }
        let implied = if self.implies_ptx { implied_ptx(&plain, &uncovered) } else { Vec::new() };
        for target in offered.items() {
            let name = target.get("name").text();
            let is_implied = name.parse().is_ok_and(|number| implied.contains(&number));
            if is_implied || self.ptx.iter().any(|ptx| ptx == name) {
                images.push(format!("compute_{name}"));
            }
        }
        images
    }
}

/// `90a` for `90a` or `9.0a`.
fn target_of(text: &str) -> Option<String> {
    let number = text.strip_suffix(['a', 'f']).unwrap_or(text);
    let digits = match number.split_once('.') {
        Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
        _ => number.to_owned(),
    };
    let is_number = (2..=3).contains(&digits.len()) && digits.bytes().all(|it| it.is_ascii_digit());
    is_number.then(|| digits + &text[number.len()..])
}

/// The targets whose PTX a list implies, of its `plain` ones, which are sorted. A GPU that no cubin
/// fits gets that of the nearest target below it, and the highest target's serves future GPUs.
pub fn implied_ptx<T: Copy + Ord>(plain: &[T], uncovered_gpus: &[T]) -> Vec<T> {
    let mut implied = Vec::new();
    for gpu in uncovered_gpus {
        implied.extend(plain.iter().rfind(|target| *target < gpu));
    }
    implied.extend(plain.last());
    implied
}

/// The value of `gpu_info::TARGETS`.
pub fn rust_array(images: &[String]) -> String {
    format!("{images:?}")
}
