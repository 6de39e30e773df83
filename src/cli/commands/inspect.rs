//! `inspect`: the device code in a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::arch::{Arch, ImageKind};
use crate::device::fatbin::{Image, Inventory, KernelInfo, Module, OtherImage, OtherKind};
use crate::device::occupancy::{self, Occupancy};
use crate::error::Result;
use crate::sys::files::write_if_changed;
use crate::sys::text::{join, size};
use serde_json::{Value, json};

use crate::cli::render::{self, Table};
use crate::cli::unpack::{Unpacker, demangle};
use crate::cli::{Status, args, input};
use crate::sys::env::Env;

/// How much is unpacked, unasked, to look for launches from the device.
const LAUNCH_SEARCH_BUDGET: u64 = 2 << 20;
const DYNAMIC_PARALLELISM: &str = "It uses dynamic parallelism. From Volta (7.0) on, Nsight's tracing does not see kernels that \
     are launched from the device; their cost is counted in the kernel that the host launched.";

/// For each module and each of its images, the kernels.
type KernelsByImage = Vec<Vec<Vec<KernelInfo>>>;

pub fn run(args: &args::Inspect, env: &Env) -> Result<Status> {
    let input = input::open(&args.file, env)?;
    let (inventory, mut unpacker) = input.device_code()?;
    if inventory.modules.is_empty() && !inventory.placeholder {
        return Err(input::has_no_device_code(&args.file));
    }
    let unpacker = &mut unpacker;
    let of_module = |module: &Module| {
        module.images.iter().map(|image| unpacker.kernels(image)).collect::<Result<Vec<_>>>()
    };
    let kernels: Option<KernelsByImage> =
        args.kernels.then(|| inventory.modules.iter().map(of_module).collect()).transpose()?;
    if let Some(folder) = &args.extract {
        extract(&inventory, &args.file, folder, unpacker)?;
    }
    let launches = launches_from_device(
        &inventory,
        unpacker,
        if args.kernels { u64::MAX } else { LAUNCH_SEARCH_BUDGET },
    );
    let notes = notes(&inventory, launches == Some(true));

    if args.json {
        let mut modules = Vec::new();
        for (index, module) in inventory.modules.iter().enumerate() {
            modules.push(module_json(module, kernels.as_ref().map(|all| all[index].as_slice())));
        }
        render::json(&json!({
            "modules": modules,
            "placeholder": inventory.placeholder,
            "dynamic_parallelism": launches,
            "notes": notes,
        }));
        return Ok(Status::Fine);
    }
    let mut table = sizes(&inventory);
    let count = inventory.modules.len();
    table.title = Some(format!(
        "{}: {count} module{}",
        args.file.display(),
        if count == 1 { "" } else { "s" }
    ));
    table.notes = notes;
    table.print();
    if let Some(kernels) = kernels {
        anstream::println!();
        kernel_table(&inventory, &kernels).print();
    }
    Ok(Status::Fine)
}

fn notes(inventory: &Inventory, launches_from_device: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if launches_from_device {
        notes.push(DYNAMIC_PARALLELISM.to_owned());
    }
    if inventory.placeholder {
        let note =
            "It holds placeholders, not kernels: it was built with GPU_BUILD_SKIP or DOCS_RS.";
        notes.push(note.to_owned());
    }
    let count = inventory.modules.iter().filter(|module| module.in_data).count();
    if count > 0 {
        notes.push(format!(
            "{count} of the modules lie among ordinary data, where cuobjdump does not look."
        ));
    }
    let kinds = other_images(inventory).filter_map(|other| match other.kind {
        OtherKind::Unknown(kind) => Some(kind),
        OtherKind::TileIr(_) => None,
    });
    for kind in BTreeSet::from_iter(kinds) {
        notes.push(format!(
            "Images of the unknown kind {kind} were not read, so verdicts on them are in doubt. If \
             a newer toolkit made them, update gpu-build."
        ));
    }
    notes
}

fn other_images(inventory: &Inventory) -> impl Iterator<Item = &OtherImage> {
    inventory.modules.iter().flat_map(|module| &module.others)
}

/// `kernels` has those of each image.
fn module_json(module: &Module, kernels: Option<&[Vec<KernelInfo>]>) -> Value {
    let mut images = Vec::new();
    for (index, image) in module.images.iter().enumerate() {
        images.push(image_json(image, kernels.map(|all| all[index].as_slice())));
    }
    for other in &module.others {
        let (kind, version, number) = match other.kind {
            OtherKind::TileIr(version) => ("tile-ir", Some(version), None),
            OtherKind::Unknown(number) => ("unknown", None, Some(number)),
        };
        images.push(json!({
            "kind": kind,
            "arch": other.arch,
            "tile_ir_version": version,
            "kind_number": number,
            "size": other.size,
        }));
    }
    json!({
        "member": module.member,
        "offset": module.offset,
        "size": module.size,
        "relocatable": module.relocatable,
        "in_data": module.in_data,
        "images": images,
    })
}

fn image_json(image: &Image, kernels: Option<&[KernelInfo]>) -> Value {
    let mut value = json!({
        "kind": image.kind.to_string(),
        "arch": image.arch.to_string(),
        "ptx_version": image.ptx_version.map(|version| version.to_string()),
        "compression": image.compression.to_string(),
        "concatenated": image.concatenated,
        "size": image.size,
        "uncompressed_size": image.uncompressed_size,
    });
    let kernel = |kernel: &KernelInfo| match image.kind {
        ImageKind::Cubin => json!({
            "name": kernel.name, "demangled": demangle(&kernel.name), "registers": kernel.registers,
            "shared": kernel.shared, "stack": kernel.stack, "parameters": kernel.parameters,
            "code_size": kernel.code_size, "barriers": kernel.barriers, "max_threads": kernel.max_threads,
            "occupancy": Occupancy::of(kernel, image.arch.capability()),
        }),
        _ => json!({ "name": kernel.name, "demangled": demangle(&kernel.name) }),
    };
    if let Some(kernels) = kernels {
        value["kernels"] = kernels.iter().map(kernel).collect();
    }
    value
}

fn sizes(inventory: &Inventory) -> Table {
    let mut by_target: BTreeMap<(ImageKind, Arch), Vec<&Image>> = BTreeMap::new();
    for image in inventory.images() {
        by_target.entry((image.kind, image.arch)).or_default().push(image);
    }
    let mut table = Table::new(["image", "count", "size", "unpacked", "compression", "PTX"]);
    for images in by_target.values() {
        let total = |field: fn(&Image) -> u64| {
            size(images.iter().fold(0, |sum: u64, image| sum.saturating_add(field(image))))
        };
        let distinct = |field: fn(&Image) -> String| {
            join(images.iter().map(|image| field(image)).collect::<BTreeSet<_>>(), ", ")
        };
        table.row([
            images[0].name(),
            images.len().to_string(),
            total(|image| image.size),
            total(|image| image.uncompressed_size),
            distinct(|image| {
                format!(
                    "{}{}",
                    image.compression,
                    if image.concatenated { " (joined)" } else { "" }
                )
            }),
            distinct(|image| image.ptx_version.map_or("-".into(), |version| version.to_string())),
        ]);
    }
    let mut others: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for other in other_images(inventory) {
        others.entry(other.name()).or_default().push(other.size);
    }
    for (name, sizes) in others {
        let known = [name, sizes.len().to_string(), size(sizes.iter().sum())];
        table.row(known.into_iter().chain(["-"; 3].map(String::from)));
    }
    table
}

fn kernel_table(inventory: &Inventory, kernels: &KernelsByImage) -> Table {
    let mut table =
        Table::new(["kernel", "image", "registers", "shared", "stack", "occupancy", "parameters"]);
    table.notes.push(occupancy::NOTE.into());
    for (index, (module, kernels)) in inventory.modules.iter().zip(kernels).enumerate() {
        let mut rows: Vec<(&KernelInfo, &Image)> = kernels
            .iter()
            .zip(&module.images)
            .flat_map(|(all, image)| all.iter().map(move |k| (k, image)))
            .collect();
        rows.sort_by_key(|(kernel, image)| (&kernel.name, image.kind, image.arch));
        for same in rows.chunk_by(|a, b| a.0.name == b.0.name) {
            let mut name = demangle(&same[0].0.name);
            if inventory.modules.len() > 1 {
                name += &format!(" (module {})", index + 1);
            }
            for (kernel, image) in same {
                let stack = kernel.stack.map_or("unknown".into(), |bytes| format!("{bytes} B"));
                let parameters = if kernel.parameters.is_empty() {
                    "none".into()
                } else {
                    format!("{} B", join(&kernel.parameters, " + "))
                };
                let used = [
                    kernel.registers.to_string(),
                    format!("{} B", kernel.shared),
                    stack,
                    Occupancy::of(kernel, image.arch.capability())
                        .map_or("unknown".into(), |found| found.to_string()),
                    parameters,
                ];
                let used =
                    used.map(|text| if image.kind == ImageKind::Cubin { text } else { "-".into() });
                table.row([std::mem::take(&mut name), image.name()].into_iter().chain(used));
            }
        }
    }
    table
}

/// Names come from the input's own name and from numbers, never from inside the file.
fn extract(
    inventory: &Inventory,
    file: &Path,
    folder: &Path,
    unpacker: &mut Unpacker,
) -> Result<()> {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let mut used: BTreeMap<String, usize> = BTreeMap::new();
    for (index, module) in inventory.modules.iter().enumerate() {
        let stem = if inventory.modules.len() == 1 {
            stem.to_string()
        } else {
            format!("{stem}.{}", index + 1)
        };
        for image in module.images.iter().filter(|image| image.kind != ImageKind::Lto) {
            let end = format!("{}.{}", image.name(), image.kind);
            let name = match used
                .entry(format!("{stem}.{end}"))
                .and_modify(|count| *count += 1)
                .or_insert(1)
            {
                1 => format!("{stem}.{end}"),
                repeat => format!("{stem}-{repeat}.{end}"),
            };
            write_if_changed(&folder.join(name), unpacker.bytes(image)?)?;
        }
    }
    render::status(
        "Extracted",
        format!("{} files to {}", used.values().sum::<usize>(), folder.display()),
    );
    Ok(())
}

/// `None` if some module was too large or too damaged to look into.
fn launches_from_device(
    inventory: &Inventory,
    unpacker: &mut Unpacker,
    mut budget: u64,
) -> Option<bool> {
    let mut answer = Some(false);
    // Such launches need a device link, whose result holds no PTX.
    let may_launch = |module: &&Module| {
        module.relocatable
            || module.images.len() == 1
            || module.images.iter().all(|image| image.kind != ImageKind::Ptx)
    };
    let mut modules: Vec<&Module> = inventory.modules.iter().filter(may_launch).collect();
    modules.sort_by_key(|module| !module.relocatable);
    for module in modules {
        let smallest = module
            .images
            .iter()
            .filter(|image| image.kind != ImageKind::Lto)
            .min_by_key(|image| image.payload.expanded);
        let Some(image) = smallest else { continue };
        let Some(bytes) =
            (image.payload.expanded <= budget).then(|| unpacker.bytes(image).ok()).flatten()
        else {
            answer = None;
            continue;
        };
        budget -= image.payload.expanded;
        if ["cudaCDP2LaunchDevice", "cudaLaunchDevice"]
            .iter()
            .any(|call| memchr::memmem::find(bytes, call.as_bytes()).is_some())
        {
            return Some(true);
        }
    }
    answer
}
