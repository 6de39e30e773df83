//! Writes the Rust source that a crate includes. Text enters it only as escaped string literals.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::arch::{Arch, ImageKind, Targets, Variant, tables};
use crate::arch::{Capability, CudaVersion};
use crate::device::fatbin::PLACEHOLDER;
use crate::nvcc::kernels::Kernels;
use crate::plan::Listing;
use crate::script::cargo::Script;
use crate::settings::Output;
use crate::sys::template::fill;
use crate::sys::text::join;

const INFO: &str = include_str!("../../templates/bindings/info.rs.in");
const GROUP: &str = include_str!("../../templates/bindings/group.rs.in");
const MODULE: &str = include_str!("../../templates/bindings/module.rs.in");
const SECTION: &str = include_str!("../../templates/bindings/section.rs.in");

/// What was built from one source.
#[derive(Clone, Debug, Default)]
pub(crate) struct Built {
    /// Each image that can run, and the file that holds it unless it is linked in.
    pub images: Vec<(ImageKind, Arch, Option<PathBuf>)>,
    pub kernels: Kernels,
}

/// The module that all groups share.
pub(crate) fn info(build: Option<(CudaVersion, &Targets)>) -> String {
    let pair = |c: Capability| (c.major, c.minor);
    let tegra: Vec<(u32, u32)> = tables::chips()
        .iter()
        .filter(|chip| chip.tegra)
        .map(|chip| pair(chip.capability))
        .collect();
    let targets: Vec<String> = build
        .iter()
        .flat_map(|(_, targets)| targets.images())
        .map(|(kind, arch)| arch.image(kind))
        .collect();
    let toolkit = build.map(|(version, _)| (version.major, version.minor));
    fill(
        INFO,
        &[
            ("toolkit", &format!("{toolkit:?}")),
            ("targets", &format!("{targets:?}")),
            ("tegra", &format!("{tegra:?}")),
        ],
    )
}

/// One group's module. With no `built`, its constants are placeholders.
pub(crate) fn group(
    listing: &Listing,
    built: Option<&[Built]>,
    script: &Script,
    link_section: bool,
) -> String {
    let mut data = Data { files: Vec::new(), output: listing.output };
    let modules: String = (0..listing.names.len())
        .map(|index| module(listing, index, built.map(|built| &built[index]), script, &mut data))
        .collect();
    let mut statics: String = data
        .files
        .iter()
        .enumerate()
        .map(|(index, file)| data.item(index, file, &script.out_dir, link_section))
        .collect();
    if built.is_none() {
        statics += &format!(
            "        #[used]\n        static PLACEHOLDER: [u8; {}] = {PLACEHOLDER:?};\n",
            PLACEHOLDER.len()
        );
    }
    let constants = join(listing.names.iter().map(|name| &name.constant), ", ");
    fill(
        GROUP,
        &[
            ("name", &listing.name),
            ("constants", &constants),
            ("modules", &modules),
            ("data", &statics),
        ],
    )
}

/// The files that a group embeds, each once: the sources of a device-linked fatbin share one.
struct Data {
    files: Vec<PathBuf>,
    output: Output,
}

impl Data {
    fn name(&mut self, file: &Path) -> String {
        let index = self.files.iter().position(|known| known == file).unwrap_or_else(|| {
            self.files.push(file.to_owned());
            self.files.len() - 1
        });
        format!("data::FILE_{index}")
    }

    fn bytes(&mut self, file: &Path) -> String {
        let name = self.name(file);
        if self.output == Output::Ptx { format!("{name}.as_bytes()") } else { format!("&{name}.0") }
    }

    fn item(&self, index: usize, file: &Path, out_dir: &Path, link_section: bool) -> String {
        let path = format!(
            "concat!(env!(\"OUT_DIR\"), {:?})",
            format!("/{}", file.strip_prefix(out_dir).unwrap_or(file).display())
        );
        let attributes = match self.output {
            Output::Ptx => {
                return format!(
                    "        pub(super) static FILE_{index}: &str = concat!(include_str!({path}), \"\\0\");\n"
                );
            }
            Output::Fatbin if link_section => SECTION,
            _ => "        #[used]\n",
        };
        let size = std::fs::metadata(file).map_or(0, |metadata| metadata.len());
        format!(
            "{attributes}        pub(super) static FILE_{index}: Aligned<{size}> = Aligned(*include_bytes!({path}));\n"
        )
    }
}

fn module(
    listing: &Listing,
    index: usize,
    built: Option<&Built>,
    script: &Script,
    data: &mut Data,
) -> String {
    let (name, file) = (&listing.names[index], &listing.sources.files[index]);
    // Only the name of a generated source is the same from one build to the next.
    let is_own = file.is_relative() && !script.root.join(file).starts_with(&script.out_dir);
    let source = if is_own {
        file.display().to_string()
    } else {
        crate::sys::files::file_name(file).to_owned()
    };
    let mut images = built.map(|built| built.images.clone()).unwrap_or_default();
    let targets: Vec<String> = images.iter().map(|(kind, arch, _)| arch.image(*kind)).collect();

    let refuse =
        |why: &str| format!("Err({:?})", format!("{}::{} {why}", listing.name, name.constant));
    let lowest = images.first().and_then(|(.., file)| file.clone());
    let bytes = match (&lowest, built) {
        (Some(file), _) => format!("Ok({})", data.bytes(file)),
        (_, None) => refuse(
            "is a placeholder: the kernels were skipped. Unset GPU_BUILD_SKIP and DOCS_RS, and build again",
        ),
        _ if listing.output == Output::StaticLib => {
            refuse("is linked into the program, so it has no bytes to load")
        }
        _ => refuse("was left out: no target of this build can run it. Ask `supports` first"),
    };
    let ptx = match (&lowest, listing.output) {
        (Some(file), Output::Ptx) => format!("Ok({})", data.name(file)),
        // Crates put PTX in constants, so a panic here would stop `cargo check` and `cargo doc`.
        (None, Output::Ptx) if built.is_none() => format!(
            "Ok({:?})",
            "gpu-build placeholder, not PTX: unset GPU_BUILD_SKIP and DOCS_RS, and build again\0"
        ),
        (None, _) => bytes.clone(),
        _ => refuse("is not PTX text: set `output = \"ptx\"`, or use `bytes`"),
    };

    images.sort_by_cached_key(|&(kind, arch, _)| (kind, std::cmp::Reverse(arch)));
    let mut image = |(kind, arch, file): &(ImageKind, Arch, Option<PathBuf>)| {
        let capability = arch.capability();
        let reach = match (kind, arch.variant) {
            (ImageKind::Ptx, Variant::Plain) => "AllLater",
            _ if arch.variant == Variant::Specific || tables::is_tegra(capability) => "Exact",
            _ => "Family",
        };
        let bytes =
            file.as_ref().map_or("None".to_owned(), |file| format!("Some({})", data.bytes(file)));
        let (target, at) = (arch.image(*kind), (capability.major, capability.minor));
        format!(
            "\n            Image {{ target: {target:?}, capability: {at:?}, reach: Reach::{reach}, bytes: {bytes} }},"
        )
    };
    let image_list: String = images.iter().map(&mut image).collect();
    let per_arch = built.map(|built| &built.kernels);
    let kernel = |symbol: &String| {
        let has = |(_, arch, _): &(ImageKind, Arch, _)| {
            per_arch
                .and_then(|k| k.get(arch))
                .is_some_and(|names| names.binary_search(symbol).is_ok())
        };
        format!(
            "\n                Kernel {{ name: {symbol:?}, images: IMAGES, present: &{:?} }},",
            Vec::from_iter(images.iter().map(has))
        )
    };
    let symbols: BTreeSet<&String> =
        per_arch.iter().flat_map(|kernels| kernels.values()).flatten().collect();
    let doc = format!(" The device code of `{}`.", source.replace('`', "'"));
    fill(
        MODULE,
        &[
            ("doc", &format!("{doc:?}")),
            ("constant", &name.constant),
            ("name", &format!("{:?}", name.stem)),
            ("source", &format!("{source:?}")),
            ("targets", &format!("{targets:?}")),
            ("images", &image_list),
            ("kernels", &symbols.into_iter().map(kernel).collect::<String>()),
            ("bytes", &bytes),
            ("ptx", &ptx),
        ],
    )
}
