//! Fills the `{{name}}` holes of a template.

/// One pass, so that a value is never read as a template itself. Other braces are left alone.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.split("{{");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let hole = |(name, value): &(&str, &str)| {
            Some(format!("{value}{}", piece.strip_prefix(name)?.strip_prefix("}}")?))
        };
        text += &values.iter().find_map(hole).unwrap_or_else(|| format!("{{{{{piece}"));
    }
    text
}
