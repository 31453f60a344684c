//! The AArch64 and RISC-V encoders, on more instructions than the built-in target files have.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::process::Command;

use loophoist::backend::{self, BackendOptions};
use loophoist::rtl::{self, Module};
use loophoist::target::Target;

use super::compare_module;

/// A target on which opaque instruction `nN` is template N. In those, `sym` is a symbol and braces are plain text.
fn target_with(machine: &str, templates: &[&str]) -> Target {
    let mut text =
        format!("extends = '{machine}'\n[suffixes]\nopen = {{ i64 = '{{' }}\nclose = {{ i64 = '}}' }}\n[opaque]\n");
    for (number, template) in templates.iter().enumerate() {
        let parts: Vec<String> = template.split('{').map(|part| part.replace('}', "{s.close}")).collect();
        let template = parts.join("{s.open}").replace("sym", "{s}");
        writeln!(text, "n{number} = [['(s:near)', 4, 4, '{template}']]").unwrap();
    }
    Target::from_toml(&text, "lines.toml").unwrap()
}

/// A function of `%x`. The symbol is defined elsewhere, so that the assembler lets it be thread-local too.
fn module_with(body: &str) -> Module {
    let data = "extern @datum dso_local";
    rtl::parse(&format!("rtl 1\n{data}\nfunction @f(%x:i64) {{\n{body}  return\n}}")).unwrap()
}

fn uses(number: usize) -> String {
    format!("  opaque n{number}(@datum) effects(writes)\n")
}

fn compare_lines(machine: &str, lines: &[&str]) {
    compare_module(machine, &target_with(machine, &[&lines.join("; ")]), &module_with(&uses(0)), machine);
}

/// All the lines that a file of `tests/tools/data` stands for.
fn listed(machine: &str) -> Vec<String> {
    let text = fs::read_to_string(format!("tests/tools/data/{machine}.instructions")).unwrap();
    let (mut names, mut lines) = (Vec::new(), Vec::new());
    for line in text.lines().filter(|line| !line.starts_with(';')) {
        if let Some((name, choices)) = line.split_once(" = ") {
            names.push((format!("${name}"), format!("<{choices}>")));
            continue;
        }
        let line = names.iter().fold(line.to_owned(), |line, (name, choices)| line.replace(name, choices));
        let extend = |starts: Vec<String>, part: &str| {
            starts.iter().flat_map(|start| part.split('|').map(move |choice| format!("{start}{choice}"))).collect()
        };
        lines.extend(line.split(['<', '>']).fold(vec![String::new()], extend));
    }
    lines
}

/// The indices of the lines that the assembler refuses.
fn refused_by_assembler(machine: &str, lines: &[String]) -> BTreeSet<usize> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("all.s"), lines.join("\n") + "\n").unwrap();
    let mut assembler = Command::new(format!("{machine}-linux-gnu-gcc"));
    let output = assembler.args(["-c", "all.s"]).env("LC_ALL", "C").current_dir(folder.path()).output().unwrap();
    let number = |line: &str| line.strip_prefix("all.s:")?.split_once(": Error")?.0.parse::<usize>().ok();
    String::from_utf8(output.stderr).unwrap().lines().filter_map(number).map(|number| number - 1).collect()
}

#[test]
fn we_take_and_refuse_what_the_assembler_does() {
    const WRONG_LINES_TRIED: usize = 400;
    for machine in ["aarch64", "riscv64"] {
        let lines = listed(machine);
        let refused = refused_by_assembler(machine, &lines);
        let right: Vec<&str> = (0..lines.len()).filter(|at| !refused.contains(at)).map(|at| &*lines[at]).collect();
        assert!(right.len() > 7_000 && refused.len() > 2_000, "{machine}: {} and {}", right.len(), refused.len());
        compare_lines(machine, &right);

        let wrong: Vec<&str> =
            refused.iter().step_by(refused.len() / WRONG_LINES_TRIED).map(|&at| &*lines[at]).collect();
        let target = target_with(machine, &wrong);
        for (number, line) in wrong.iter().enumerate() {
            let object = backend::compile_object(&module_with(&uses(number)), &target, &BackendOptions::default());
            let message = object.err().unwrap_or_else(|| panic!("`{line}` is taken")).to_string();
            assert!(message.contains(line.split(' ').next().unwrap()), "`{line}`: {message}");
        }
    }
}

#[test]
fn every_bitmask_of_aarch64() {
    let mut lines = Vec::new();
    for size in [2, 4, 8, 16, 32, 64] {
        for (ones, rotation) in (1..size).flat_map(|ones| (0..size).map(move |rotation| (ones, rotation))) {
            let repeated = (0..64).step_by(size as usize).fold(0u64, |all, place| all | ((1 << ones) - 1) << place);
            let mask = repeated.rotate_right(rotation);
            lines.push(format!("mov x1, #{mask:#x}"));
            if size < 64 {
                lines.push(format!("eor w1, w2, #{:#x}", mask as u32));
            }
        }
    }
    compare_lines("aarch64", &[&lines.join("; ")]);
}

#[test]
fn constants_and_compressed_offsets_of_riscv() {
    let mut lines = Vec::new();
    for offset in (-530..1040).step_by(2) {
        lines.push(format!("addi sp, sp, {offset}; addi a1, sp, {offset}"));
        for access in ["lw a1", "ld a2", "sw a3", "sd a4", "fld fa1", "fsd fa2"].iter().filter(|_| offset > -9) {
            lines.push(format!("{access}, {offset}(sp); {access}, {offset}(a5)"));
        }
    }
    for bits in [1, -1, 0x801, 0x1234_5678_9abc_def1, -0x7ff_ffff_f801_i64] {
        lines.extend((0..64).map(|count| format!("li a0, {}; li t1, {}", bits << count, bits >> count)));
    }
    compare_lines("riscv64", &[&lines.join("; ")]);
}

#[test]
fn riscv_branches_on_each_side_of_each_reach() {
    let mut lines = Vec::new();
    for branch in ["beqz a0,", "bnez t0,", "bltu a0, a1,", "j"] {
        // The reaches, in two-byte instructions. The assembler may leave a forward branch long that would just fit.
        for reach in [128, 1024, 2048] {
            let filler = |count| vec!["nop"; count].join("; ");
            lines.extend([reach - 5, reach].map(|count| format!("{branch} 1f; {}; 1:", filler(count))));
            lines.extend([reach, reach + 1].map(|count| format!("1:; {}; {branch} 1b", filler(count))));
        }
    }
    compare_lines("riscv64", &[&lines.join("; ")]);
}

/// These are lengthened before they come to an encoder. `backend.rs` runs the text of such code.
#[test]
fn branches_across_more_than_a_megabyte() {
    for (machine, filler) in [("aarch64", "nop"), ("riscv64", "not t6, t6")] {
        let target = target_with(machine, &[&vec![filler; 1024].join("; ")]);
        for pages in [9, 257] {
            let long = uses(0).repeat(pages);
            let body = format!(
                "  jump head\nhead:\n  branch (lt %x, 0), long, latch\nlong:\n{long}  jump latch\n\
                 latch:\n  %x = add %x, -1\n  branch (ne %x, 0), head, out\nout:\n"
            );
            compare_module(machine, &target, &module_with(&body), &format!("{pages} pages"));
        }
    }
}
