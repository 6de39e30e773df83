//! The syntax of architecture lists.

use super::{Arch, Gpu, lspci, tables};
use crate::error::{Error, Result};
use crate::sys::text::check_length;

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

/// In bytes. `-gencode` flags for every target take fewer than half of this.
const MAX_LIST: usize = 4096;

impl std::str::FromStr for Items {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        check_length("the list of targets", text, MAX_LIST)?;
        let (text, is_cmakes) = without_setting(text);
        let text = lspci::to_products(text);
        let has_code = text.contains("code=");
        let mut items = Vec::new();
        for part in text.split([',', ';', '；', '，', '、', '\n']) {
            let words = split_words(part);
            let mut words: &[&str] = &Vec::from_iter(words.iter().map(String::as_str));
            while !words.is_empty() {
                if is_gencode_filler(words[0], has_code) {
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
        if has_code {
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

/// Whether `word` is a part of nvcc's `-gencode arch=compute_80,code=sm_80` that names no image.
/// Where there is a `code=`, that alone says what is built.
fn is_gencode_filler(word: &str, has_code: bool) -> bool {
    let rest = word
        .trim_start_matches("-gencode")
        .trim_start_matches("--generate-code")
        .trim_start_matches('=');
    rest.is_empty() || rest == "code=" || (rest.starts_with("arch=") && has_code)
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
    let (word, form) = split_form(without_option(words[0]));
    super::check_spelling(&word)?;
    // "Ada Lovelace" is the one generation whose name has two words.
    if (word == "ada" || word == "lovelace")
        && let Some(subject) = generation("ada")
    {
        let second = words.get(1).map(|next| split_form(next));
        return Ok(match second {
            Some((next, form)) if next == "lovelace" => (Item::new(&words[..2], subject, form), 2),
            _ => (Item::new(&words[..1], subject, form), 1),
        });
    }
    let Some(subject) = subject_of(&word, words[0])? else {
        return next_product(words);
    };
    let form = if word.starts_with("compute_") { Form::Ptx } else { form };
    Ok((Item::new(&words[..1], subject, form), 1))
}

impl Item {
    fn new(words: &[&str], subject: Subject, form: Form) -> Self {
        Self { text: words.join(" "), subject, form }
    }
}

/// The value, if `word` was copied from nvcc's command line with its option.
fn without_option(word: &str) -> &str {
    let options = ["code=", "-arch=", "--gpu-architecture="];
    options.iter().find_map(|option| word.strip_prefix(option)).unwrap_or(word)
}

/// What a lower-case word means by itself. `None` if it may start the name of a product.
fn subject_of(word: &str, as_written: &str) -> Result<Option<Subject>> {
    match word {
        "all" => return Ok(Some(Subject::All)),
        "all-major" => return Ok(Some(Subject::AllMajor)),
        "native" => return Ok(Some(Subject::Native)),
        "common" | "auto" => {
            let message =
                format!("`{as_written}` is a word of CMake's, whose list depends on its version");
            let help =
                "write `all-major` for every generation, or `native` for this machine's GPUs";
            return Err(Error::config(message).help(help));
        }
        // It is a generation, but people mean the brand, as in "Tesla T4".
        "tesla" => return Ok(None),
        _ => {}
    }
    let looks_like_a_target = word.len() == 1 || word.starts_with("sm") || word.contains('.');
    match word.parse::<Arch>() {
        Ok(arch) => Ok(Some(Subject::Target(arch))),
        Err(error) if looks_like_a_target => Err(error),
        Err(_) => Ok(generation(word)),
    }
}

fn generation(word: &str) -> Option<Subject> {
    let chip = tables::chips().iter().find(|chip| chip.generation.eq_ignore_ascii_case(word))?;
    Some(Subject::Generation(chip.generation))
}

/// The longest run of leading words that names one GPU, and its length.
fn next_product(words: &[&str]) -> Result<(Item, usize)> {
    const MAX_WORDS: usize = 8;
    let mut longest_ambiguous = None;
    for used in (1..=words.len().min(MAX_WORDS)).rev() {
        let run = &words[..used];
        let (name, form) = split_form(&run.join(" "));
        if name.ends_with('+') || runs_past_a_name(run) {
            continue;
        }
        match Gpu::product(&name) {
            Ok(gpu) => {
                let subject = Subject::Target(Arch::plain(gpu.capability()));
                return Ok((Item::new(run, subject, form), used));
            }
            Err(candidates) if candidates.is_empty() => {}
            // A lone "RTX" fits too many to be worth listing.
            Err(_) if used == 1 && words.len() > 1 => {}
            Err(candidates) => {
                longest_ambiguous.get_or_insert((run, candidates));
            }
        }
    }
    let (run, candidates) = longest_ambiguous.unwrap_or((words, Vec::new()));
    Err(Gpu::unknown(&run.join(" "), candidates))
}

/// `word` in lower case without a suffix such as `+PTX`, and what that suffix asks for.
fn split_form(word: &str) -> (String, Form) {
    let lower = word.to_lowercase();
    let suffixes = [("+ptx", Form::Both), ("-real", Form::Cubin), ("-virtual", Form::Ptx)];
    let split =
        suffixes.iter().find_map(|&(end, form)| Some((lower.strip_suffix(end)?.to_owned(), form)));
    split.unwrap_or((lower, Form::Unstated))
}
