//! `diff`: what a change did to the kernels.

mod compare;
mod rules;
mod show;

use serde::Serialize;

use self::compare::{Contents, Difference};
use self::rules::Rule;
use crate::cli::{Status, args, render};
use crate::sys::env::Env;
use crate::{Error, Result};

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    difference: &'a Difference,
    denied: &'a [String],
}

pub fn run(args: &args::Diff, env: &Env) -> Result<Status> {
    let rules = args.deny.iter().map(|text| text.parse()).collect::<Result<Vec<Rule>>>()?;
    let (old, new) = std::thread::scope(|scope| {
        let old = scope.spawn(|| Contents::read(&args.old, env));
        let new = Contents::read(&args.new, env);
        (old.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), new)
    });
    // Any file that cannot be read is the input's fault, and never a denied change.
    let as_input =
        |error: Error| if error.is_usage() { error } else { Error::input(error.to_string()) };
    let difference = &compare::compare(&old.map_err(as_input)?, &new.map_err(as_input)?);
    let denied = Vec::from_iter(rules.iter().filter_map(|rule| rule.broken_by(difference)));
    let mut tables = [show::kernels(difference), show::file(difference)];
    if args.json {
        // This can be large, so it is not built in memory first.
        let _ = serde_json::to_writer_pretty(
            std::io::BufWriter::new(std::io::stdout().lock()),
            &Json { difference, denied: &denied },
        );
        anstream::println!();
    } else {
        tables.iter().for_each(|table| {
            table.print();
            anstream::println!();
        });
    }
    if let Some(path) = &args.markdown {
        tables[0].notes.splice(0..0, denied.iter().cloned());
        render::append_markdown(&tables, path).map_err(as_input)?;
    }
    denied.iter().for_each(|text| render::error(&Error::verify(render::printable(text))));
    Ok(Status::of(denied.is_empty()))
}
