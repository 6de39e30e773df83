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
    let name = name.to_lowercase().replace("tegra x", "jetson tx").replace("tegra", "jetson");
    // The virtual GPUs of the first RTX generation lack its brand, and may mark a passive cooler.
    let name = name.replace("grid rtx", "quadro rtx").replace("000p-", "000-").replace("grid ", "");
    let tokens = name.split(|c: char| !c.is_alphanumeric());
    let mut tokens = Vec::from_iter(
        tokens.filter(|token| !token.is_empty()).take_while(|token| *token != "mig"),
    );
    // A virtual GPU ends with its profile, as in `A10-8Q`. On MIG a count of slices comes first.
    let unit = |token: &str| token.trim_start_matches(|c: char| c.is_ascii_digit()).to_owned();
    let profile = name
        .trim_end()
        .rsplit_once('-')
        .filter(|(_, end)| end.len() > 1 && ["a", "b", "c", "q"].contains(&&*unit(end)));
    if let Some((before, _)) = profile {
        let slices = before
            .rsplit_once('-')
            .is_some_and(|(_, count)| count.len() == 1 && unit(count).is_empty());
        tokens.truncate(tokens.len().saturating_sub(1 + usize::from(slices)));
    }
    let mut words: Vec<String> = Vec::new();
    for (index, &token) in tokens.iter().enumerate() {
        let before = index.checked_sub(1).map_or("", |at| tokens[at]);
        let after = tokens.get(index + 1);
        let is_size = |text: &str| ["gb", "gib"].contains(&text);
        let is_memory = index > 0
            && (is_size(&unit(token))
                || (unit(token) == "g" && token.len() > 2)
                || token == "3e"
                || (unit(token).is_empty() && after.is_some_and(|after| is_size(after))));
        let is_board = ["sxm", "hbm", "gddr", "nvl", "pg5"]
            .iter()
            .any(|start| token.starts_with(start) && !words.is_empty() && token != "nvl72");
        let is_noise = BRANDS
            .split(' ')
            .chain(FORMS.split_whitespace())
            .chain(["v2"])
            .any(|word| word == token);
        if !(is_memory
            || is_board
            || is_noise
            || (before.starts_with("pg5") && words.first().is_some_and(|first| first != "pg")))
        {
            // `RTXA6000` is written without its space.
            let (brand, rest) = token.split_at(if token.starts_with("rtx") { 3 } else { 0 });
            let runs = rest.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
            words.extend((!brand.is_empty()).then(|| brand.to_owned()));
            words.extend(runs.map(|run| String::from_utf8_lossy(run).into_owned()));
        }
    }
    words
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
