//! Verdicts on whole programs: their device code, that of their libraries, and their host code.

mod code;
mod judged;
mod whole;

use std::collections::BTreeMap;

pub use self::judged::Judged;
pub use self::whole::whole;
use super::args::Audience;
use super::input;
use super::unpack::Unpacker;
use crate::arch::{Gpu, tables};
use crate::device::compat::{Driver, Outcome, Verdict};
use crate::device::fatbin::Inventory;
use crate::error::Result;
use crate::pipeline::report::Restricted;
use crate::program::package::{File, Package};
use crate::program::{self, Program};

/// The GPUs to judge for, and how strictly.
pub struct Judge {
    pub gpus: Vec<Gpu>,
    /// Whether the user named them. If not, a GPU that fails is information, not a failure.
    pub named: bool,
    /// Those among which a machine's needs are looked for, whichever were named.
    pub known: Vec<Gpu>,
    pub driver: Option<Driver>,
    deny_jit: bool,
    deny_missing: bool,
}

impl Judge {
    /// The known GPUs are those that `wanted` lets through. With no GPU named, it takes them.
    pub fn new(audience: &Audience, wanted: impl Fn(&tables::Chip) -> bool) -> Result<Self> {
        let chips = tables::chips().iter().filter(|chip| wanted(chip));
        let known = Vec::from_iter(chips.map(|chip| Gpu::from(chip.capability)));
        let named = !audience.gpu.is_empty();
        let gpus = if named {
            audience.gpu.iter().map(|name| name.parse()).collect::<Result<_>>()?
        } else {
            known.clone()
        };
        let driver = audience.driver.as_deref().map(str::parse).transpose()?;
        let Audience { deny_jit, deny_missing, .. } = *audience;
        Ok(Self { gpus, named, known, driver, deny_jit, deny_missing })
    }

    /// For device code that is in no program. Its kernels must have been read.
    pub fn code(&self, name: String, inventory: Inventory, restricted: &[&Restricted]) -> Judged {
        code::judge(self, name, inventory, code::Counted::Meant(restricted))
    }

    /// For each file of `package` that has device code or uses CUDA.
    pub fn files(&self, package: &Package, restricted: &[&Restricted]) -> Result<Vec<Judged>> {
        let programs = program::read(package)?;
        let mut unpacker = Unpacker::new(Vec::new());
        let mut read = |file: &File, is_nvidias: bool| -> Result<Option<Judged>> {
            let mut inventory = input::device_code(package, file, &mut unpacker)?;
            if inventory.modules.is_empty() && !inventory.placeholder {
                return Ok(None);
            }
            let unread = unpacker.complete(&mut inventory).err();
            let counted =
                if is_nvidias { code::Counted::Fitting } else { code::Counted::Meant(restricted) };
            let mut judged = code::judge(self, file.name.clone(), inventory, counted);
            for verdict in &mut judged.asked {
                let doubt = |error| format!("this rests on the headers alone: {error}");
                verdict.doubts.extend(unread.as_ref().map(doubt));
            }
            Ok(Some(judged))
        };
        let mut codes = BTreeMap::new();
        for (file, program) in package.files.iter().zip(&programs) {
            let is_nvidias = program.as_ref().is_some_and(|program| program.is_nvidias);
            codes.insert(file.path.clone(), read(file, is_nvidias)?);
        }
        for file in programs.iter().flatten().flat_map(|program| &program.own_libraries) {
            if !codes.contains_key(&file.path) {
                codes.insert(file.path.clone(), read(file, false)?);
            }
        }

        let mut all = Vec::new();
        for (file, program) in package.files.iter().zip(programs) {
            let Some(program) = program else {
                all.extend(codes[&file.path].clone());
                continue;
            };
            let files = [file].into_iter().chain(&program.own_libraries);
            let parts = Vec::from_iter(files.filter_map(|file| codes[&file.path].as_ref()));
            if !parts.is_empty() || program.needs.uses_cuda() {
                all.push(self.program(file, &parts, program));
            }
        }
        Ok(all)
    }

    /// `parts` are the verdicts on the device code that the program holds or loads.
    fn program(&self, file: &File, parts: &[&Judged], program: Program) -> Judged {
        let Program { needs, is_for_arm, is_dependency, .. } = program;
        let verdict = |codes: Vec<(&str, &Verdict)>, gpu: &Gpu, driver: Option<Driver>| {
            let code = judged::worst(&codes, &file.name);
            let mut code = code.unwrap_or_else(|| Verdict::without_code(gpu, driver));
            if !is_for_arm && tables::is_tegra(gpu.capability()) {
                code.add_minor_doubt("a Jetson is aarch64, and this file is not");
            }
            needs.applied_to(code, gpu, driver)
        };
        let mut judged = Judged::of_parts(file.name.clone(), parts);
        for (at, gpu) in self.gpus.iter().enumerate() {
            let codes = parts.iter().map(|part| (&*part.name, &part.asked[at]));
            judged.asked.push(verdict(codes.collect(), gpu, self.driver));
        }
        for (at, gpu) in self.known.iter().enumerate() {
            let codes = parts.iter().map(|part| (&*part.name, &part.known[at]));
            judged.known.push(verdict(codes.collect(), gpu, None));
        }
        Judged { needs: Some(needs), may_be_for_jetson: is_for_arm, is_dependency, ..judged }
    }

    pub fn is_denied(&self, verdict: &Verdict) -> bool {
        (self.named && verdict.outcome == Outcome::Fails)
            || self.is_denied_jit(verdict)
            || (self.deny_missing && !verdict.missing_kernels.is_empty())
    }

    pub fn is_denied_jit(&self, verdict: &Verdict) -> bool {
        self.deny_jit && verdict.outcome == Outcome::Jit
    }

    pub fn passes(&self, judged: &Judged) -> bool {
        let is_driver_useless = self.driver.is_some()
            && judged.asked.iter().all(|verdict| verdict.outcome == Outcome::Fails);
        !judged.placeholder
            && !is_driver_useless
            && judged.needs.as_ref().is_none_or(|needs| needs.faults.is_empty())
            && !judged.asked.iter().any(|verdict| self.is_denied(verdict))
    }
}
