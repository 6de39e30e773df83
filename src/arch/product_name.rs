//! Takes a product's name apart: brand, model, edition, memory, form and partition.
//!
//! Only the model and its generation tell the chip, so the rest is dropped.

const BRANDS: &str = "nvidia geforce tesla hgx drive nvgpu";
const FORMS: &str = "laptop mobile notebook embedded gpu pcie pci nvl sff fhhl dgxs mega vws dc \
                     ls oem lhr generation edition server workstation with max q design developer \
                     kit tensor core superchip lovelace";
/// Products that are known without a number.
const NAMES: [&str; 8] = ["orin", "xavier", "thor", "nano", "spark", "titan", "ada", "rubin"];

/// The parts of a name that identify the chip, split where letters meet digits.
pub(super) fn words(name: &str) -> Vec<String> {
    let name = in_one_spelling(name);
    let tokens = tokens_before_partition(&name);
    let mut words: Vec<String> = Vec::new();
    for (index, &token) in tokens.iter().enumerate() {
        let is_memory = index > 0 && is_memory(token, tokens.get(index + 1).copied());
        // A board's code, such as `PG506-232`, is dropped after a model, and kept if it is the model.
        let is_board = !words.is_empty() && is_board(token);
        let ends_board_code = index > 0
            && tokens[index - 1].starts_with("pg5")
            && words.first().is_some_and(|first| first != "pg");
        if !(is_memory || is_board || ends_board_code || is_brand_or_form(token)) {
            words.extend(letters_and_digits(token));
        }
    }
    words
}

fn in_one_spelling(name: &str) -> String {
    // The driver ends an RTX Spark's name with `(6144-core Blackwell RTX GPU)`.
    let name = name.rsplit_once('(').filter(|(_, end)| end.contains("-core")).map_or(name, |n| n.0);
    let name = name.to_lowercase().replace("tegra x", "jetson tx").replace("tegra", "jetson");
    // The virtual GPUs of the first RTX generation lack its brand, and may mark a passive cooler.
    name.replace("grid rtx", "quadro rtx").replace("000p-", "000-").replace("grid ", "")
}

/// The runs of letters and digits, without the profile of a MIG instance or a virtual GPU.
fn tokens_before_partition(name: &str) -> Vec<&str> {
    let all = name.split(|c: char| !c.is_alphanumeric()).filter(|token| !token.is_empty());
    let mut tokens = Vec::from_iter(all.take_while(|token| *token != "mig"));
    tokens.truncate(tokens.len().saturating_sub(virtual_profile_length(name)));
    tokens
}

/// How many of the last tokens are a virtual GPU's profile: one in `A10-8Q`, and two in
/// `A100-2-10C`, which counts its MIG slices first.
fn virtual_profile_length(name: &str) -> usize {
    let Some((before, last)) = name.trim_end().rsplit_once('-') else { return 0 };
    let is_profile = last.len() > 1 && ["a", "b", "c", "q"].contains(&unit(last));
    if !is_profile {
        return 0;
    }
    let has_slices =
        before.rsplit_once('-').is_some_and(|(_, count)| count.len() == 1 && is_number(count));
    if has_slices { 2 } else { 1 }
}

/// What follows the leading digits: `gb` in `80gb`.
fn unit(token: &str) -> &str {
    token.trim_start_matches(|c: char| c.is_ascii_digit())
}

fn is_number(token: &str) -> bool {
    unit(token).is_empty()
}

/// As in `80GB`, `80 GB` and `24G`, or the `3e` that stands for HBM3e.
fn is_memory(token: &str, next: Option<&str>) -> bool {
    let is_gigabytes = |text: &str| text == "gb" || text == "gib";
    is_gigabytes(unit(token))
        || (unit(token) == "g" && token.len() > 2)
        || token == "3e"
        || (is_number(token) && next.is_some_and(is_gigabytes))
}

/// A socket, a kind of memory or a board's code.
fn is_board(token: &str) -> bool {
    let starts = ["sxm", "hbm", "gddr", "nvl", "pg5"];
    token != "nvl72" && starts.iter().any(|start| token.starts_with(start))
}

fn is_brand_or_form(token: &str) -> bool {
    token == "v2" || BRANDS.split(' ').chain(FORMS.split_whitespace()).any(|word| word == token)
}

/// `v100s` gives `v`, `100` and `s`.
fn letters_and_digits(token: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut rest = token;
    // `RTXA6000` is written without its space.
    if let Some(model) = token.strip_prefix("rtx") {
        parts.push("rtx".to_owned());
        rest = model;
    }
    for run in rest.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        parts.push(String::from_utf8_lossy(run).into_owned());
    }
    parts
}

/// Whether `name` could be that of a product, and not of a whole range such as "Blackwell".
pub(super) fn is_specific(name: &str) -> bool {
    name.contains(|c: char| c.is_ascii_digit())
        || words(name).iter().any(|word| NAMES.contains(&&**word))
}

/// Whether a name's last word marks a variant, as "Ti" or the "S" of "V100S" does.
pub(super) fn is_variant(word: &str) -> bool {
    word == "super"
        || word == "industrial"
        || (word.len() <= 2 && word.chars().all(|c| c.is_ascii_alphabetic()))
}
