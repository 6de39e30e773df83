//! `init`: a new crate, or gpu-build added to an existing one. No file of the user's is ever overwritten.

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../../../templates/init/", $name))
    };
}

mod manifest;
mod origin;
mod shape;
mod workspace;

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, IoContext, Result};
use crate::sys::env::Env;
use crate::sys::files::{file_name, resolve, write_if_changed};
use crate::sys::template::fill;
use crate::sys::text::join;
use crate::toolkit::installed;

use self::manifest::Package;
use self::origin::PackageSource;
use self::shape::Shape;
use self::workspace::Workspace;
use crate::cli::args::{Ci, Init, Kind};
use crate::cli::{Status, render};

pub fn run(args: &Init, env: &Env) -> Result<Status> {
    let origin = PackageSource::new(args.path.as_deref(), args.git.as_deref())?;
    let shape = Shape::new(args)?;
    let folder = &args.folder;
    let manifest = args.folder.join("Cargo.toml");
    let is_new = !manifest.exists();
    let text = if is_new {
        new_manifest(args)?
    } else {
        fs::read_to_string(&manifest).cannot("read", &manifest)?
    };
    let origins = [&origin, &origin.of_light_package()].map(|it| it.seen_from(folder));
    let document = manifest::parse(&text).map_err(|error| error.within(manifest.display()))?;
    let has_program = document.contains_key("bin") || folder.join("src/main.rs").exists();
    let has_code =
        has_program || document.contains_key("lib") || folder.join("src/lib.rs").exists();
    let is_library = has_code && !has_program;
    // A library's pin would bind everyone who uses it.
    let toolkit = (!is_library).then(|| installed::default_here(env));
    let (edited, package) = manifest::complete(&text, shape, &origins, toolkit)
        .map_err(|error| error.within(manifest.display()))?;
    let has_pipeline = args.docker || !args.ci.is_empty();
    if has_pipeline {
        // If there is no such command, fail before anything is written.
        origin.install_command()?;
    }
    fs::create_dir_all(folder).cannot("create", folder)?;
    let workspace = Workspace::above(folder, &text)?;

    if edited != text {
        manifest::save(&manifest, &edited)?;
        render::status(
            if is_new { "Created" } else { "Updated" },
            format!("Cargo.toml, with gpu-build from {}", origins[0].dependency()),
        );
    }
    if is_new && let Some(workspace) = &workspace {
        workspace.enrol()?;
    }

    let (built, elsewhere): (Vec<PathBuf>, Vec<PathBuf>) =
        cuda_files(folder).partition(|file| file.starts_with("kernels") || file.starts_with("src"));
    write_script(folder, script_name(&package), shape)?;
    let (kernel, main) = match args.kind {
        Kind::Fatbin => (template!("fatbin/saxpy.cu"), template!("fatbin/main.rs.in")),
        Kind::StaticLib => (template!("static-lib/saxpy.cu"), template!("static-lib/main.rs.in")),
    };
    let is_from_scratch = is_new && !has_code;
    if is_from_scratch {
        write_program(folder, main, shape)?;
        create(folder, ".gitignore", "/target\n")?;
    }
    if is_from_scratch || built.is_empty() {
        create(folder, "kernels/saxpy.cu", kernel)?;
    }
    if has_pipeline {
        pipelines(args, &package, is_library, workspace.as_ref(), &origin)?;
    }

    let has_groups = text.contains("gpu-build.kernels");
    let unbuilt = elsewhere.first().filter(|_| !has_groups);
    show_next_steps(folder, &package, shape, unbuilt, has_code);
    Ok(Status::Fine)
}

fn new_manifest(args: &Init) -> Result<String> {
    let name = crate_name(args)?;
    let dependencies = match args.kind {
        Kind::Fatbin => template!("fatbin/dependencies.toml"),
        Kind::StaticLib => "",
    };
    let text = fill(template!("manifest.toml"), &[("name", &name), ("dependencies", dependencies)]);
    Ok(match &args.optional {
        Some(feature) if args.kind == Kind::Fatbin => {
            let text = text.replace("] }", "], optional = true }");
            format!("{text}\n[features]\n{} = [\"dep:cudarc\"]\n", toml_edit::Key::new(feature))
        }
        _ => text,
    })
}

fn write_script(folder: &Path, name: &str, shape: Shape<'_>) -> Result<()> {
    let path = folder.join(name);
    let old = fs::read_to_string(&path).unwrap_or_default();
    let Some(new) = shape.upgraded_script(&old) else {
        return create(folder, name, &shape.script());
    };
    manifest::save(&path, &manifest::like(&old, &new))?;
    render::status("Updated", render::short(&path));
    Ok(())
}

/// `main` is the whole program of a crate that always has CUDA.
fn write_program(folder: &Path, main: &str, shape: Shape<'_>) -> Result<()> {
    let Some(feature) = shape.feature else { return create(folder, "src/main.rs", main) };
    create(folder, "src/gpu.rs", &main.replace("fn main()", "pub fn run()"))?;
    create(folder, "src/main.rs", &fill(template!("optional-main.rs.in"), &[("feature", feature)]))
}

/// What a command needs to build the crate with CUDA.
fn features_flag(feature: Option<&str>) -> String {
    feature.map_or(String::new(), |feature| format!(" --features {feature}"))
}

fn script_name(package: &Package) -> &str {
    package.script.as_deref().unwrap_or("build.rs")
}

/// `unbuilt` is a `.cu` file that the default settings leave out.
fn show_next_steps(
    folder: &Path,
    package: &Package,
    shape: Shape<'_>,
    unbuilt: Option<&PathBuf>,
    has_code: bool,
) {
    let next = |what: &str| render::status("Next", what);
    if package.script.is_none() {
        next("remove `build = false` from Cargo.toml");
    }
    let script = script_name(package);
    let text = fs::read_to_string(folder.join(script)).unwrap_or_default();
    let wanted = shape.script();
    if shape.feature.is_some() || shape.uses_light_package() {
        let lines = wanted.lines().filter(|line| line.starts_with(' ')).map(str::trim);
        if !lines.clone().all(|line| text.contains(line)) {
            next(&format!("put this in the `main` of {script}: {}", join(lines, " ")));
        }
    } else if !text.contains("gpu_build::") {
        next(&format!("call `gpu_build::run();` in {script}"));
    }
    if let Some(file) = unbuilt {
        next(&format!(
            "name {} in a group's `sources`: by default only kernels/ and src/ are built",
            file.display()
        ));
    }
    if has_code {
        next(
            "put `include!(concat!(env!(\"OUT_DIR\"), \"/gpu_build.rs\"));` in lib.rs or main.rs, \
             if it is not there",
        );
    }
    if has_code && let Some(feature) = shape.feature {
        next(&format!(
            "put that line and all code for the GPU under `#[cfg(feature = \"{feature}\")]`, and \
             make cudarc optional, if you use it"
        ));
    }
    let build = format!("`cargo gpu-build{}`", features_flag(shape.feature));
    let commands = if shape.is_prebuilt {
        format!("`cargo gpu-build prebuild`, commit the folder that it fills, and run {build}")
    } else {
        build
    };
    next(&format!("run {commands}; with no CUDA toolkit, `cargo gpu-build toolkit install` first"));
}

/// The crate's `.cu` files, from its folder.
fn cuda_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = file_name(entry.path());
        entry.depth() == 0 || !(name.starts_with('.') || name == "target")
    };
    let entries = walkdir::WalkDir::new(folder)
        .max_depth(6)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_wanted);
    let files = entries
        .flatten()
        .filter_map(move |entry| Some(entry.path().strip_prefix(folder).ok()?.to_owned()));
    files.filter(|file| {
        file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu"))
    })
}

/// Writes the files that `--ci` and `--docker` ask for.
fn pipelines(
    args: &Init,
    package: &Package,
    is_library: bool,
    workspace: Option<&Workspace>,
    origin: &PackageSource,
) -> Result<()> {
    let artifact = if is_library {
        &package.library
    } else {
        package.program.as_ref().unwrap_or(&package.name)
    };
    let package_flag = workspace.map_or(String::new(), |_| format!(" -p {}", package.name));
    // CI services read pipelines at the top, and the target folder is there too.
    let top = workspace.map_or(&args.folder, |workspace| &workspace.root);
    let install = origin.seen_from(top).install_command()?;
    let values = [
        ("install", install.as_str()),
        ("artifact", artifact),
        ("package", &package_flag),
        ("features", &features_flag(args.optional.as_deref())),
    ];
    let write = |name: &str, template: &str| create(top, name, &fill(template, &values));
    for ci in &args.ci {
        match ci {
            Ci::Github => write(".github/workflows/gpu-build.yml", template!("github.yml"))?,
            Ci::Gitlab => write(".gitlab-ci.yml", template!("gitlab.yml"))?,
        }
    }
    if args.docker {
        write("Dockerfile", template!("Dockerfile"))?;
        write(".dockerignore", "target\n")?;
    }
    if let PackageSource::Path(path) = origin {
        render::warning(format!(
            "the pipeline takes gpu-build from {}, which must exist there too; --git avoids that",
            path.display()
        ));
    }
    Ok(())
}

fn create(folder: &Path, name: &str, content: &str) -> Result<()> {
    let path = folder.join(name);
    if path.symlink_metadata().is_ok() {
        render::status("Kept", format!("{}, which exists", render::short(&path)));
        return Ok(());
    }
    write_if_changed(&path, content)?;
    render::status("Created", render::short(&path));
    Ok(())
}

fn crate_name(args: &Init) -> Result<String> {
    let from_folder = || {
        file_name(&resolve(&args.folder))
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
            .trim_matches('-')
            .to_owned()
    };
    let name = args.name.clone().unwrap_or_else(from_folder);
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if !is_valid
        || ["build", "deps", "examples", "incremental", "gpu-build"].contains(&name.as_str())
    {
        return Err(Error::config(format!("{name:?} cannot be a crate's name"))
            .help("give one with --name"));
    }
    Ok(name)
}
