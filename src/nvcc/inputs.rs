//! Finds the files that a command line names, since any flag may make a tool read one.

use std::path::{Path, PathBuf};

/// The arguments that name a file outside the folder. Any flag may make a tool read one.
pub(crate) fn named_files(args: &[String], prefix: &str, root: &Path) -> Vec<PathBuf> {
    let is_label = |index: usize| index > 0 && args[index - 1].ends_with("_name");
    let values = args.iter().enumerate().filter(|&(index, arg)| {
        !is_label(index) && !arg.contains(prefix) && !arg.starts_with("-D")
    });
    let paths =
        values.flat_map(|(_, arg)| arg.split(',')).filter_map(|arg| arg.rsplit(['=', '@']).next());
    let named = paths.filter(|path| !path.starts_with('-')).map(PathBuf::from);
    named.chain(libraries(args)).filter(|path| root.join(path).is_file()).collect()
}

/// The archives that `-l` could find under `-L`, for a device link.
fn libraries(args: &[String]) -> Vec<PathBuf> {
    let values = |short: &str, long: &str| -> Vec<&str> {
        let value = |(index, arg): (usize, &'_ String)| match args[index]
            .strip_prefix(long)
            .or(args[index].strip_prefix(short))?
        {
            "" => args.get(index + 1).map(String::as_str),
            rest if arg.starts_with(long) => rest.strip_prefix('='),
            rest => Some(rest.trim_start_matches('=')),
        };
        args.iter().enumerate().filter_map(value).flat_map(|list| list.split(',')).collect()
    };
    let (folders, names) = (values("-L", "--library-path"), values("-l", "--library"));
    let files = names.iter().flat_map(|name| [format!("lib{name}.a"), format!("{name}.lib")]);
    files.flat_map(|file| folders.iter().map(move |folder| Path::new(folder).join(&file))).collect()
}
