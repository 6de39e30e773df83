use super::statements::CiccModule;
use super::*;
use crate::testing::{check_cases, soup};

/// Every answer that the reader gives about `text`.
fn describe(text: &str) -> String {
    let bytes = text.as_bytes();
    let header = header(bytes).map(|(version, target)| format!("{version} for {target}"));
    let mut lines = vec![format!("header: {header:?}"), format!("whole: {}", is_whole(bytes))];
    for (name, entry) in entries(bytes) {
        lines.push(format!("kernel {name} {:?}, local: {}", entry.parameters, entry.is_local));
    }
    let mut length = 0;
    walk(bytes, |event| match event {
        Event::Variable(Variable { name, shared_size, refers_to, .. }) => {
            let size = shared_size.map(String::from_utf8_lossy);
            lines.push(format!("variable {name}, shared: {size:?}, refers to {refers_to:?}"));
        }
        Event::Start => length = 0,
        Event::Prototype(name) => lines.push(format!("prototype {}", name.escape_ascii())),
        Event::Line { .. } => length += 1,
        Event::End(name) => lines.push(format!("body of {}, {length} lines", name.escape_ascii())),
    });
    match CiccModule::parse(text) {
        Some(module) => {
            for statement in module.statements {
                lines.push(format!("statement {:?} {}", statement.kind, statement.name));
            }
        }
        None => lines.push("not in cicc's form".to_owned()),
    }
    lines.join("\n") + "\n"
}

#[test]
fn cases() {
    check_cases("ptx", describe);
}

#[test]
fn a_kernel_has_its_own_parameters_and_offset() {
    let text = b".entry none()\n{\n\tret;\n}\n\
        .visible .entry k(\n\t.param .align 4 .b8 k_param_0[24],\n\t.param .u8 k_param_1,\n\
        \t.param .u64 .ptr .align 1 k_param_2\n)\n{\n\tadd.s64 \t%rd4, %rd1, 40;\n}\n";
    let found = entries(text).into_values().map(|entry| (entry.parameters, entry.first_offset));
    assert_eq!(Vec::from_iter(found), [(vec![24, 1, 8], Some(40)), (Vec::new(), None)]);
}

#[test]
fn a_byte_order_mark_and_crlf_change_no_answer() {
    let text = ".version 8.0\n.target sm_80\n.visible .entry k(.param .u32 n)\n{\nret;\n}\n";
    assert_eq!(describe(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), describe(text));
}

#[test]
fn random_statements_leave_no_gap_and_no_overlap() {
    let pieces =
        [".entry k(\n", ".func f()", "\n{\n", "\n}\n", ";\n", "// é\n", ".global .u8 v;\n"];
    let mut random = fastrand::Rng::with_seed(1);
    let mut parsed = 0;
    for _ in 0..2000 {
        let text = format!(".version 8.0\n.address_size 64\n{}", soup(&mut random, &pieces));
        describe(&text);
        if let Some(module) = CiccModule::parse(&text) {
            let body = String::from_iter(module.statements.iter().map(|statement| statement.text));
            assert!(text.starts_with(&(module.header.to_owned() + &body)), "{text}");
            parsed += 1;
        }
    }
    assert!(parsed > 100, "{parsed}");
}
