//! Reads the lists of included files that compilers write for make.

/// A depfile of gcc or clang, which escape spaces, `#` and `$`.
pub fn from_compiler(text: &str) -> Vec<String> {
    let rules = text.replace("\\\r\n", " ").replace("\\\n", " ");
    let line =
        rules.lines().next().and_then(|rule| rule.split_once(':')).map_or("", |(_, files)| files);
    let mut files = Vec::new();
    let mut file = String::new();
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&'\\')).count();
                match chars.peek() {
                    // Before a blank, backslashes are doubled, and an odd one escapes the blank.
                    Some(' ' | '\t') => {
                        file += &"\\".repeat(count / 2);
                        file.extend(chars.next_if(|_| count % 2 == 1));
                    }
                    Some('#') => file += &"\\".repeat(count - 1),
                    _ => file += &"\\".repeat(count),
                }
            }
            '$' => file.push(chars.next_if_eq(&'$').unwrap_or(c)),
            ' ' | '\t' => files.push(std::mem::take(&mut file)),
            _ => file.push(c),
        }
    }
    files.push(file);
    files.retain(|file| !file.is_empty());
    files
}

/// A depfile of nvcc: one file a line, and only spaces are escaped.
pub fn from_nvcc(text: &str) -> Vec<String> {
    let files = text.split_once(" : ").map_or("", |(_, files)| files);
    let clean =
        |line: &str| line.strip_suffix(" \\").unwrap_or(line).trim_start().replace("\\ ", " ");
    files.lines().map(clean).filter(|file| !file.is_empty()).collect()
}
