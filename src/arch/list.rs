//! The syntax of architecture lists.

use super::{Arch, Gpu, lspci, tables};
use crate::error::{Error, Result};

/// A list as it was written. [`ArchList::resolve`] gives its meaning for one toolkit.
#[derive(Clone, Debug)]
pub struct ArchList {
    pub(super) items: Vec<Item>,
    /// Where it was written, for messages.
    pub(crate) origin: String,
}

/// A list whose origin is not known yet.
pub struct Items(Vec<Item>);

#[derive(Clone, Debug)]
pub(super) struct Item {
    pub text: String,
    pub subject: Subject,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Subject {
    Target(Arch),
    Generation(&'static str),
    All,
    AllMajor,
    Native,
}

/// What an item says about cubins and PTX.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Unstated,
    Cubin,
    Ptx,
    Both,
}

impl ArchList {
    /// Reads a list; `origin` names the variable, flag or line that holds it.
    pub fn parse(text: &str, origin: &str) -> Result<Self> {
        Ok(Self::from_origin(text.parse().map_err(|error: Error| error.within(origin))?, origin))
    }

    pub fn from_origin(items: Items, origin: &str) -> Self {
        Self { items: items.0, origin: origin.to_owned() }
    }

    /// The same list with CMake's meaning.
    pub fn for_cmake(mut self) -> Self {
        read_as_cmake(&mut self.items);
        self
    }

    /// The list that applies when nobody gave one.
    pub(crate) fn all_major() -> Self {
        let item =
            Item { text: "all-major".into(), subject: Subject::AllMajor, form: Form::Unstated };
        Self { items: vec![item], origin: "the default list".into() }
    }

    pub(crate) fn wants_native(&self) -> bool {
        self.items.iter().any(|item| item.subject == Subject::Native)
    }

    /// The same list with `native` standing for `arch`.
    pub(crate) fn with_native(&self, arch: Arch) -> Self {
        let mut list = self.clone();
        for item in list.items.iter_mut().filter(|item| item.subject == Subject::Native) {
            item.subject = Subject::Target(arch);
        }
        list
    }
}

/// Its items as they were written, in one spelling.
impl std::fmt::Display for ArchList {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&crate::sys::text::join(
            self.items.iter().map(|item| item.text.to_lowercase()),
            ", ",
        ))
    }
}

impl std::str::FromStr for Items {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (text, is_cmakes) = without_setting(text);
        let text = lspci::to_products(text);
        let mut items = Vec::new();
        for part in text.split([',', ';', '；', '，', '、', '\n']) {
            let words = split_words(part);
            let mut words: &[&str] = &Vec::from_iter(words.iter().map(String::as_str));
            while !words.is_empty() {
                // In nvcc's `-gencode arch=compute_80,code=sm_80`, the code says it all.
                let flag = words[0]
                    .trim_start_matches("-gencode")
                    .trim_start_matches("--generate-code")
                    .trim_start_matches('=');
                if flag.is_empty()
                    || flag == "code="
                    || (flag.starts_with("arch=") && text.contains("code="))
                {
                    words = &words[1..];
                    continue;
                }
                let (item, used) = next_item(words)?;
                items.push(item);
                words = &words[used..];
            }
        }
        if items.is_empty() {
            return Err(Error::config("the architecture list is empty")
                .help("name the targets, such as \"80 90\""));
        }
        if text.contains("code=") {
            for item in items.iter_mut().filter(|item| item.form == Form::Unstated) {
                item.form = Form::Cubin;
            }
        }
        let has_suffix = |suffix: &&str| text.to_lowercase().contains(suffix);
        if is_cmakes || ["-real", "-virtual"].iter().any(has_suffix) {
            read_as_cmake(&mut items);
        }
        Ok(Self(items))
    }
}

/// The value, if the list was copied with the name of another tool's setting, as in Spack's
/// `cuda_arch=80`; and whether that tool is CMake.
fn without_setting(text: &str) -> (&str, bool) {
    let Some((name, value)) = text.split_once('=') else { return (text, false) };
    // A shell, Spack and CMake each put something before the name; CMake's type comes after it.
    let mut name = name.trim();
    for prefix in ["export ", "+cuda ", "-D"] {
        name = name.strip_prefix(prefix).unwrap_or(name).trim_start();
    }
    let name = name.split_once(':').map_or(name, |(name, _)| name);
    match name.to_lowercase().as_str() {
        "cmake_cuda_architectures" | "cuda_architectures" | "cudaarchs" => (value, true),
        "cuda_arch" | "torch_cuda_arch_list" | "cuda_compute_cap" => (value, false),
        _ => (text, false),
    }
}

/// The words of `text`. Spaces around the sign of `8.6 + PTX` or `>= 80` do not end one.
fn split_words(text: &str) -> Vec<String> {
    let is_gap = |c: char| c.is_whitespace() || "\"'“”‘’[]\\\u{feff}".contains(c);
    let continues = |last: &str, word: &str| {
        word.starts_with('+')
            || last.ends_with(">=")
            || (last.ends_with('+') && word.eq_ignore_ascii_case("ptx"))
    };
    let mut words: Vec<String> = Vec::new();
    for word in text.split(is_gap).filter(|word| !word.is_empty()) {
        match words.last_mut() {
            Some(last) if continues(last, word) => *last += word,
            _ => words.push(word.to_owned()),
        }
    }
    words
}

/// CMake reads a bare number as cubin and PTX.
fn read_as_cmake(items: &mut [Item]) {
    let is_bare = |item: &&mut Item| {
        item.form == Form::Unstated && item.text.starts_with(|c: char| c.is_ascii_digit())
    };
    for item in items.iter_mut().filter(is_bare) {
        item.form = Form::Both;
    }
}

/// A GPU's name ends before a range, and with the profile that follows "MIG".
fn runs_past_a_name(words: &[&str]) -> bool {
    let has_range = words.iter().any(|word| word.contains(['>', '<']));
    let has_mig_early = words.iter().rev().skip(2).any(|word| word.eq_ignore_ascii_case("mig"));
    has_range || has_mig_early
}

/// The first item of `words`, and how many words it took: a GPU's name can take several.
fn next_item(words: &[&str]) -> Result<(Item, usize)> {
    let prefixes = ["code=", "-arch=", "--gpu-architecture="];
    let (word, form) =
        split_form(prefixes.iter().find_map(|p| words[0].strip_prefix(p)).unwrap_or(words[0]));
    super::check_spelling(&word)?;
    let word = if word == "lovelace" { "ada".to_owned() } else { word };
    let has_surname =
        word == "ada" && words.get(1).is_some_and(|next| split_form(next).0 == "lovelace");
    let form = if has_surname { split_form(words[1]).1 } else { form };
    let item = |subject, form, used: usize| {
        Ok((Item { text: words[..used].join(" "), subject, form }, used))
    };
    let generation =
        tables::chips().iter().find(|chip| chip.generation.eq_ignore_ascii_case(&word));
    match (word.as_str(), word.parse::<Arch>(), generation) {
        ("all", ..) => item(Subject::All, form, 1),
        ("all-major", ..) => item(Subject::AllMajor, form, 1),
        ("common" | "auto", ..) => Err(Error::config(format!(
            "`{}` is a word of CMake's, whose list depends on its version",
            words[0]
        ))
        .help("write `all-major` for every generation, or `native` for this machine's GPUs")),
        ("native", ..) => item(Subject::Native, form, 1),
        (_, Ok(arch), _) if word.starts_with("compute_") => {
            item(Subject::Target(arch), Form::Ptx, 1)
        }
        (_, Ok(arch), _) => item(Subject::Target(arch), form, 1),
        // "Tesla" also starts product names.
        (_, _, Some(chip)) if word != "tesla" => {
            item(Subject::Generation(chip.generation), form, 1 + usize::from(has_surname))
        }
        (_, Err(error), _) if word.len() == 1 || word.starts_with("sm") || word.contains('.') => {
            Err(error)
        }
        _ => {
            // A GPU's name, then: the longest run of words that is one.
            let mut fault = None;
            for used in (1..=words.len().min(8)).rev() {
                let (name, form) = split_form(&words[..used].join(" "));
                if name.ends_with('+') || runs_past_a_name(&words[..used]) {
                    continue;
                }
                match Gpu::product(&name) {
                    Ok(gpu) => {
                        return item(Subject::Target(Arch::plain(gpu.capability())), form, used);
                    }
                    Err(candidates) if candidates.is_empty() => {}
                    // A lone "RTX" fits too many to be worth listing.
                    Err(_) if used == 1 && words.len() > 1 => {}
                    Err(candidates) => _ = fault.get_or_insert((used, candidates)),
                }
            }
            let (used, candidates) = fault.unwrap_or((words.len(), Vec::new()));
            Err(Gpu::unknown(&words[..used].join(" "), candidates))
        }
    }
}

fn split_form(word: &str) -> (String, Form) {
    let lower = word.to_lowercase();
    let suffixes = [("+ptx", Form::Both), ("-real", Form::Cubin), ("-virtual", Form::Ptx)];
    let split =
        suffixes.iter().find_map(|&(end, form)| Some((lower.strip_suffix(end)?.to_owned(), form)));
    split.unwrap_or((lower, Form::Unstated))
}
