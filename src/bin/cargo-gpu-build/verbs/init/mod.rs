//! `init`: a new crate, or gpu-build added to an existing one. No file is ever overwritten.

use std::fs;
use std::path::Path;

use gpu_build::internal::{IoContext, file_name, fill, installed, resolve, write_if_changed};
use gpu_build::{Error, ErrorKind, Result};
use toml_edit::{DocumentMut, Item, Table};

use super::origin::Origin;
use crate::args::{Ci, Init, Kind};
use crate::{Status, render};

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../../../templates/init/", $name))
    };
}

pub fn run(args: &Init) -> Result<Status> {
    let origin = Origin::new(args.path.as_deref(), args.git.as_deref())?;
    let (folder, manifest) = (&args.folder, args.folder.join("Cargo.toml"));
    let is_new = !manifest.exists();
    let text = match is_new {
        true => {
            let dependencies =
                if args.kind == Kind::Fatbin { template!("fatbin/dependencies.toml") } else { "" };
            fill(
                template!("manifest.toml"),
                &[("name", &crate_name(args)?), ("dependencies", dependencies)],
            )
        }
        false => fs::read_to_string(&manifest).cannot("read", &manifest)?,
    };
    let (edited, name) = edit_manifest(&text, args.kind, &origin)
        .map_err(|error| error.within(manifest.display()))?;

    let has_code = ["src/main.rs", "src/lib.rs"].iter().any(|file| folder.join(file).exists());
    let mut files: Vec<(&str, String)> = vec![("build.rs", template!("build.rs.in").into())];
    let (kernel, main) = match args.kind {
        Kind::Fatbin => (template!("fatbin/saxpy.cu"), template!("fatbin/main.rs.in")),
        Kind::StaticLib => (template!("static-lib/saxpy.cu"), template!("static-lib/main.rs.in")),
    };
    let walk = |top: &str| walkdir::WalkDir::new(folder.join(top)).into_iter().flatten();
    let has_kernels = walk("kernels")
        .chain(walk("src"))
        .any(|entry| entry.path().extension().is_some_and(|e| e.eq_ignore_ascii_case("cu")));
    if is_new && !has_code {
        files.extend([("src/main.rs", main.into()), (".gitignore", "/target\n".into())]);
    }
    if !has_kernels || (is_new && !has_code) {
        files.push(("kernels/saxpy.cu", kernel.into()));
    }
    if args.docker || !args.ci.is_empty() {
        let is_library = has_code && !folder.join("src/main.rs").exists();
        let artifact =
            if is_library { format!("lib{}.rlib", name.replace('-', "_")) } else { name };
        let install = origin.install_command()?;
        let pipeline =
            |template: &str| fill(template, &[("install", &install), ("artifact", &artifact)]);
        files.extend(args.ci.iter().map(|ci| match ci {
            Ci::Github => (".github/workflows/gpu-build.yml", pipeline(template!("github.yml"))),
            Ci::Gitlab => (".gitlab-ci.yml", pipeline(template!("gitlab.yml"))),
        }));
        if args.docker {
            files.extend([
                ("Dockerfile", pipeline(template!("Dockerfile"))),
                (".dockerignore", "target\n".into()),
            ]);
        }
        if let Origin::Path(path) = &origin {
            render::warning(format!(
                "the pipeline takes gpu-build from {}, which must exist there too; --git avoids that",
                path.display()
            ));
        }
    }

    if edited != text {
        // Through any link, and with the file's own permissions.
        if is_new {
            write_if_changed(&manifest, edited)?
        } else {
            fs::write(&manifest, edited).cannot("write", &manifest)?
        }
        render::status(
            if is_new { "Created" } else { "Updated" },
            format!("Cargo.toml, with gpu-build = {}", origin.dependency()),
        );
    }
    files.iter().try_for_each(|(name, content)| create(folder, name, content))?;
    if !fs::read_to_string(folder.join("build.rs"))
        .is_ok_and(|script| script.contains("gpu_build::"))
    {
        render::status("Next", "call `gpu_build::run();` in build.rs");
    }
    if has_code {
        render::status(
            "Next",
            "put `include!(concat!(env!(\"OUT_DIR\"), \"/gpu_build.rs\"));` in lib.rs or main.rs, if it is not there",
        );
    }
    render::status(
        "Next",
        "run `cargo gpu-build`; with no CUDA toolkit, `cargo gpu-build toolkit install` first",
    );
    Ok(Status::Fine)
}

fn create(folder: &Path, name: &str, content: &str) -> Result<()> {
    let path = folder.join(name);
    if path.symlink_metadata().is_ok() {
        render::status("Kept", format!("{name}, which exists"));
        return Ok(());
    }
    write_if_changed(&path, content)?;
    render::status("Created", name);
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

/// The manifest with what it lacks added, and the package's name.
fn edit_manifest(text: &str, kind: Kind, origin: &Origin) -> Result<(String, String)> {
    let fault = |why: String| Error::new(ErrorKind::Input, why);
    let bare = text.trim_start_matches('\u{feff}');
    let mut document: DocumentMut = bare.parse().map_err(|cause| fault(format!("{cause}")))?;
    let name = document
        .get("package")
        .and_then(|package| package.get("name")?.as_str())
        .map(str::to_owned);
    let name = name.ok_or_else(|| {
        fault("it has no [package]".into())
            .help("run `init` in a member's folder, or name a new folder")
    })?;

    let dependencies = document.entry("build-dependencies").or_insert(Item::Table(Table::new()));
    let dependencies = dependencies
        .as_table_like_mut()
        .ok_or_else(|| fault("`build-dependencies` is not a table".into()))?;
    dependencies.entry("gpu-build").or_insert(toml_edit::value(origin.dependency()));

    let mut edited = document.to_string();
    if document["package"].get("metadata").and_then(|metadata| metadata.get("gpu-build")).is_none()
    {
        let output = if kind == Kind::StaticLib { "output = \"static-lib\"\n" } else { "" };
        edited += &fill(
            template!("metadata.toml"),
            &[("toolkit", &installed::DEFAULT.to_string()), ("output", output)],
        );
        edited.parse::<DocumentMut>().map_err(|_| {
            fault("its `metadata` is an inline table, which cannot be added to".into())
                .help("write it as [package.metadata]")
        })?;
    }
    if text.contains("\r\n") {
        edited = edited.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Ok((format!("{}{edited}", &text[..text.len() - bare.len()]), name))
}
