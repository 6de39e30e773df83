//! `diff`: what a change did to the kernels.

mod compare;
mod contents;
mod needs;
mod pairing;
mod rules;
mod show;

use serde::Serialize;

use self::compare::Difference;
use self::contents::Contents;
use self::rules::Rule;
use crate::cli::{Status, args, render};
use crate::error::{Error, Result};
use crate::sys::env::Env;

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    difference: &'a Difference,
    denied: &'a [String],
    unchecked: &'a [String],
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
    let unchecked = Vec::from_iter(rules.iter().flat_map(|rule| rule.unchecked(difference)));
    let tables = |width: usize| [show::kernels(difference, width), show::file(difference)];
    if args.json {
        // This can be large, so it is not built in memory first.
        let _ = serde_json::to_writer_pretty(
            std::io::BufWriter::new(std::io::stdout().lock()),
            &Json { difference, denied: &denied, unchecked: &unchecked },
        );
        anstream::println!();
    } else {
        for table in tables(show::TERMINAL_WIDTH) {
            table.print();
            anstream::println!();
        }
    }
    if let Some(path) = &args.markdown {
        let mut tables = tables(show::MARKDOWN_WIDTH);
        tables[0].notes.splice(0..0, denied.iter().chain(&unchecked).cloned());
        render::append_markdown(&tables, path).map_err(as_input)?;
    }
    for text in &unchecked {
        render::warning(render::printable(text));
    }
    for text in &denied {
        render::error(&Error::verify(render::printable(text)));
    }
    Ok(Status::of(denied.is_empty()))
}
