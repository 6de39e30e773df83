//! GPUs as lspci names them: the chip, then its products in brackets, as in `GA102GL [A10]`.

const VENDOR: &str = "NVIDIA Corporation";
/// What may follow a product's name, and says nothing of its chip.
const REMARKS: [&str; 4] = [" Lite Hash Rate", " Rev. ", " Refresh", " Engineering Sample"];

/// `text`, with each of lspci's names or lines replaced by the product's name.
pub(super) fn to_products(text: &str) -> String {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('[') {
        let Some((products, after)) = after.split_once(']') else { break };
        result += before;
        rest = after;
        let Some(start) = name_start(&result) else {
            result += &format!("[{products}]");
            continue;
        };
        result.truncate(start);
        result += first_product(products);
        rest = skip_note(rest, " [10de:", ']');
        rest = skip_note(rest, " (rev ", ')');
    }
    result + rest
}

/// Products that share one PCI ID are the same chip, so the first stands for all.
fn first_product(products: &str) -> &str {
    let ends = REMARKS.into_iter().chain(["/"]).filter_map(|mark| products.find(mark));
    products[..ends.min().unwrap_or(products.len())].trim()
}

/// Where lspci's own words begin, if `text` ends with a chip's name.
fn name_start(text: &str) -> Option<usize> {
    let mut before = without_chip(text)?;
    // A laptop's chip has a second name: `GB203M / GN22`.
    while let Some(earlier) = before.trim_end().strip_suffix('/').and_then(without_chip) {
        before = earlier;
    }
    if before.trim_end().ends_with(VENDOR) {
        // A whole line starts with the slot and the class of device.
        return Some(before.rfind(['\n', ',', ';']).map_or(0, |end| end + 1));
    }
    Some(before.len())
}

fn without_chip(text: &str) -> Option<&str> {
    let text = text.trim_end();
    let before = text.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '-');
    let word = text[before.len()..].to_uppercase();
    let is_chip = matches!(word.as_bytes(), [b'G' | b'T' | b'A', b'A'..=b'Z', b'0'..=b'9', ..]);
    let is_product = ["GH200", "GB200", "GB300"].contains(&word.as_str());
    (is_chip && !is_product).then_some(before)
}

fn skip_note<'a>(text: &'a str, start: &str, end: char) -> &'a str {
    let note = text.strip_prefix(start).and_then(|note| note.split_once(end));
    note.map_or(text, |(_, after)| after)
}
