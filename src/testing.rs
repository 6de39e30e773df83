//! What the unit tests share.

use fastrand::Rng;

use crate::sys::env::Env;
use crate::toolkit::{Toolkit, discover};

/// The real CUDA 13.0. A missing one fails the test.
pub fn toolkit() -> Toolkit {
    discover::find(&Env::current(), "~13.0".parse().ok().as_ref()).unwrap()
}

/// A few of `pieces`, joined at random.
pub fn soup(random: &mut Rng, pieces: &[&str]) -> String {
    (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

/// Checks that `convert` turns each `NAME.in` of `tests/data/unit/FOLDER` into its `NAME.out`.
/// With `UPDATE_EXPECTED=1` it writes those instead; read them before you commit them.
pub fn check_cases(folder: &str, convert: impl Fn(&str) -> String) {
    let folder =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/unit").join(folder);
    let mut inputs = crate::sys::files::children(&folder);
    inputs.retain(|path| path.extension().is_some_and(|extension| extension == "in"));
    assert!(!inputs.is_empty(), "{} has no cases", folder.display());
    // A checkout on Windows may have CRLF.
    let read =
        |path: &std::path::Path| std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    for input in inputs {
        let actual = convert(&read(&input));
        let expected = input.with_extension("out");
        if std::env::var_os("UPDATE_EXPECTED").is_some() {
            std::fs::write(&expected, &actual).unwrap();
        }
        assert!(actual == read(&expected), "{} gave:\n{actual}", input.display());
    }
}
