//! One verdict for a folder or wheel, from those of its files.

use std::collections::BTreeMap;

use super::judged::{Judged, worst};
use crate::device::compat::{Tally, Verdict};
use crate::program::When;
use crate::program::needs::{Needs, Source};

/// Every file must run. But of one library's builds for several releases of CUDA, one is enough.
pub fn whole(name: String, files: &[Judged]) -> Judged {
    let mut by_name: BTreeMap<String, Vec<&Judged>> = BTreeMap::new();
    for file in files {
        by_name.entry(without_release(file).unwrap_or(file.name.clone())).or_default().push(file);
    }
    let verdict = |of: &dyn Fn(&Judged) -> &Verdict| {
        let best = by_name.values().filter_map(|builds| {
            builds.iter().copied().min_by_key(|build| (of(build).outcome, of(build).min_driver))
        });
        let best = Vec::from_iter(best);
        let mut verdict = worst(&Vec::from_iter(best.iter().map(|one| (&*one.name, of(one)))), "")?;
        // A library's modules are counted with the file that loads it.
        verdict.modules = Tally::default();
        for file in best.iter().filter(|file| !file.is_dependency) {
            verdict.modules.add(&of(file).modules);
        }
        // NVIDIA's are not, and they may be all that there is.
        if verdict.modules.total() == 0 {
            best.iter().for_each(|file| verdict.modules.add(&of(file).modules));
        }
        Some(verdict)
    };
    let mut whole = Judged::of_parts(name, &Vec::from_iter(files));
    let Some(first) = files.first() else { return whole };
    whole.asked =
        (0..first.asked.len()).filter_map(|at| verdict(&|file| &file.asked[at])).collect();
    whole.known =
        (0..first.known.len()).filter_map(|at| verdict(&|file| &file.known[at])).collect();
    for (pattern, builds) in &by_name {
        for mut needs in builds.iter().filter_map(|build| build.needs.clone()) {
            if builds.len() > 1 {
                make_optional(&mut needs, pattern, builds.len());
            }
            whole.needs.get_or_insert_default().extend(needs);
        }
    }
    whole
}

fn make_optional(needs: &mut Needs, pattern: &str, count: usize) {
    needs.drivers.clear();
    for library in needs.libraries.values_mut() {
        // Each build needs the driver, so that is certain.
        library.when = match library.source {
            Source::Driver => library.when.max(When::FirstCall),
            _ => When::Maybe,
        };
    }
    needs.doubts.insert(format!(
        "the {count} files {pattern} are taken to be builds for different releases of CUDA, of \
         which the package loads one that suits; the best counts"
    ));
}

/// `libk_cuda*.so` for `libk_cuda124.so`, if that has the runtime of CUDA 12 and nothing links it.
fn without_release(file: &Judged) -> Option<String> {
    let runtimes = &file.needs.as_ref().filter(|_| !file.is_dependency)?.runtimes;
    let majors = Vec::from_iter(runtimes.iter().filter_map(|one| Some(one.major?.to_string())));
    let lower = file.name.to_ascii_lowercase();
    lower.match_indices("cu").find_map(|(at, _)| {
        let rest = &lower[at + 2..];
        let number = rest.strip_prefix("da").unwrap_or(rest).trim_start_matches(['-', '_']);
        if !majors.iter().any(|major| number.starts_with(major)) {
            return None;
        }
        let is_digit = |c: char| c.is_ascii_digit();
        let mut after = number.trim_start_matches(is_digit);
        while let Some(minor) = after.strip_prefix(['.', '_']).filter(|it| it.starts_with(is_digit))
        {
            after = minor.trim_start_matches(is_digit);
        }
        let (start, end) = (lower.len() - number.len(), lower.len() - after.len());
        Some(format!("{}*{}", &file.name[..start], &file.name[end..]))
    })
}
