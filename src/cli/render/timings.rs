//! The steps on a timeline, as one HTML page with no scripts or outside files.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::Result;
use crate::sys::files::write_if_changed;
use crate::sys::template::fill;

use super::html;
use crate::pipeline::report::{Report, StepOutcome, StepReport};

const PAGE: &str = include_str!("../../../templates/timings.html");

pub fn write(reports: &[Report], path: &Path) -> Result<()> {
    let sections: String = reports.iter().map(section).collect();
    write_if_changed(path, fill(PAGE, &[("sections", &sections)]))?;
    super::status("Timings", super::short(path));
    Ok(())
}

fn seconds(ms: u64) -> String {
    format!("{:.2} s", ms as f64 / 1000.0)
}

fn section(report: &Report) -> String {
    let mut ran: Vec<&StepReport> =
        report.steps.iter().filter(|step| step.outcome == StepOutcome::Ran).collect();
    ran.sort_by_key(|step| step.start_ms);
    let wall =
        report.steps.iter().map(|step| step.start_ms + step.duration_ms).max().unwrap_or(0).max(1);
    let percent = |ms: u64| ms as f64 * 100.0 / wall as f64;
    let mut text = format!(
        "<h2>{}</h2>\n<p>{} in all{}; {} steps ran, {} were shared and {} came from the \
         cache.</p>\n",
        html(report.package.as_deref().unwrap_or("Kernels")),
        seconds(wall),
        if report.fresh { " (from the last build that ran)" } else { "" },
        ran.len(),
        report.count(StepOutcome::Shared),
        report.count(StepOutcome::Cached),
    );

    let mut totals: BTreeMap<&str, u64> = BTreeMap::new();
    for step in &ran {
        *totals.entry(&step.tool).or_default() += step.duration_ms;
    }
    text += "<p>";
    for (tool, total) in totals {
        text += &format!(
            "<span class=\"key\"><i data-tool=\"{0}\"></i>{0} {1}</span>",
            html(tool),
            seconds(total)
        );
    }
    text += "</p>\n<div class=\"chart\">\n<div class=\"row axis\"><span></span><div>";
    for tick in 0..5 {
        text += &format!("<b style=\"left:{}%\">{}</b>", tick * 20, seconds(wall * tick / 5));
    }
    text += "</div><span></span></div>\n";
    for step in ran {
        text += &format!(
            "<div class=\"row\" title=\"{}\"><span>{}</span><div><i data-tool=\"{}\" \
             style=\"left:{:.2}%;width:{:.2}%\"></i></div><span>{}</span></div>\n",
            html(step.reason.as_deref().unwrap_or_default()),
            html(&step.name()),
            html(&step.tool),
            percent(step.start_ms),
            percent(step.duration_ms),
            seconds(step.duration_ms),
        );
    }
    text + "</div>\n"
}
