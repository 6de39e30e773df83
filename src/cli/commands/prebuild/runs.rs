//! Runs a package's build script through Cargo, and stops Cargo after it.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use cargo_metadata::{Metadata, Package};
use gpu_build_prebuilt::shared::CHECK_VARIABLE;

use super::features::{FeatureSet, Names};
use crate::cli::commands::cargo;
use crate::cli::{Status, args};
use crate::error::Result;
use crate::prebuilt::order::{IndexOrder, Order, VARIABLE};
use crate::sys::env::Env;
use crate::sys::text::join;

pub(super) struct Runs<'a> {
    pub args: &'a args::Prebuild,
    pub package: &'a Package,
    pub workspace: &'a Metadata,
    pub env: &'a Env,
    /// A temporary folder for all of them.
    pub work: &'a Path,
    pub count: Cell<usize>,
}

impl Runs<'_> {
    pub fn root(&self) -> &Path {
        let manifest = self.package.manifest_path.as_std_path();
        manifest.parent().unwrap_or(manifest)
    }

    /// Has gpu-build carry out an order, which then tells what came of it. The inner `Err` is the
    /// status of a Cargo that failed, and has said why.
    pub fn order(
        &self,
        set: &FeatureSet,
        index: Option<IndexOrder>,
    ) -> Result<Result<Order, Status>> {
        let order = Order {
            package: self.root().to_owned(),
            check: self.args.check,
            types_only: self.args.types_only,
            takes_uploads: self.args.upload_dir.is_some(),
            features_off: set.off.clone(),
            index,
            folder: self.work.join(self.count.replace(self.count.get() + 1).to_string()),
        };
        let mut command = self.cargo();
        command.env(VARIABLE, order.write()?);
        let status = self.run(command, &set.on)?;
        Ok(if status == Status::Fine { Ok(order) } else { Err(status) })
    }

    /// As a user of gpu-build-prebuilt would, with these features.
    pub fn as_user(&self, features: &Names) -> Result<Status> {
        let mut command = self.cargo();
        command.env(CHECK_VARIABLE, format!("{} {}", self.package.name, self.work.display()));
        self.run(command, features)
    }

    fn cargo(&self) -> Command {
        let mut command = cargo::command(self.env);
        // A script may choose its settings by the profile, and the folder is a release build.
        command.args(["check", "--release"]);
        command
    }

    fn run(&self, command: Command, features: &Names) -> Result<Status> {
        let Self { args, package, .. } = *self;
        let mut flags: Vec<OsString> = vec![
            "--keep-going".into(),
            "--manifest-path".into(),
            package.manifest_path.as_std_path().into(),
            "--package".into(),
            (&package.id.repr).into(),
            "--no-default-features".into(),
            format!("--features={}", join(features, ",")).into(),
        ];
        flags.extend(args.offline.then(|| "--offline".into()));
        flags.extend(args.locked.then(|| "--locked".into()));
        Ok(cargo::run(command, &flags, self.workspace, self.work, Some(&package.id))?.status)
    }
}
