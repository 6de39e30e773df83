//! What a machine must have for a program, and why.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{BAD, DOUBTFUL, Table};
use crate::arch::Capability;
use crate::cli::judge::{Judge, Judged};
use crate::device::compat::{Cause, DriverNeed, Outcome, Verdict};
use crate::program::When;
use crate::program::needs::{Library, Linkage, Needs, Runtime, Source};
use crate::sys::text::{join, some_of};

const NOT_LINKED: &str = "it is no linked program or library, so only its device code was judged";
const NO_CODE: &str =
    "no device code was found in it; what it loads or compiles as it runs is not judged";
const NO_LIBRARY: &str = "it has device code and names none of NVIDIA's libraries, so it never runs \
                          that code, or finds them in a way that was not seen";

pub fn table(judge: &Judge, judged: &Judged) -> Table {
    let mut table = Table::new(["need", "what", "cause"]);
    table.title = Some(format!("What a machine must have for {}", judged.name));
    let running = judged.running(&judge.known);
    gpu_rows(&mut table, judged, &running);
    driver_rows(&mut table, &judged.oldest_driver(&judge.known), &running);
    let Some(needs) = &judged.needs else {
        table.row(["libraries", "not known", NOT_LINKED].map(String::from));
        return table;
    };
    let mut libraries = Vec::from_iter(&needs.libraries);
    libraries.sort_by_key(|(_, library)| (library.when, std::cmp::Reverse(&library.source)));
    let (asked, brought): (Vec<_>, Vec<_>) =
        libraries.into_iter().partition(|(_, library)| library.is_asked_of_machine());
    if needs.libraries.is_empty() && judged.has_code {
        table.row(["libraries", "not known", NO_LIBRARY].map(String::from));
    }
    for (name, library) in asked {
        table.row(["library".into(), name.clone(), cause(library)]);
        if library.source == Source::Machine {
            table.style(1, if library.when == When::Start { BAD } else { DOUBTFUL });
        }
    }
    table.notes.extend(brought.iter().map(|(name, library)| format!("{name}: {}", cause(library))));
    table.notes.extend(runtime_note(needs));
    table.notes.extend(needs.doubts.iter().map(|doubt| format!("doubt: {doubt}")));
    for fault in &needs.faults {
        table.notes.extend([format!("fault: {}", fault.reason), format!("  fix: {}", fault.fix)]);
    }
    table
}

fn gpu_rows(table: &mut Table, judged: &Judged, running: &[(Capability, &Verdict)]) {
    if running.is_empty() {
        let reason = judged.known.last().map(|verdict| verdict.reason.clone()).unwrap_or_default();
        table.row(["GPU".into(), "none that is known runs it".into(), reason]);
    } else if !judged.has_code {
        table.row(["GPU", "not known", NO_CODE].map(String::from));
    } else {
        for (outcome, cause) in
            [(Outcome::Cubin, "its cubins"), (Outcome::Jit, "the driver compiles")]
        {
            let alike = Vec::from_iter(running.iter().filter(|(_, one)| one.outcome == outcome));
            let mut images = Vec::from_iter(alike.iter().filter_map(|(_, one)| one.image.as_ref()));
            let mut seen = BTreeSet::new();
            images.retain(|image| seen.insert(*image));
            if !alike.is_empty() {
                let gpus = join(alike.iter().map(|(gpu, _)| gpu), ", ");
                table.row(["GPU".into(), gpus, format!("{cause} {}", join(images, ", "))]);
            }
        }
    }
}

fn driver_rows(table: &mut Table, oldest: &[&DriverNeed], running: &[(Capability, &Verdict)]) {
    let causes = some_of(oldest.iter().map(|need| &need.cause), "; ");
    table.row(match oldest.first() {
        Some(need) => ["driver".into(), format!("{} or later", need.driver), causes],
        None => ["driver", "not known", "nothing in it tells"].map(String::from),
    });
    // A machine with a GPU has a driver for it, so that need goes without saying.
    let mut newer: BTreeMap<&DriverNeed, Vec<Capability>> = BTreeMap::new();
    for (gpu, verdict) in running {
        if let Some(need) = verdict.needs.last()
            && !matches!(need.cause, Cause::Gpu(_))
            && oldest.first().is_none_or(|oldest| oldest.driver < need.driver)
        {
            newer.entry(need).or_default().push(*gpu);
        }
    }
    for (DriverNeed { driver, cause }, gpus) in newer {
        let what = format!("{driver} or later, on {}", join(gpus, ", "));
        table.row(["driver".into(), what, cause.to_string()]);
    }
}

/// Who needs a library and when, and where it comes from.
pub fn cause(library: &Library) -> String {
    let users = some_of(&library.needed_by, ", ");
    let need = match library.when {
        When::Start => format!("needed to load {users}"),
        When::FirstCall => format!("opened at the first call from {users}"),
        When::Maybe => format!("may be needed by {users}"),
    };
    let source = match &library.source {
        Source::Shipped(file) => format!("it ships, as {file}"),
        Source::Package(name) => format!("pip installs it, with {name}"),
        Source::Driver => "it comes with the driver".to_owned(),
        Source::Machine => "it does not ship with it".to_owned(),
    };
    join([need, source].iter().chain(&library.remark), "; ")
}

fn runtime_note(needs: &Needs) -> Option<String> {
    let describe = |runtime: &Runtime| {
        let version = runtime.version().unwrap_or("an unknown release".into());
        let linkage = match runtime.linkage {
            Linkage::Static => "static",
            Linkage::Shared => "shared",
            Linkage::Private => "private",
        };
        format!("{version}, {linkage}, in {}", runtime.file)
    };
    let runtimes = some_of(needs.runtimes.iter().map(describe), "; ");
    (!runtimes.is_empty()).then(|| format!("CUDA runtime: {runtimes}"))
}

pub fn json(judge: &Judge, judged: &Judged) -> Value {
    let mut gpus = Vec::new();
    for (capability, verdict) in
        judged.running(&judge.known).into_iter().filter(|_| judged.has_code)
    {
        gpus.push(json!({
            "capability": capability,
            "outcome": verdict.outcome.to_string(),
            "image": verdict.image,
            "min_driver": verdict.min_driver,
            "driver_cause": verdict.needs.last().map(|need| need.cause.to_string()),
        }));
    }
    let oldest = judged.oldest_driver(&judge.known);
    let none = Needs::default();
    let needs = judged.needs.as_ref().unwrap_or(&none);
    let unknown = [
        (judged.needs.is_none(), NOT_LINKED),
        (!judged.has_code, NO_CODE),
        (judged.needs.is_some() && needs.libraries.is_empty() && judged.has_code, NO_LIBRARY),
    ];
    let unknown = unknown.into_iter().filter_map(|(holds, doubt)| holds.then_some(doubt));
    json!({
        "gpus": gpus,
        "min_driver": oldest.first().map(|need| need.driver),
        "driver_causes": Vec::from_iter(oldest.iter().map(|need| need.cause.to_string())),
        "libraries": Vec::from_iter(needs.libraries.iter().map(library_json)),
        "runtimes": needs.runtimes,
        "functions": needs.functions,
        "faults": needs.faults,
        "doubts": Vec::from_iter(unknown.chain(needs.doubts.iter().map(String::as_str))),
    })
}

fn library_json((name, library): (&String, &Library)) -> Value {
    let (source, path, package) = match &library.source {
        Source::Shipped(path) => ("shipped", Some(path), None),
        Source::Package(package) => ("package", None, Some(package)),
        Source::Driver => ("driver", None, None),
        Source::Machine => ("machine", None, None),
    };
    json!({
        "name": name,
        "when": library.when,
        "needed_by": library.needed_by,
        "source": source,
        "path": path,
        "package": package,
        "cause": cause(library),
    })
}
