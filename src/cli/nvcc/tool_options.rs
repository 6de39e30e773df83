//! The options of nvcc's tools with which a tool writes only its output, and reads only what its
//! key covers. Each list has the starts of such options.

/// A tool that nvcc forwards options to.
pub(super) struct DeviceTool {
    /// nvcc's option for that.
    pub option: &'static str,
    pub variable: Option<&'static str>,
    known: &'static str,
}

pub(super) const DEVICE_TOOLS: [DeviceTool; 4] = [
    DeviceTool {
        option: "--ptxas-options",
        variable: Some("PTXAS_FLAGS"),
        known: "-v --verbose -O --opt-level -w --warn -Werror --disable-warnings -suppress- \
                --suppress- -dlcm -dscm -flcm -fscm --def- --force- -maxrregcount --maxrregcount \
                -regUsageLevel --register-usage-level -allow-expensive --allow-expensive -fmad \
                --fmad -lineinfo --generate-line-info -disable-optimizer --disable-optimizer \
                -maxntid --maxntid -minnctapersm --minnctapersm",
    },
    DeviceTool {
        option: "-Xcudafe",
        variable: Some("CUDAFE_FLAGS"),
        known: "--diag_ --display_error_number --promote_warnings --no_warnings -w",
    },
    DeviceTool { option: "-Xcicc", variable: None, known: "-O" },
    DeviceTool { option: "-Xfatbin", variable: None, known: "-compress --compress" },
];

const HOST: &str = "-D -U -I -O -m -std= --std= -stdlib= -pedantic -pthread -pipe -ansi -nostdinc \
    -isystem -iquote -idirafter -isysroot -include -imacros --sysroot --target= --param \
    --gcc-toolchain= -L -l -shared -static -rdynamic -Qunused-arguments -Wl, -Wa,--noexecstack \
    -Wa,-mbig-obj -Wp,-D -Wp,-U -gdwarf -ggdb -gline- -gcolumn-info -gno- -gz";
/// Whole options.
const HOST_EXACT: [&str; 12] =
    ["-c", "-E", "-o", "-x", "-w", "-pg", "-g", "-g0", "-g1", "-g2", "-g3", "-pie"];
/// After `-f`.
const HOST_FEATURES: &str = "no- PIC pic PIE pie visibility function-sections data-sections \
    omit-frame-pointer exceptions rtti openmp permissive fast-math finite-math-only fp-contract \
    unsafe-math associative-math reciprocal-math rounding-math math-errno excess-precision \
    strict- wrapv trapv signed-char unsigned-char short- common builtin inline unroll- tree- align- \
    merge- stack-protector stack-clash-protection cf-protection asynchronous-unwind-tables \
    unwind-tables non-call-exceptions semantic-interposition plt tls-model sized-deallocation \
    aligned-new concepts coroutines char8_t constexpr- template- abi-version ms-extensions \
    ext-numeric-literals lax-vector-conversions threadsafe-statics trivial-auto-var-init \
    debug-prefix-map file-prefix-map macro-prefix-map debug-types-section var-tracking random-seed \
    diagnostics-color diagnostics-show color-diagnostics message-length max-errors error-limit \
    sanitize= sanitize-recover sanitize-address- input-charset exec-charset";
/// These start like options above. They read further files, or forward options that we do not check.
const HOST_EXCEPTIONS: &str = "-mllvm -module- -include-pch -fopenmp-targets";

impl DeviceTool {
    pub fn takes(&self, word: &str) -> bool {
        let word = word.trim_matches(['"', '\'']);
        is_value(word) || starts_with_any(word, self.known)
    }
}

/// Whether a word of the host compiler's command is understood.
pub(super) fn suits_host(word: &str) -> bool {
    // These take a list, of which only the first option would be checked.
    if word.starts_with("-Wp,") || word.starts_with("-Wa,") {
        return word.matches(',').count() == 1 && starts_with_any(word, HOST);
    }
    if is_value(word) || HOST_EXACT.contains(&word) || word.starts_with("-W") {
        return true;
    }
    let is_listed = match word.strip_prefix("-f") {
        Some(feature) => starts_with_any(feature, HOST_FEATURES),
        None => starts_with_any(word, HOST),
    };
    is_listed && !starts_with_any(word, HOST_EXCEPTIONS)
}

/// Whether it is neither an option nor a file of options.
fn is_value(word: &str) -> bool {
    !word.starts_with(['-', '@'])
}

fn starts_with_any(word: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| word.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_options_that_write_or_read_further_files_are_not_understood() {
        let plain =
            "-fPIC -Wall -march=x86-64-v3 -g -gdwarf-4 -fno-plt -Wp,-D_FORTIFY_SOURCE=2 k.cu";
        for word in plain.split(' ') {
            assert!(suits_host(word), "{word}");
        }
        let others = "--coverage -gsplit-dwarf -save-temps -ftime-trace -fprofile-use -flto -MD -v \
                      -fstack-usage -fdump-tree-all -Wa,-al=x -Wp,-DA,-MD,x @file -fplugin=x -S -B. \
                      -fsanitize-ignorelist=x -specs=x -fsyntax-only -fdiagnostics-format=sarif-file";
        for word in others.split(' ') {
            assert!(!suits_host(word), "{word}");
        }
    }
}
