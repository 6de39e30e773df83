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
