//! `doctor`: this machine, and what suits a GPU.

mod advice;
mod machine;
mod profilers;

use crate::arch::Gpu;
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::toolkit::gpus;
use serde::Serialize;

use crate::cli::render::{self, BAD, DOUBTFUL, GOOD, STRONG};
use crate::cli::{Status, args};

#[derive(Debug, Serialize)]
struct Finding {
    area: &'static str,
    status: Level,
    detail: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Note,
    Problem,
}

/// The findings so far, and the area that new ones belong to.
#[derive(Default)]
struct Findings {
    area: &'static str,
    all: Vec<Finding>,
}

impl Findings {
    fn add(&mut self, status: Level, detail: impl Into<String>, fix: Option<String>) {
        self.all.push(Finding { area: self.area, status, detail: detail.into(), fix });
    }

    fn ok(&mut self, detail: impl Into<String>) {
        self.add(Level::Ok, detail, None);
    }

    fn note(&mut self, detail: impl Into<String>) {
        self.add(Level::Note, detail, None);
    }

    fn problem(&mut self, detail: impl Into<String>, fix: impl Into<String>) {
        self.add(Level::Problem, detail, Some(fix.into()));
    }

    fn error(&mut self, error: &Error) {
        let detail = format!("{}\n\n{}", error.diagnostics().trim_end(), error.message);
        self.add(Level::Problem, detail.trim_start(), error.help.clone());
    }
}

pub fn run(args: &args::Doctor, env: &Env) -> Result<Status> {
    let mut gpus: Vec<Gpu> = args.gpu.iter().map(|name| name.parse()).collect::<Result<_>>()?;
    let mut findings = Findings::default();
    let toolkit = machine::toolkits(&mut findings, env);
    if let Some(toolkit) = &toolkit {
        machine::compiler(&mut findings, toolkit, env);
    }
    findings.area = "Driver";
    let present = gpus::present(env).unwrap_or_else(|failure| {
        match failure {
            gpus::ListFailure::DriverMismatch(_) => findings.error(&failure.into()),
            _ => findings.note(Error::from(failure).message),
        }
        Vec::new()
    });
    machine::driver(&mut findings, toolkit.as_ref(), &present, env);
    if gpus.is_empty() {
        let named = |gpu: &gpus::LocalGpu| {
            gpu.name.parse::<Gpu>().ok().filter(|known| known.capability() == gpu.capability)
        };
        gpus.extend(present.iter().map(|gpu| named(gpu).unwrap_or(gpu.capability.into())));
        gpus.dedup();
    }
    advice::toolkits(&mut findings, &gpus, toolkit.as_ref(), env);
    profilers::check(&mut findings, &gpus, env);

    if args.json {
        render::json(&serde_json::json!({ "findings": findings.all }));
    } else {
        print(&findings.all);
    }
    Ok(Status::of(findings.all.iter().all(|finding| finding.status != Level::Problem)))
}

fn print(findings: &[Finding]) {
    let indented = |text: &str| text.replace('\n', "\n           ");
    for area in findings.chunk_by(|a, b| a.area == b.area) {
        anstream::println!("{STRONG}{}{STRONG:#}", area[0].area);
        for finding in area {
            let (style, word) = match finding.status {
                Level::Ok => (GOOD, "ok"),
                Level::Note => (DOUBTFUL, "note"),
                Level::Problem => (BAD, "problem"),
            };
            anstream::println!("  {style}{word:<7}{style:#}  {}", indented(&finding.detail));
            if let Some(fix) = &finding.fix {
                anstream::println!("           fix: {}", indented(fix));
            }
        }
    }
}
