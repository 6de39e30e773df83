//! Our `nvcc` against the real one of each toolkit.

#[path = "../e2e/nvcc/drawn.rs"]
mod drawn;

#[test]
fn random_calls_have_the_effects_of_each_real_nvcc() {
    for release in crate::RELEASES {
        drawn::compare_drawn_calls(release, 7);
    }
}
