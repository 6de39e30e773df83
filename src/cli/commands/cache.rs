//! `cache`: its size, and clearing it.

use crate::engine::store::Store;
use crate::error::Result;
use crate::sys::env::Env;
use crate::sys::text::size;
use serde_json::json;

use crate::cli::args::{Cache, CacheAction};
use crate::cli::{Status, render};

pub fn run(args: &Cache, env: &Env) -> Result<Status> {
    let Some(store) = Store::shared(env)? else {
        if args.json {
            render::json(&json!({ "path": null, "files": 0, "size": 0, "limit": 0 }))
        } else {
            anstream::println!("The shared cache is off; each build keeps its own in OUT_DIR.")
        }
        return Ok(Status::Fine);
    };
    if args.action == CacheAction::Clear {
        let before = store.usage();
        store.clear()?;
        render::status("Removed", format!("{} files, {}", before.files, size(before.bytes)));
    }
    let usage = store.usage();
    let path = store.location().display().to_string();
    if args.json {
        render::json(
            &json!({ "path": path, "files": usage.files, "size": usage.bytes, "limit": store.limit }),
        );
    } else {
        let mut table = render::Table::new(["cache", "files", "size", "limit"]);
        table.row([path, usage.files.to_string(), size(usage.bytes), size(store.limit)]);
        table.print();
    }
    Ok(Status::Fine)
}
