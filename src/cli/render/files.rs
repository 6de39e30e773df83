//! The verdict on each file of a folder or wheel, a row each.

use super::Table;
use super::verdicts::{outcome_style, outcome_word};
use crate::cli::judge::{Judge, Judged};
use crate::device::compat::Outcome;
use crate::program::When;
use crate::sys::text::{join, some_of};

pub fn table(judge: &Judge, files: &[Judged]) -> Table {
    let gpus = match judge.named {
        true => Vec::from_iter(judge.gpus.iter().map(ToString::to_string)),
        false => vec!["GPUs".to_owned()],
    };
    let rest = ["driver", "runtime", "needs to load"].map(String::from);
    let mut table = Table::new(["file".to_owned()].into_iter().chain(gpus).chain(rest));
    table.title = Some(match judge.driver {
        Some(driver) => format!("Each file, on driver {driver}"),
        None => "Each file".to_owned(),
    });
    for file in files {
        let mut row = vec![file.name.clone()];
        if judge.named {
            row.extend(file.asked.iter().map(outcome_word));
        } else {
            row.push(running_gpus(judge, file));
        }
        let oldest = file.oldest_driver(&judge.known);
        row.push(
            oldest.first().map(|need| format!("{} or later", need.driver)).unwrap_or_default(),
        );
        let needs = file.needs.iter();
        let runtimes = needs.clone().flat_map(|needs| &needs.runtimes);
        let mut versions = Vec::from_iter(runtimes.filter_map(|runtime| runtime.version()));
        versions.dedup();
        row.push(join(versions, ", "));
        let libraries = needs.flat_map(|needs| &needs.libraries);
        let asked =
            libraries.filter(|(_, one)| one.when == When::Start && one.is_asked_of_machine());
        row.push(join(asked.map(|(name, _)| name), ", "));
        table.row(row.into_iter().map(|cell| if cell.is_empty() { "-".into() } else { cell }));

        let mut reasons = Vec::new();
        for (column, verdict) in (1..).zip(&file.asked).filter(|_| judge.named) {
            table.style(column, outcome_style(verdict));
            reasons.extend((verdict.outcome == Outcome::Fails).then_some(&verdict.reason));
        }
        reasons.dedup();
        if !reasons.is_empty() {
            table.notes.push(format!("{}: {}", file.name, some_of(reasons, "; ")));
        }
    }
    table
}

fn running_gpus(judge: &Judge, file: &Judged) -> String {
    let all = judge.gpus.iter().map(|gpu| gpu.capability()).zip(&file.asked);
    let running = all.filter(|(gpu, verdict)| {
        verdict.outcome != Outcome::Fails
            && (file.may_be_for_jetson || !crate::arch::tables::is_tegra(*gpu))
    });
    match join(running.map(|(gpu, _)| gpu), " ") {
        none if none.is_empty() => "none".into(),
        _ if !file.has_code => "not known".into(),
        gpus => gpus,
    }
}
