//! `env`: the variables of `exec`, for a shell to evaluate.

use std::io::Write;
use std::path::Path;

use super::exec::variables::Variables;
use crate::cli::{Status, args, render};
use crate::error::{Error, IoContext, Result};
use crate::sys::env::Env;

pub fn run(args: &args::Environment, env: &Env) -> Result<Status> {
    let variables = Variables::new(&args.setup, env)?;
    let mut values = Vec::new();
    for (&name, value) in &variables.values {
        let not_text = || {
            Error::config(format!("{name} would be {value:?}, which is not valid UTF-8"))
                .help("use `cargo gpu-build exec`, which can pass it on")
        };
        values.push((name, value.to_str().ok_or_else(not_text)?));
    }
    if args.json {
        render::json(&serde_json::Value::from_iter(values));
    } else {
        let line = if cfg!(windows) { for_powershell } else { for_sh };
        let script = String::from_iter(values.iter().map(|(name, value)| line(name, value)));
        // Not through `anstream`, which would take escape sequences out of a value.
        std::io::stdout().write_all(script.as_bytes()).cannot("write", Path::new("the output"))?;
    }
    if let Some(note) = &variables.note {
        render::status("Note", note);
    }
    Ok(Status::Fine)
}

fn for_sh(name: &str, value: &str) -> String {
    format!("export {name}='{}'\n", value.replace('\'', r"'\''"))
}

/// PowerShell decodes our output by the console's code page, and takes curly quotes for quotes too.
/// So all but printable ASCII is given by its number.
fn for_powershell(name: &str, value: &str) -> String {
    let spell = |unit: u16| match u8::try_from(unit) {
        Ok(b'\'') => "''".to_owned(),
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("' + [char]{unit:#x} + '"),
    };
    format!("$env:{name} = '{}'\n", String::from_iter(value.encode_utf16().map(spell)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn powershell_gets_values_as_text() {
        assert_eq!(
            super::for_powershell("A", "C:\\$x `y 'z' \u{2019}"),
            "$env:A = 'C:\\$x `y ''z'' ' + [char]0x2019 + ''\n"
        );
    }
}
