//! `init`: a new crate, or gpu-build added to an existing one. No file is ever overwritten.

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../../../templates/init/", $name))
    };
}

mod manifest;
mod origin;
mod workspace;

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, IoContext, Result};
use crate::sys::env::Env;
use crate::sys::files::{file_name, resolve, write_if_changed};
use crate::sys::template::fill;
use crate::toolkit::installed;

use self::origin::Origin;
use self::workspace::Workspace;
use crate::cli::args::{Ci, Init, Kind};
use crate::cli::{Status, render};

pub fn run(args: &Init, env: &Env) -> Result<Status> {
    let origin = Origin::new(args.path.as_deref(), args.git.as_deref())?;
    let folder = &args.folder;
    let manifest = args.folder.join("Cargo.toml");
    let is_new = !manifest.exists();
    let text = if is_new {
        let dependencies =
            if args.kind == Kind::Fatbin { template!("fatbin/dependencies.toml") } else { "" };
        fill(
            template!("manifest.toml"),
            &[("name", &crate_name(args)?), ("dependencies", dependencies)],
        )
    } else {
        fs::read_to_string(&manifest).cannot("read", &manifest)?
    };
    let in_manifest = origin.seen_from(folder);
    let document = manifest::parse(&text).map_err(|error| error.within(manifest.display()))?;
    let has_program = document.contains_key("bin") || folder.join("src/main.rs").exists();
    let has_code =
        has_program || document.contains_key("lib") || folder.join("src/lib.rs").exists();
    let is_library = has_code && !has_program;
    // A library's pin would bind everyone who uses it.
    let toolkit = (!is_library).then(|| installed::default_here(env));
    let (edited, package) = manifest::complete(&text, args.kind, &in_manifest, toolkit)
        .map_err(|error| error.within(manifest.display()))?;
    let has_pipeline = args.docker || !args.ci.is_empty();
    has_pipeline.then(|| origin.install_command()).transpose()?;
    fs::create_dir_all(folder).cannot("create", folder)?;
    let workspace = Workspace::above(folder, &text)?;

    if edited != text {
        // Through any link, and with the file's own permissions.
        fs::write(&manifest, edited).cannot("write", &manifest)?;
        render::status(
            if is_new { "Created" } else { "Updated" },
            format!("Cargo.toml, with gpu-build = {}", in_manifest.dependency()),
        );
    }
    workspace.iter().filter(|_| is_new).try_for_each(Workspace::enrol)?;
    let (kernel, main) = match args.kind {
        Kind::Fatbin => (template!("fatbin/saxpy.cu"), template!("fatbin/main.rs.in")),
        Kind::StaticLib => (template!("static-lib/saxpy.cu"), template!("static-lib/main.rs.in")),
    };
    let (built, elsewhere): (Vec<PathBuf>, Vec<PathBuf>) =
        cuda_files(folder).partition(|file| file.starts_with("kernels") || file.starts_with("src"));
    let script = package.script.as_deref().unwrap_or("build.rs");
    create(folder, script, template!("build.rs.in"))?;
    if is_new && !has_code {
        create(folder, "src/main.rs", main)?;
        create(folder, ".gitignore", "/target\n")?;
    }
    if built.is_empty() || (is_new && !has_code) {
        create(folder, "kernels/saxpy.cu", kernel)?;
    }
    if has_pipeline {
        let artifact = if is_library {
            package.library.clone()
        } else {
            package.program.clone().unwrap_or(package.name.clone())
        };
        let chosen = workspace.as_ref().map_or(String::new(), |_| format!(" -p {}", package.name));
        // CI services read pipelines at the top, and the target folder is there too.
        let top = workspace.as_ref().map_or(folder, |workspace| &workspace.root);
        let install = origin.seen_from(top).install_command()?;
        pipelines(
            args,
            top,
            &[("install", &install), ("artifact", &artifact), ("package", &chosen)],
        )?;
        if let Origin::Path(path) = &origin {
            render::warning(format!(
                "the pipeline takes gpu-build from {}, which must exist there too; --git avoids \
                 that",
                path.display()
            ));
        }
    }

    let next = |what: &str| render::status("Next", what);
    if package.script.is_none() {
        next("remove `build = false` from Cargo.toml");
    }
    if !fs::read_to_string(folder.join(script)).is_ok_and(|text| text.contains("gpu_build::")) {
        next(&format!("call `gpu_build::run();` in {script}"));
    }
    if let Some(file) = elsewhere.first().filter(|_| !text.contains("gpu-build.kernels")) {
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
    next("run `cargo gpu-build`; with no CUDA toolkit, `cargo gpu-build toolkit install` first");
    Ok(Status::Fine)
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

fn pipelines(args: &Init, top: &Path, values: &[(&str, &str)]) -> Result<()> {
    let ci = args.ci.iter().map(|ci| match ci {
        Ci::Github => (".github/workflows/gpu-build.yml", template!("github.yml")),
        Ci::Gitlab => (".gitlab-ci.yml", template!("gitlab.yml")),
    });
    let docker = [("Dockerfile", template!("Dockerfile")), (".dockerignore", "target\n")];
    ci.chain(docker.into_iter().filter(|_| args.docker))
        .try_for_each(|(name, template)| create(top, name, &fill(template, values)))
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
