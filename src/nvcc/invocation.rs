//! nvcc's command lines. Both engines start from the same one.

use std::path::Path;

use crate::arch::{Arch, ImageKind};
use crate::error::{Error, Result};
use crate::plan::{Options, Product};
use crate::sys::platform::Platform;

/// One compile, with every path already in a form that nvcc can carry.
pub(super) struct Compile<'a> {
    pub product: Product,
    pub images: &'a [(ImageKind, Arch)],
    pub options: &'a Options,
    pub include: &'a [String],
    /// Further arguments that the caller worked out.
    pub extra: &'a [String],
    pub source: &'a str,
}

impl Compile<'_> {
    pub fn args(&self, platform: &Platform) -> Result<Vec<String>> {
        let mode = match self.product {
            Product::Fatbin => "-fatbin",
            Product::Ptx(_) => "-ptx",
            Product::Cubin(_) => "-cubin",
            Product::Object | Product::HostObject => "-c",
        };
        let mut args = vec![mode.to_owned()];
        if self.product != Product::HostObject {
            args.push("-x=cu".into());
            args.extend(self.options.rdc.then(|| "-rdc=true".into()));
        }
        args.extend(gencode(self.images));
        args.extend(self.include.iter().map(|folder| format!("-I{folder}")));
        args.extend(self.options.defines.iter().map(|define| define_flag(define, platform)));
        args.extend(common(self.options, platform)?);
        args.extend(self.extra.iter().cloned());
        args.push(self.source.to_owned());
        Ok(args)
    }
}

/// What compiles and device links have in common.
pub(super) fn common(options: &Options, platform: &Platform) -> Result<Vec<String>> {
    let host = options.host_flags.iter().map(|flag| host_flag(flag, platform));
    // The list was chosen on purpose, so nvcc's reminder about old targets is only noise.
    let fixed = [Ok("-Wno-deprecated-gpu-targets".to_owned())];
    fixed.into_iter().chain(host).chain(options.flags.iter().cloned().map(Ok)).collect()
}

/// An explicit `-gencode` for every image.
pub(super) fn gencode(images: &[(ImageKind, Arch)]) -> impl Iterator<Item = String> {
    images
        .iter()
        .map(|&(kind, arch)| format!("-gencode=arch=compute_{arch},code={}", arch.image(kind)))
}

/// nvcc removes one layer of backslashes and splits at commas; a shell then reads the rest inside
/// double quotes.
fn define_flag(define: &str, platform: &Platform) -> String {
    let escape = |c: char| match c {
        ',' | '"' => format!("\\{c}"),
        '\\' if !platform.is_msvc() => r"\\\\".to_owned(),
        '$' | '`' if !platform.is_msvc() => format!("\\\\{c}"),
        _ => c.to_string(),
    };
    format!("-D{}", define.chars().map(escape).collect::<String>())
}

/// nvcc pastes an `-Xcompiler` value into the shell command as it is, after its own unescaping.
pub(super) fn host_flag(flag: &str, platform: &Platform) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=/.:+@".contains(c);
    let quoted = match flag.chars().find(|&c| !is_plain(c)) {
        None => flag.to_owned(),
        Some(c) if platform.is_msvc() => {
            let message = format!(
                "the host flag {flag:?} contains {c:?}, which nvcc cannot carry on Windows"
            );
            return Err(Error::config(message)
                .help("give each flag as its own item, and use `include` and `defines`"));
        }
        Some(_) => format!("'{}'", flag.replace('\'', r"'\''")),
    };
    Ok(format!(
        "-Xcompiler={}",
        quoted.replace('\\', r"\\").replace(',', r"\,").replace('"', "\\\"")
    ))
}

/// The text of an `--options-file`, if the arguments are too long for a Windows command line.
pub(super) fn options_file(args: &[String], platform: &Platform) -> Option<String> {
    // A wrapper script goes through cmd.exe, which takes 8191 characters.
    const LIMIT: usize = 6000;
    if !platform.is_msvc() {
        return None;
    }
    let quote = |arg: &String| format!("\"{}\"\n", arg.replace('\\', r"\\").replace('"', "\\\""));
    let text: String = args.iter().map(quote).collect();
    (text.len() > LIMIT).then_some(text)
}

/// A header that gives each pass the defines of its target. The host pass counts as the highest
/// target, as it does for nvcc's own launch stubs.
pub(super) fn arch_header(options: &Options, highest: Arch) -> String {
    let host = highest.capability().major * 100 + highest.capability().minor * 10;
    let mut text = format!(
        "#ifdef __CUDA_ARCH__\n#define GPU_BUILD_ARCH __CUDA_ARCH__\n#else\n#define GPU_BUILD_ARCH {host}\n#endif\n"
    );
    for (range, define) in &options.arch_defines {
        let (name, value) = define.split_once('=').unwrap_or((define, "1"));
        text += &format!(
            "#if {}\n#define {name} {value} /**/\n#endif\n",
            range.condition("GPU_BUILD_ARCH")
        );
    }
    text + "#undef GPU_BUILD_ARCH\n"
}

/// The name of a product in its temporary folder.
pub(super) fn product_file(product: Product, platform: &Platform) -> &'static str {
    match product {
        Product::Fatbin => "out.fatbin",
        Product::Ptx(_) => "out.ptx",
        Product::Cubin(_) => "out.cubin",
        _ if platform.is_msvc() => "out.obj",
        _ => "out.o",
    }
}

/// Makes nvcc write everything into `folder`, under names that are the same on every run.
pub(super) fn into_folder(folder: &Path, product: &str) -> [String; 5] {
    let folder = folder.display();
    [
        "--keep".into(),
        "--keep-dir".into(),
        folder.to_string(),
        "-o".into(),
        format!("{folder}/{product}"),
    ]
}
