//! `verify`: whether GPUs and a driver will run a file, and what else it needs.

use std::path::PathBuf;

use serde_json::json;

use crate::arch::Gpu;
use crate::cli::judge::{self, Judge};
use crate::cli::render::{self, files, needs, verdicts};
use crate::cli::{Status, args, input};
use crate::error::{Error, Result};
use crate::sys::env::Env;

pub fn run(mut args: args::Verify, env: &Env) -> Result<Status> {
    // `--gpu` takes any number of names, and so also a file that follows them.
    let gpus = &mut args.audience.gpu;
    let trailing = || {
        gpus.pop_if(|last| {
            let path = PathBuf::from(&*last);
            path.is_file() || (path.is_dir() && last.parse::<Gpu>().is_err())
        })
        .map(PathBuf::from)
    };
    let file = args.file.or_else(trailing).ok_or_else(|| {
        Error::config("`verify` needs a file that exists").help("write `verify FILE --gpu NAME`")
    })?;
    let judge = &Judge::new(&args.audience, |_| true)?;
    let input = input::open(&file, env)?;
    let mut each = judge.files(&input.package, &[])?;
    if each.is_empty() {
        return Err(input::has_no_device_code(&file));
    }
    let name = file.display().to_string();
    let whole = match input.package.is_one_file() {
        true => judge::Judged { name: name.clone(), ..each.remove(0) },
        false => judge::whole(name.clone(), &each),
    };

    let mut tables = Vec::from_iter((!each.is_empty()).then(|| files::table(judge, &each)));
    tables.extend([verdicts::table(judge, &whole, name), needs::table(judge, &whole)]);
    if let Some(path) = &args.markdown {
        render::append_markdown(&tables, path)?;
    }
    if args.json {
        let of_file = |file: &judge::Judged| {
            let (verdicts, needs) = (verdicts::json(judge, file), needs::json(judge, file));
            json!({ "path": file.name, "verdicts": verdicts, "needs": needs })
        };
        render::json(&json!({
            "verdicts": verdicts::json(judge, &whole),
            "needs": needs::json(judge, &whole),
            "files": Vec::from_iter(each.iter().map(of_file)),
        }));
    } else {
        for (index, table) in tables.iter().enumerate() {
            if index > 0 {
                anstream::println!();
            }
            table.print();
        }
    }
    Ok(Status::of(judge.passes(&whole)))
}
