//! `verify`: whether GPUs and a driver will run a file.

use gpu_build::Result;

use crate::render::{self, verdicts::Judge};
use crate::{Status, args, unpack};

pub fn run(args: &args::Verify) -> Result<Status> {
    let judge = Judge::new(&args.audience, |_| true)?;
    let mut inventory = unpack::inventory(&args.file)?;
    let unread = unpack::read_kernels(&args.file, &mut inventory).err();
    let verdicts = judge.judge(&inventory, unread.as_ref(), &[]);
    match args.json {
        true => render::json(&serde_json::json!({ "verdicts": verdicts.json() })),
        false => verdicts.table(args.file.display().to_string()).print(),
    }
    Ok(Status::of(verdicts.pass()))
}
