//! A crate with a lazy library of our own, for any processor. Its sources are in `tests/data/lazy`.

use std::fs;

use super::{INCLUDE, REPO, Ran, Sandbox};

const GROUPS: &str = "archs = \"80\"\noutput = \"static-lib\"\ncudart = \"none\"\nlazy-libs = \"sums\"\n\
    [kernels.calls]\nsources = \"calls.cpp\"\n\
    [kernels.driver]\nsources = \"driver.cpp\"\nlazy-libs = \"cuda\"";

const DRIVER: &str = "#include <cuda.h>\nextern \"C\" int release();\n\
    extern \"C\" int start() { return cuInit(0) + release(); }";

impl Sandbox {
    /// `gcc` builds each release N of the library in the folder `release-N`. The crate is for 2.
    pub fn lazy_package(&self, gcc: &str, settings: &str) -> &Self {
        let read =
            |name: &str| fs::read_to_string(format!("{REPO}/tests/data/lazy/{name}")).unwrap();
        self.package(&format!("{settings}\n{GROUPS}"), "");
        self.write("src/main.rs", format!("{INCLUDE}{}", read("main.rs.in")));
        for name in ["sums.h", "sums.c", "calls.cpp"] {
            self.write(name, read(name));
        }
        self.write("driver.cpp", DRIVER);
        let common = "many; variadic; large; four; eight; sixteen; table;";
        self.write("versions", format!("SUMS_1 {{ {common} }}; SUMS_2 {{}}; SUMS_3 {{}};"));
        for release in 0..4 {
            let versions = if release == 0 { "" } else { "-Wl,--version-script=versions" };
            let line = format!(
                "mkdir release-{release} && {gcc} -shared -fPIC -Wno-psabi -DRELEASE={release} sums.c \
                 {versions} -Wl,-soname,libsums.so.1 -o release-{release}/libsums.so.1"
            );
            self.run("sh", &["-c", &line]).ok();
        }
        self.set("GPU_BUILD_LIB_DIRS", self.path("release-2"))
    }

    /// Checks the crate's program. `run` starts it with these arguments.
    pub fn check_lazy_calls(&self, run: impl Fn(&[&str]) -> Ran) {
        let prints = |args: &[&str]| run(args).ok().stdout;
        // Each is its process's first call, and then comes again.
        for (call, result) in [
            ("many", 2109.0),
            ("variadic", 4.5),
            ("large", 14.0),
            ("four", 3.0),
            ("eight", 3.0),
            ("sixteen", 3.0),
            ("threads", 80.0),
            ("errno", 0.0),
        ] {
            let expected = format!("{result}\n{result}\nloaded\n");
            assert_eq!(prints(&[call, call, "load"]), expected, "{call}");
        }
        self.set("CALL_EARLY", "1");
        assert_eq!(prints(&["early"]), "2\n");
        self.unset("CALL_EARLY");

        // As for a linked library, this variable comes before the run path.
        for (release, result) in [(3, 2), (0, 0)] {
            self.set("LD_LIBRARY_PATH", self.path(format!("release-{release}")));
            assert_eq!(prints(&["load", "release"]), format!("loaded\n{result}\n"));
        }
        self.set("LD_LIBRARY_PATH", self.path("release-1"));
        let too_old =
            ["libsums.so.1 lacks the function release: ", "release-1/libsums.so.1 is older"];
        run(&["load", "large"]).ok().says(&too_old).says(&["\n14\n"]);
        assert_eq!(run(&["release"]).says(&too_old).code, None);

        self.unset("LD_LIBRARY_PATH");
        fs::rename(self.path("release-2"), self.path("moved")).unwrap();
        let missing = "libsums.so.1 was not found: cannot open shared object file: No such file or directory\n";
        assert_eq!(prints(&["load", "load"]), missing.repeat(2));
        let aborted = run(&["large"]).says(&[&format!("cannot call large: {missing}")]);
        assert_eq!(aborted.says(&["`calls::load_libraries()`"]).code, None);
        fs::rename(self.path("moved"), self.path("release-2")).unwrap();
    }
}
