//! `verify`: whether GPUs and a driver will run a file.

use std::path::PathBuf;

use crate::{Error, Result};

use crate::cli::render::{self, verdicts::Judge};
use crate::cli::{Status, args, unpack};

pub fn run(mut args: args::Verify) -> Result<Status> {
    // `--gpu` takes any number of names, and so also a file that follows them.
    let gpus = &mut args.audience.gpu;
    let trailing = || gpus.pop_if(|last| PathBuf::from(&*last).is_file()).map(PathBuf::from);
    let file = args.file.or_else(trailing).ok_or_else(|| {
        Error::config("`verify` needs a file that exists").help("write `verify FILE --gpu NAME`")
    })?;
    let judge = Judge::new(&args.audience, |_| true)?;
    let mut inventory = unpack::inventory(&file)?;
    let unread = unpack::read_kernels(&file, &mut inventory).err();
    let verdicts = judge.judge(&inventory, unread.as_ref(), &[]);
    match args.json {
        true => render::json(&serde_json::json!({ "verdicts": verdicts.json() })),
        false => verdicts.table(file.display().to_string()).print(),
    }
    Ok(Status::of(verdicts.pass()))
}
