//! `incremental`: replaces a file's cicc and ptxas with steps that each take some of its kernels.
//!
//! The front end still reads the whole file once. That gives the diagnostics, the module id and
//! the host stub, and the list that the merged parts are checked against. Wherever the parts turn
//! out not to work, nvcc's own step runs after all.

mod bare;
mod builtins;
mod cubin;
mod deal;
mod prune;
mod ptx;

use std::sync::Arc;

use self::builtins::read_text;
use super::dryrun::value;
use super::lower::{ID_FILE, MAKE_ID, StepTemplate, Tool};
use super::{diagnostics, spills};
use crate::arch::{Arch, CudaVersion};
use crate::engine::graph::{Folder, FollowUp, Program, Step};
use crate::engine::key::Cause;
use crate::error::Result;
use crate::sys::digest::Digest;

/// From here on cicc can stop after its front end, and ptxas can use threads.
const MODERN: CudaVersion = CudaVersion::new(12, 9);
/// A fixed number, since the cubin records it.
const PTXAS_THREADS: &str = "--split-compile=8";
/// Later targets' cubins hold a second form of the code, which `cubin::join` does not know.
const LAST_JOINED: u32 = 90;
/// The options that name what cicc writes for the host.
const HOST_FILES: [&str; 3] = ["--gen_c_file_name", "--stub_file_name", "--gen_device_file_name"];
/// With these, a kernel's code depends on the whole file, or on its lines.
const WHOLE_OPTIONS: [(&str, &str); 7] = [
    ("--device-c", "it is compiled separately (`rdc`)"),
    ("-olto", "it has `lto`"),
    ("-g", "it has debug information"),
    ("-generate-line-info", "it has `lineinfo`"),
    ("--emit-optix-ir", "it is for OptiX"),
    ("-split-compile", "it has `split-compile`"),
    ("--keep-device-functions", "it has `keep-device-functions`"),
];

type Builtin = fn(&Step, &Folder) -> Result<()>;

/// One of nvcc's own steps, and the means to make those that stand in for it.
#[derive(Clone)]
struct Whole {
    step: Step,
    template: StepTemplate,
    release: CudaVersion,
}

pub(super) fn apply(steps: &mut [(Tool, Step)], template: &StepTemplate, release: CudaVersion) {
    let obstacle = |step: &Step| {
        WHOLE_OPTIONS
            .into_iter()
            .find(|(option, _)| step.args.iter().any(|arg| arg.split('=').next() == Some(option)))
    };
    let obstacle = steps
        .iter()
        .filter(|(tool, _)| *tool == Tool::Cicc)
        .find_map(|(_, step)| obstacle(step))
        .map(|(_, why)| why);
    for (tool, step) in steps {
        let whole = |step: &Step| Whole { step: step.clone(), template: template.clone(), release };
        match (*tool, obstacle) {
            (Tool::Nvcc, _) => step.note = Some(compiled_whole("plain nvcc compiles it")),
            (Tool::Cicc, Some(why)) => step.note = Some(compiled_whole(why)),
            (Tool::Cicc, None) => {
                // It may copy merged PTX from another step, which a build without parts must never find.
                step.facts.push((Cause::CommandLine, Digest::of("in parts")));
                if !step.quiet {
                    *step = whole(step).plan_parts();
                }
            }
            (Tool::Ptxas, None) if step.outputs.len() == 1 => *step = whole(step).plan_pieces(),
            _ => {}
        }
    }
}

fn compiled_whole(why: &str) -> String {
    format!("it is compiled whole, since {why}")
}

impl Whole {
    /// A file of this step's own.
    fn file(&self, name: impl std::fmt::Display) -> String {
        format!("{}.{name}", self.step.outputs[0])
    }

    fn builtin(&self, tool: Tool, run: Builtin, inputs: Vec<String>, outputs: Vec<String>) -> Step {
        Step {
            inputs,
            outputs,
            quiet: true,
            ..self.template.step(tool, Program::Builtin(run), self.step.label.target.clone())
        }
    }

    /// `step`, after which `next` plans the steps that make what nvcc's own step would.
    fn then(
        &self,
        step: Step,
        next: impl Fn(&Self, &Folder) -> Result<Vec<Step>> + Send + Sync + 'static,
    ) -> Step {
        let whole = self.clone();
        Step {
            follow_up: Some(FollowUp {
                promises: self.step.outputs.clone(),
                plan: Arc::new(move |folder| next(&whole, folder)),
            }),
            ..step
        }
    }

    /// The same tool on one of `count` parts. If it fails, its output is empty.
    fn part(
        &self,
        index: usize,
        count: usize,
        args: Vec<String>,
        inputs: Vec<String>,
        output: String,
    ) -> Step {
        let mut step = Step {
            args,
            inputs,
            outputs: vec![output],
            shortcuts: Vec::new(),
            may_fail: true,
            cost: self.step.cost / count as u64,
            ..self.step.clone()
        };
        step.label.part = Some(index + 1);
        step
    }

    fn plan_parts(&self) -> Step {
        let lower =
            self.step.shortcuts.iter().filter_map(|shortcut| {
                shortcut.when_equal.iter().find(|(own, _)| own == self.text())
            });
        let inputs =
            [self.text()].into_iter().chain(lower.map(|(_, other)| other)).cloned().collect();
        let step = self.builtin(
            Tool::PlanParts,
            builtins::plan,
            inputs,
            vec![self.file("plan"), self.file("no-plan")],
        );
        self.then(Step { cost: self.step.cost, ..step }, Self::compile_parts)
    }

    /// The preprocessed file.
    fn text(&self) -> &String {
        self.step.inputs.iter().find(|file| file.ends_with(".ii")).unwrap_or(&self.step.inputs[0])
    }

    /// nvcc's own step, with the reason.
    fn unchanged(&self, why: &str) -> Vec<Step> {
        vec![Step { note: Some(compiled_whole(why)), shortcuts: Vec::new(), ..self.step.clone() }]
    }

    fn compile_parts(&self, folder: &Folder) -> Result<Vec<Step>> {
        let (plan, why) =
            (read_text(folder, &self.file("plan"))?, read_text(folder, &self.file("no-plan"))?);
        if let Some(shortcut) = plan
            .strip_prefix(builtins::SHARED)
            .and_then(|index| self.step.shortcuts.get(index.parse::<usize>().ok()?))
        {
            let inputs = [&self.step.inputs[..], std::slice::from_ref(&shortcut.from)].concat();
            return Ok(vec![Step {
                inputs,
                shortcuts: vec![shortcut.clone()],
                ..self.step.clone()
            }]);
        }
        if !why.is_empty() {
            return Ok(self.unchanged(&why));
        }
        let count = plan.split('\n').count();
        let [texts, results] = ["ii", "ptx"].map(|kind| {
            Vec::from_iter((0..count).map(|index| self.file(format!("{index}.{kind}"))))
        });
        let cut = self.builtin(
            Tool::CutParts,
            builtins::cut,
            vec![self.text().clone(), self.file("plan")],
            texts.clone(),
        );
        let (check, id, made) = self.check(folder);
        let mut steps = vec![Step { transient: true, ..cut }, check];
        for (index, (text, result)) in texts.iter().zip(&results).enumerate() {
            let mut args = self.args_without(
                &HOST_FILES,
                &[(self.text(), text), (&self.step.outputs[0], result)],
                folder,
            );
            // Leaving code out causes warnings of its own, which must not be errors.
            args.retain(|arg| arg != MAKE_ID && arg != "--promote_warnings");
            set(&mut args, ID_FILE, folder.arg(&id));
            let part =
                self.part(index, count, args, vec![text.clone(), id.clone()], result.clone());
            steps.push(Step { accepts_log: Some(diagnostics::are_all_early), ..part });
        }
        let inputs = [self.file("stub.c")].into_iter().chain(results).collect();
        let merge = self.builtin(
            Tool::MergeParts,
            builtins::merge,
            inputs,
            vec![self.file("merged"), self.file("not-merged")],
        );
        steps.push(self.then(merge, move |whole, folder| {
            Ok(match read_text(folder, &whole.file("not-merged"))? {
                why if why.is_empty() => vec![whole.builtin(
                    Tool::Adopt,
                    builtins::adopt,
                    made.clone(),
                    whole.step.outputs.clone(),
                )],
                why => whole.unchanged(&why),
            })
        }));
        Ok(steps)
    }

    /// The front end on the whole file; the module id; and what stands for each of nvcc's outputs.
    fn check(&self, folder: &Folder) -> (Step, String, Vec<String>) {
        let named = |option: &str| {
            Some(value(&self.step.args, option)?.strip_prefix(&folder.arg(""))?.to_owned())
        };
        let makes_id = self.step.args.iter().any(|arg| arg == MAKE_ID);
        let id = named(ID_FILE).filter(|_| !makes_id).unwrap_or(self.file("module-id"));
        let mut args =
            self.args_without(&[], &[(&self.step.outputs[0], &self.file("unused"))], folder);
        HOST_FILES
            .iter()
            .zip(["c", "stub.c", "gpu"])
            .for_each(|(option, kind)| set(&mut args, option, folder.arg(&self.file(kind))));
        set(&mut args, ID_FILE, folder.arg(&id));
        args.insert(
            0,
            if self.release >= MODERN { "--device-syntax-only" } else { "--emit-llvm-bc" }.into(),
        );
        let outputs =
            [self.file("stub.c")].into_iter().chain(makes_id.then(|| id.clone())).collect();
        let label = self
            .template
            .step(Tool::FrontEnd, self.step.program.clone(), self.step.label.target.clone())
            .label;
        let stands_for = |output: &String| match Some(output) {
            own if own == named(ID_FILE).as_ref() => id.clone(),
            own if own == named("--stub_file_name").as_ref() => self.file("stub.c"),
            _ => self.file("merged"),
        };
        let made = self.step.outputs.iter().map(stands_for).collect();
        (
            Step {
                label,
                args,
                outputs,
                shortcuts: Vec::new(),
                portable: false,
                ..self.step.clone()
            },
            id,
            made,
        )
    }

    /// Its arguments without these options and their values, and with these files renamed.
    fn args_without(
        &self,
        options: &[&str],
        renamed: &[(&String, &String)],
        folder: &Folder,
    ) -> Vec<String> {
        let (mut args, mut all) = (Vec::new(), self.step.args.iter());
        while let Some(arg) = all.next() {
            match renamed.iter().find(|(old, _)| *arg == folder.arg(old)) {
                _ if options.contains(&&**arg) => drop(all.next()),
                Some((_, new)) => args.push(folder.arg(new)),
                None => args.push(arg.clone()),
            }
        }
        args
    }

    fn plan_pieces(&self) -> Step {
        let step = self.builtin(
            Tool::CountPieces,
            builtins::count_pieces,
            self.step.inputs.clone(),
            vec![self.file("count")],
        );
        self.then(Step { cost: self.step.cost, ..step }, Self::assemble_pieces)
    }

    fn assemble_pieces(&self, folder: &Folder) -> Result<Vec<Step>> {
        let (count, ptx) =
            (read_text(folder, &self.file("count"))?.parse().unwrap_or(0), &self.step.inputs[0]);
        let can_join = value(&self.step.args, "-arch")
            .and_then(|name| name.parse::<Arch>().ok())
            .is_some_and(|arch| arch.number() <= LAST_JOINED);
        match count {
            0 => return Ok(spills::measured(self.step.clone(), &self.template, self.release)),
            _ if count == 1 || !can_join => return Ok(self.with_threads()),
            _ => {}
        }
        let [texts, results] = ["ptx", "cubin"].map(|kind| {
            Vec::from_iter((0..count).map(|index| self.file(format!("{index}.{kind}"))))
        });
        let mut steps = vec![Step {
            transient: true,
            ..self.builtin(Tool::CutPieces, builtins::cut_pieces, vec![ptx.clone()], texts.clone())
        }];
        for (index, (text, result)) in texts.iter().zip(&results).enumerate() {
            let args =
                self.args_without(&[], &[(ptx, text), (&self.step.outputs[0], result)], folder);
            steps.push(self.part(
                index,
                count,
                spills::verbose(args),
                vec![text.clone()],
                result.clone(),
            ));
        }
        let inputs = [ptx.clone()].into_iter().chain(results).collect();
        let join = self.builtin(
            Tool::JoinCubins,
            builtins::join_cubins,
            inputs,
            vec![self.file("joined"), self.file("not-joined")],
        );
        steps.push(self.then(join, |whole, folder| {
            Ok(match read_text(folder, &whole.file("not-joined"))?.is_empty() {
                true => vec![whole.builtin(
                    Tool::Adopt,
                    builtins::adopt,
                    vec![whole.file("joined")],
                    whole.step.outputs.clone(),
                )],
                false => whole.with_threads(),
            })
        }));
        Ok(steps)
    }

    /// ptxas on all of a merged module. Its threads keep the machine code.
    fn with_threads(&self) -> Vec<Step> {
        let args = (self.release >= MODERN)
            .then(|| PTXAS_THREADS.to_owned())
            .into_iter()
            .chain(self.step.args.clone())
            .collect();
        vec![Step { args: spills::verbose(args), ..self.step.clone() }]
    }
}

/// Gives an option its value, adding it in front if it is not there.
fn set(args: &mut Vec<String>, option: &str, value: String) {
    match args.iter().position(|arg| arg == option).filter(|at| at + 1 < args.len()) {
        Some(at) => args[at + 1] = value,
        None => _ = args.splice(0..0, [option.to_owned(), value]),
    }
}
