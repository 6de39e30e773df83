//! SHA-256 hashes, in hex. gpu-build's own BLAKE3 takes longer to compile than all of this package.

use toml::de::{DeTable, DeValue};

/// In these tables of the manifest, a later entry applies on top of an earlier one.
const ORDERED_TABLES: [&str; 2] = ["files", "arch-defines"];

/// Of these very bytes.
pub fn hash(bytes: &[u8]) -> String {
    let mut hex = String::new();
    for byte in hmac_sha256::Hash::hash(bytes) {
        hex += &format!("{byte:02x}");
    }
    hex
}

/// Of a text as every checkout has it.
pub fn hash_text(bytes: &[u8]) -> String {
    hash(&normalised(bytes))
}

/// Without a byte-order mark, and without any CR before an LF. No compiler sees those.
pub(crate) fn normalised(bytes: &[u8]) -> Vec<u8> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    // Unoptimised code searches far more quickly than it copies byte by byte.
    if !bytes.contains(&b'\r') {
        return bytes.to_vec();
    }
    let mut text = Vec::new();
    for (at, &byte) in bytes.iter().enumerate() {
        if byte != b'\r' || bytes.get(at + 1) != Some(&b'\n') {
            text.push(byte);
        }
    }
    text
}

/// Of a variable's value; empty if it is unset. Of nvcc's flags, those that only choose the host
/// compiler do not count, since conda sets them for everyone.
pub fn hash_variable(name: &str, value: Option<&str>) -> String {
    let mut value = value.unwrap_or_default().to_owned();
    if matches!(name, "NVCC_PREPEND_FLAGS" | "NVCC_APPEND_FLAGS") && !value.contains(['"', '\'']) {
        value = without_host_compiler(&value);
    }
    if value.is_empty() { value } else { hash(value.as_bytes()) }
}

fn without_host_compiler(flags: &str) -> String {
    let mut kept = String::new();
    let mut words = flags.split_whitespace();
    while let Some(word) = words.next() {
        match word.trim_start_matches('-').split('=').next().unwrap_or_default() {
            // Its value is the next word.
            "ccbin" | "compiler-bindir" if !word.contains('=') => _ = words.next(),
            "ccbin" | "compiler-bindir" | "allow-unsupported-compiler" => {}
            _ => kept += &format!("{word} "),
        }
    }
    kept
}

/// Of what the value of `key` means, however `cargo package` or a formatter spells it.
pub(crate) fn hash_toml(key: &str, value: &DeValue<'_>) -> String {
    let mut text = String::new();
    write_value(value, ORDERED_TABLES.contains(&key), &mut text);
    hash(text.as_bytes())
}

fn write_value(value: &DeValue<'_>, is_ordered: bool, out: &mut String) {
    match value {
        DeValue::String(text) => *out += &format!("s{}:{text}", text.len()),
        DeValue::Integer(number) => match i128::from_str_radix(number.as_str(), number.radix()) {
            Ok(number) => *out += &format!("i{number};"),
            Err(_) => *out += &format!("i{number};"),
        },
        DeValue::Float(number) => match number.as_str().parse::<f64>() {
            Ok(number) => *out += &format!("f{};", number.to_bits()),
            Err(_) => *out += &format!("f{number};"),
        },
        DeValue::Boolean(is_true) => *out += &format!("b{is_true};"),
        DeValue::Datetime(time) => *out += &format!("d{time};"),
        DeValue::Array(items) => {
            out.push('[');
            for item in items.iter() {
                write_value(item.get_ref(), false, out);
            }
            out.push(']');
        }
        DeValue::Table(table) => write_table(table, is_ordered, out),
    }
}

fn write_table(table: &DeTable<'_>, is_ordered: bool, out: &mut String) {
    // The table's own order depends on features that other crates may turn on.
    let mut entries = Vec::new();
    for (key, value) in table.iter() {
        let place = if is_ordered { value.span().start } else { 0 };
        let mut entry = format!("{}:{}", key.get_ref().len(), key.get_ref());
        write_value(value.get_ref(), ORDERED_TABLES.contains(&key.get_ref().as_ref()), &mut entry);
        let at = entries
            .partition_point(|other: &(usize, String)| (other.0, &other.1) < (place, &entry));
        entries.insert(at, (place, entry));
    }
    out.push('{');
    for (_, entry) in &entries {
        *out += entry;
    }
    out.push('}');
}
