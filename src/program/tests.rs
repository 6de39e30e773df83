//! A seeded property test of the readers.

use std::io::Cursor;
use std::process::Command;

use super::read::{Depth, from_source};
use crate::device::fatbin::source::BoundedReader;

#[test]
fn a_damaged_library_is_read_or_refused_and_a_cut_one_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let source = "int cuInit(int), puts(const char *);
        __attribute__((section(\".gpu_build_lazy\"))) const char lazy[] = \"libcublas.so.13\\0f\\0\";
        int cudaOwn(void) { return cuInit(puts(\"libcudnn.so.9\")); }";
    std::fs::write(folder.path().join("k.c"), source).unwrap();
    let flags = "-shared -fPIC -s k.c -o k.so -Wl,-rpath,$ORIGIN,-soname,k.so,-z,noseparate-code";
    let mut compile = Command::new("cc");
    assert!(compile.args(flags.split(' ')).current_dir(&folder).status().unwrap().success());
    let whole = std::fs::read(folder.path().join("k.so")).unwrap();
    let read =
        |bytes: &[u8]| from_source(&mut BoundedReader::new(&mut Cursor::new(bytes))?, Depth::Full);

    let binary = read(&whole).unwrap().unwrap();
    let needed = Vec::from_iter(binary.needed.iter().map(|needed| &*needed.name));
    assert_eq!(needed, ["libc.so.6", "libcublas.so.13", "libcudnn.so.9"]);
    for length in (4..whole.len()).step_by(37) {
        assert!(read(&whole[..length]).unwrap_err().to_string().contains("cut short"), "{length}");
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..12) {
            let at = random.usize(..bytes.len() - 8);
            let length = random.usize(1..9);
            bytes[at..at + length].fill([0, 0xff, 0x7f, random.u8(..)][random.usize(..4)]);
        }
        accepted += usize::from(read(&bytes).is_ok());
    }
    assert!((1000..2990).contains(&accepted), "{accepted}");
}
