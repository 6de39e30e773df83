//! Predictions against what a real driver did.

use std::path::{Path, PathBuf};

use gpu_build::Inventory;

use crate::support::*;

const TRUTH: &str = include_str!("../data/driver-truth.tsv");

/// Makes each row's fatbin. The files stay, so that they can be carried to a GPU.
fn fatbins(name: &str) -> Vec<PathBuf> {
    let sandbox = Sandbox::new(name);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    // An image is known by its toolkit and name, so that rows can share it.
    sandbox.write("k.cu", "extern \"C\" __global__ void k(int *p) { *p = TAG; }");
    let make = |(index, row): (usize, Vec<&str>)| {
        let file = folder.join(format!("{index:02}.fatbin"));
        let mut args = vec![format!("--create={}", file.display()), "-64".to_owned()];
        args.extend(row[2].split(' ').filter(|flag| *flag != "-").map(str::to_owned));
        for image in row[1].split(' ') {
            let (name, release) = image.split_once('@').unwrap_or((image, row[0]));
            let (kind, arch) = name.split_once('_').unwrap();
            let (mode, packed) =
                [("sm", "-cubin", "elf"), ("compute", "-ptx", "ptx"), ("lto", "-ltoir", "nvvm")]
                    .iter()
                    .find(|k| k.0 == kind)
                    .map(|k| (k.1, k.2))
                    .unwrap();
            let made = format!("{release}-{name}");
            if !sandbox.path(&made).exists() {
                let flags = [
                    mode,
                    &format!("-gencode=arch=compute_{arch},code={name}"),
                    &format!("-DTAG={}", tag(name)),
                    "k.cu",
                    "-o",
                    &made,
                ];
                sandbox.run(toolkit(release).nvcc, &flags).ok();
            }
            args.push(format!("--image3=kind={packed},sm={arch},file={made}"));
        }
        sandbox
            .run(
                toolkit(row[0]).tool("fatbinary").unwrap(),
                &args.iter().map(String::as_str).collect::<Vec<_>>(),
            )
            .ok();
        file
    };
    rows(TRUTH).enumerate().map(make).collect()
}

/// The number that an image writes.
fn tag(name: &str) -> u32 {
    name.bytes().fold(0, |sum, byte| (sum * 31 + u32::from(byte)) % 1_000_003)
}

#[test]
fn every_answer_is_predicted() {
    let mut wrong = Vec::new();
    for (row, file) in rows(TRUTH).zip(fatbins("driver-truth")) {
        let verdict = Inventory::read(file)
            .unwrap()
            .verdict(&"H200".parse().unwrap(), "580.178.04".parse().ok());
        let detail = verdict
            .image
            .or(verdict.driver_error.map(|error| error.to_string()))
            .unwrap_or_default();
        if [verdict.outcome.to_string().as_str(), &detail] != row[3..] {
            wrong.push(format!("{row:?}: predicted {} {detail}", verdict.outcome));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
#[ignore = "needs a Hopper GPU with an R580 driver"]
fn the_driver_still_answers_so() {
    let files = fatbins("driver-truth-gpu");
    let answers = Sandbox::new("ask")
        .run(
            format!("{REPO}/tests/driver/ask.py"),
            &files.iter().map(|file| file.to_str().unwrap()).collect::<Vec<_>>(),
        )
        .ok();
    let expected = |(index, row): (usize, Vec<&str>)| match row[3] {
        "fails" => format!("{index:02} error {}\n", row[4]),
        _ => format!("{index:02} ran {}\n", tag(row[4])),
    };
    assert_eq!(answers.stdout, rows(TRUTH).enumerate().map(expected).collect::<String>());
}
