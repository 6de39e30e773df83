//! `archs`: what a list means.

use crate::arch::{Arch, ArchList};
use crate::error::Result;
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::sys::text::join;
use crate::toolkit::discover;

use crate::cli::{Status, args, render};

pub fn run(args: &args::Archs, env: &Env) -> Result<Status> {
    let list = ArchList::parse(&args.list.join(" "), "the list")?;
    let toolkit = discover::find(env, super::toolkit_requirement(env)?.as_ref())?;
    let platform = args.target.as_ref().map_or_else(Platform::host, Platform::new);
    let targets = toolkit.catalog().targets(&list, platform.is_aarch64(), env)?;
    if let Some(warning) = targets.hole_warning() {
        render::warning(warning);
    }
    let names = |archs: &std::collections::BTreeSet<Arch>| {
        Vec::from_iter(archs.iter().map(Arch::to_string))
    };
    if args.json {
        render::json(
            &serde_json::json!({ "cubin": names(&targets.cubin), "ptx": names(&targets.ptx) }),
        );
    } else {
        let mut table = render::Table::new([
            "kind".to_owned(),
            format!("targets with CUDA {}", toolkit.release()),
        ]);
        for (kind, archs) in [("cubin", &targets.cubin), ("ptx", &targets.ptx)] {
            table.row([
                kind.to_owned(),
                if archs.is_empty() { "-".to_owned() } else { join(archs, " ") },
            ]);
        }
        table.print();
    }
    Ok(Status::Fine)
}
