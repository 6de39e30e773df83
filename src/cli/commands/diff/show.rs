//! A difference as tables. They stay short whatever changed: far below the 65,536 characters that
//! GitHub takes in a comment.

use super::compare::{Change, Difference, Figures, KernelChange};
use super::needs::NewNeed;
use crate::cli::render::{BAD, Table};
use crate::device::occupancy;
use crate::sys::text::{join, size};

pub const MAX_ROWS: usize = 25;
/// The most characters in a cell. A terminal's table aligns no column that is wider.
pub const TERMINAL_WIDTH: usize = 80;
pub const MARKDOWN_WIDTH: usize = 160;

/// Leaves out the middle, since the instances of a template differ towards their ends.
fn cut(text: &str, width: usize) -> String {
    let chars = Vec::from_iter(text.chars());
    if chars.len() <= width {
        return text.to_owned();
    }
    let tail = width / 3;
    let head = width - tail - 1;
    String::from_iter(chars[..head].iter().chain(&['…']).chain(&chars[chars.len() - tail..]))
}

pub fn name(kernel: &KernelChange) -> String {
    cut(&kernel.demangled, MARKDOWN_WIDTH)
}

pub fn target(kernel: &KernelChange) -> String {
    changed(kernel.old_target.clone(), kernel.new_target.clone())
}

fn changed(old: Option<String>, new: Option<String>) -> String {
    match (old, new) {
        (Some(old), Some(new)) if old != new => format!("{old} → {new}"),
        (old, new) => new.or(old).unwrap_or("-".into()),
    }
}

pub fn kernels(difference: &Difference, width: usize) -> Table {
    let all = &difference.kernels;
    let headings = [
        "kernel",
        "target",
        "change",
        "registers",
        "stack",
        "shared",
        "code",
        "occupancy",
        "parameters",
    ];
    let mut table = if all.is_empty() { Table::default() } else { Table::new(headings) };
    let count = |change: Change| all.iter().filter(|kernel| kernel.change == change).count();
    table.title = Some(if all.is_empty() {
        format!("No kernel changed; {} are the same, counting each target", difference.unchanged)
    } else {
        format!(
            "Kernels, counting each target: {} changed, {} added, {} removed, {} the same",
            count(Change::Changed),
            count(Change::Added),
            count(Change::Removed),
            difference.unchanged
        )
    });
    for kernel in all.iter().take(MAX_ROWS) {
        table.row(cells(kernel, width));
        let worse = [
            ("stack", kernel.stack_growth() > 0),
            ("occupancy", kernel.occupancy_loss() > 0.0),
            ("parameters", kernel.has_other_parameters),
        ];
        for (column, heading) in headings.into_iter().enumerate() {
            if worse.contains(&(heading, true)) {
                table.style(column, BAD);
            }
        }
    }
    if all.len() > MAX_ROWS {
        table.notes.push(format!("and {} lesser changes; --json lists them", all.len() - MAX_ROWS));
    }
    if !all.is_empty() {
        table.notes.push(occupancy::NOTE.to_owned());
    }
    table
}

fn cells(kernel: &KernelChange, width: usize) -> [String; 9] {
    let cell = |show: fn(&Figures) -> String| {
        changed(kernel.old.as_ref().map(show), kernel.new.as_ref().map(show))
    };
    let change = match kernel.change {
        Change::Added => "added",
        Change::Removed => "removed",
        Change::Changed => "changed",
    };
    [
        cut(&kernel.demangled, width),
        target(kernel),
        change.into(),
        cell(|figures| figures.registers.to_string()),
        cell(|figures| figures.stack.map_or("unbounded".into(), |bytes| format!("{bytes} B"))),
        cell(|figures| format!("{} B", figures.shared)),
        cell(|figures| format!("{} B", figures.code_size)),
        cell(|figures| figures.occupancy.map_or("unknown".into(), |found| found.to_string())),
        cell(|figures| {
            if figures.parameters.is_empty() {
                "none".into()
            } else {
                cut(&format!("{} B", join(&figures.parameters, "+")), MARKDOWN_WIDTH)
            }
        }),
    ]
}

pub fn file(difference: &Difference) -> Table {
    let Difference { lost, jit, min_driver, new_needs, sizes, size: total, .. } = difference;
    let mut table = Table::new(["target", "old", "new", "growth"]);
    let rows = sizes.iter().take(4 * MAX_ROWS).map(|one| (one.target.as_str(), one.old, one.new));
    for (target, old, new) in rows.chain([("all", total.old, total.new)]) {
        let growth = if old == 0 || new == 0 {
            "-".into()
        } else {
            format!("{:+.1}%", (new as f64 / old as f64 - 1.0) * 100.0)
        };
        let [old, new] = [old, new].map(|bytes| if bytes == 0 { "-".into() } else { size(bytes) });
        table.row([target.to_owned(), old, new, growth]);
    }
    if !lost.is_empty() {
        table.notes.push(format!("GPUs that no longer run it: {}", join(lost, ", ")));
    }
    if !jit.is_empty() {
        table.notes.push(format!("GPUs that now need JIT: {}", join(jit, ", ")));
    }
    let [old, new] = [min_driver.old, min_driver.new]
        .map(|driver| Some(driver.map_or("unknown".into(), |driver| driver.to_string())));
    table.notes.push(format!("The oldest driver: {}", changed(old, new)));
    let shown = new_needs.iter().take(MAX_ROWS);
    table.notes.extend(shown.map(|need| format!("It now needs {}", new_need(need))));
    table
}

pub fn new_need(need: &NewNeed) -> String {
    format!("{} ({})", need.what, cut(&need.cause, 3 * MARKDOWN_WIDTH))
}
