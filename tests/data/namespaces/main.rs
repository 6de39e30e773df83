use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use {base as _, left as _, right as _};

extern "C" {
    fn left_tile() -> i32;
    fn right_tile() -> i32;
    fn left_kernel() -> usize;
    fn right_kernel() -> usize;
    fn left_launch() -> i32;
    fn right_launch() -> i32;
    fn base_visits() -> i32;
    fn base_count();
    fn counted_by_cc() -> i32;
}

static ENROLLED: AtomicI32 = AtomicI32::new(0);

#[no_mangle]
extern "C" fn enrol(value: i32) {
    ENROLLED.fetch_add(value, Relaxed);
}

fn main() {
    unsafe {
        println!("tiles {} {}, visits {}", left_tile(), right_tile(), base_visits());
        base_count();
        println!("counted {}, enrolled {}.", counted_by_cc(), ENROLLED.load(Relaxed));
        println!("two kernels: {}", left_kernel() != right_kernel());
        println!("launched {} {}", left_launch(), right_launch());
    }
}
