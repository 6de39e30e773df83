//! `verify`: whether GPUs and a driver will run a file.

use std::path::PathBuf;

use crate::arch::Gpu;
use crate::error::{Error, Result};

use crate::cli::render::{self, verdicts::Judge};
use crate::cli::{Status, args, input};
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
    let judge = Judge::new(&args.audience, |_| true)?;
    let mut input = input::open(&file, env)?;
    let unread = input.unpacker.complete(&mut input.inventory).err();
    let verdicts = judge.judge(&input.inventory, unread.as_ref(), &[]);
    if args.json {
        render::json(&serde_json::json!({ "verdicts": verdicts.json() }))
    } else {
        verdicts.table(file.display().to_string()).print()
    }
    Ok(Status::of(verdicts.pass()))
}
