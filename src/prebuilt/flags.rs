//! Flags in a form that is the same wherever the package is built.

use super::paths::Portable;

/// nvcc's and the host compiler's options whose paths only say where files are found. Any other
/// path, such as one in a macro's value, may end up in the code, and stays as it is.
const PATH_OPTIONS: [&str; 14] = [
    "-I",
    "--include-path",
    "-isystem",
    "--system-include",
    "-iquote",
    "-idirafter",
    "-include",
    "--pre-include",
    "-imacros",
    "-optf",
    "--options-file",
    "-L",
    "--library-path",
    "/I",
];

const SEPARATORS: [char; 4] = [' ', '=', ',', '"'];

/// Writes each folder that `portable` knows by its name, where it starts the path of such an option.
pub(super) fn portable(flags: Vec<String>, portable: &Portable) -> Vec<String> {
    let starts = portable.starts();
    let mut written = Vec::new();
    // An option's value may be the next item.
    let mut so_far = String::new();
    for flag in flags {
        so_far.push(' ');
        let begin = so_far.len();
        let mut rest = flag.as_str();
        while let Some(next) = rest.chars().next() {
            let named = starts.iter().find_map(|(name, folder)| {
                let after = rest.strip_prefix(folder)?;
                let is_whole = after.is_empty()
                    || after.starts_with(['/', '\\'])
                    || after.starts_with(SEPARATORS);
                (is_whole && expects_path(&so_far)).then_some((name, after))
            });
            if let Some((name, after)) = named {
                so_far += name;
                rest = after;
            } else {
                so_far.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
        written.push(so_far[begin..].to_owned());
    }
    written
}

/// Whether a path of one of the options would start at the end of `text`.
fn expects_path(text: &str) -> bool {
    let mut words = text.rsplit(SEPARATORS);
    let last = words.next().unwrap_or_default();
    if !last.is_empty() {
        return PATH_OPTIONS.contains(&last);
    }
    // In a list such as `-Ia,b`, the option has the first path joined to it.
    let option = words.find(|word| word.starts_with('-')).unwrap_or_default();
    PATH_OPTIONS.contains(&option) || (text.ends_with(',') && option.starts_with("-I"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_travels_in_every_spelling_unless_the_code_can_see_it() {
        let folders = Portable::of(&[("${OUT_DIR}", "/my pkg/out"), ("", "/my pkg")]);
        for (flags, expected) in [
            ("-I|/my pkg/inc|-O3", "-I|./inc|-O3"),
            ("-isystem|/my pkg/out|-isystem /my pkg", "-isystem|${OUT_DIR}|-isystem ."),
            ("-Ia,/my pkg/b|--pre-include=/my pkg/out/c.h", "-Ia,./b|--pre-include=${OUT_DIR}/c.h"),
            ("-Xcompiler=-iquote,/my pkg/a,-I/my pkg/b", "-Xcompiler=-iquote,./a,-I./b"),
            ("-I|/my pkg2|-I|/other/my pkg", "-I|/my pkg2|-I|/other/my pkg"),
            ("-Ia|-DAT=\"/my pkg\"|-D|B=/my pkg", "-Ia|-DAT=\"/my pkg\"|-D|B=/my pkg"),
        ] {
            let flags = flags.split('|').map(String::from).collect();
            assert_eq!(portable(flags, &folders).join("|"), expected);
        }
    }
}
