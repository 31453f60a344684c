//! Refuses the flags whose request would be lost.
//!
//! Most flags act in clang's front end or leave a mark in the IR, which the importer honours or refuses. These act in
//! LLVM's passes or its code generator, which never run. They are found in the jobs, where each has one spelling.

use std::ffi::OsStr;

use super::job::Job;
use crate::cli::Failure;

const INSTRUMENTS: &str = "LLVM's passes add this instrumentation, and none of them runs";
const READS_PROFILE: &str = "LLVM's passes read the profile, and none of them runs";
const FOR_LLVM: &str = "it is for LLVM's passes and code generator, which do not run";
const LEAVES_IR: &str = "LLVM would make the code, and not loophoist";
const LAYS_OUT: &str = "loophoist cannot lay out an object file so";

/// How a flag of the front end starts, how the user writes it, and why it is refused.
const REFUSED: &[(&str, &str, &str)] = &[
    ("-flto=", "-flto", LEAVES_IR),
    ("-fthinlto-index=", "-fthinlto-index", LEAVES_IR),
    ("-fembed-bitcode", "-fembed-bitcode", LEAVES_IR),
    ("-fsanitize-coverage-", "-fsanitize-coverage", INSTRUMENTS),
    ("-fexperimental-sanitize-metadata", "-fexperimental-sanitize-metadata", INSTRUMENTS),
    ("-coverage-notes-file", "--coverage` or `-ftest-coverage", INSTRUMENTS),
    ("-coverage-data-file", "--coverage` or `-fprofile-arcs", INSTRUMENTS),
    ("-fprofile-instrument=clang", "-fprofile-instr-generate", INSTRUMENTS),
    ("-fprofile-instrument=", "-fprofile-generate", INSTRUMENTS),
    ("-fmemory-profile", "-fmemory-profile", INSTRUMENTS),
    ("-fpseudo-probe-for-profiling", "-fpseudo-probe-for-profiling", INSTRUMENTS),
    ("-fxray-instrument", "-fxray-instrument", INSTRUMENTS),
    ("-fprofile-instrument-use", "-fprofile-use", READS_PROFILE),
    ("-fprofile-sample-use=", "-fprofile-sample-use", READS_PROFILE),
    ("-fpass-plugin=", "-fpass-plugin", FOR_LLVM),
    ("-Rpass", "-Rpass", "it is about LLVM's passes; `-Xloophoist=--remarks=FILE` records ours"),
    (
        "-opt-record-file",
        "-fsave-optimization-record",
        "it is about LLVM's passes; `-Xloophoist=--remarks=FILE` records ours",
    ),
    ("-stack-usage-file", "-fstack-usage", FOR_LLVM),
    ("-x86-asm-syntax=intel", "-masm=intel", "loophoist writes AT&T syntax"),
    (
        "-x86-branches-within-32B-boundaries",
        "-mbranches-within-32B-boundaries",
        "give it to the assembler, with `-Wa,`",
    ),
    ("-femulated-tls", "-femulated-tls", "thread-local variables use the ELF models"),
    ("-mtls-size=", "-mtls-size", "loophoist uses each machine's usual sequences"),
    ("-fno-use-init-array", "-fno-use-init-array", LAYS_OUT),
    ("-fno-zero-initialized-in-bss", "-fno-zero-initialized-in-bss", LAYS_OUT),
    ("-fno-unique-section-names", "-fno-unique-section-names", LAYS_OUT),
    ("-fbasic-block-", "-fbasic-block-sections` or `-fbasic-block-address-map", LAYS_OUT),
    ("-fsplit-machine-functions", "-fsplit-machine-functions", LAYS_OUT),
    ("-fstack-size-section", "-fstack-size-section", LAYS_OUT),
    ("-fexperimental-call-graph-section", "-fexperimental-call-graph-section", LAYS_OUT),
    ("-record-command-line", "-frecord-command-line", LAYS_OUT),
    ("-emit-obj", "-fintegrated-as", "loophoist writes objects itself, or has the system's assembler do it"),
];

/// The sanitizers that clang's front end writes into the IR, and those that only link a library. A name that
/// ends in `-` stands for all that start so.
const KEPT_SANITIZERS: &str = "alignment array-bounds bool builtin enum float- function implicit- integer-divide-by-zero \
    leak nonnull-attribute null nullability- object-size pointer-overflow return returns-nonnull-attribute shift- \
    signed-integer-overflow unreachable unsigned- vla-bound vptr";

/// What the driver gives to `-mllvm` unasked, or as it would to any code generator.
const HARMLESS_FOR_LLVM: &[&str] = &["-treat-scalable-fixed-error-as-warning", "-x86-asm-syntax=att"];

fn refusal(flag: &str, why: &str) -> Failure {
    Failure::new(format_args!("`{flag}` is not supported")).with_note(why)
}

/// Refuses what does not survive `-###`.
pub(super) fn check_arguments(arguments: &[&OsStr]) -> Result<(), Failure> {
    for argument in arguments.iter().map(|argument| argument.as_encoded_bytes()) {
        if argument.contains(&b'\n') {
            return Err(Failure::new("an argument may not hold a line break"));
        } else if argument.starts_with(b"-MJ") {
            return Err(refusal("-MJ", "have the build system write the compilation database"));
        }
    }
    Ok(())
}

pub(super) fn check_job(job: &Job) -> Result<(), Failure> {
    if !job.is_front_end() {
        let optimises = job.words().any(|word| word.ends_with("LLVMgold.so") || word.starts_with("-plugin-opt=mcpu="));
        return if optimises { Err(refusal("-flto", LEAVES_IR)) } else { Ok(()) };
    }
    // `-save-temps` has clang write IR that no pass has touched.
    let writes_ir = (job.has("-emit-llvm") || job.has("-emit-llvm-bc")) && !job.has("-disable-llvm-passes");
    if !job.makes_assembly() && !job.has("-emit-obj") && !writes_ir {
        return Ok(());
    }
    if !["x86_64", "aarch64", "riscv64"].contains(&job.machine()) || !job.triple().contains("-linux") {
        let target = format!("--target={}", job.triple());
        return Err(refusal(&target, "loophoist makes code for x86_64, aarch64 and riscv64 Linux"));
    }
    for sanitizer in job.words().filter_map(|word| word.strip_prefix("-fsanitize=")).flat_map(|list| list.split(',')) {
        let matches = |kept: &str| sanitizer == kept || (kept.ends_with('-') && sanitizer.starts_with(kept));
        if !KEPT_SANITIZERS.split(' ').any(matches) {
            return Err(refusal(&format!("-fsanitize={sanitizer}"), INSTRUMENTS));
        }
    }
    for &(start, written, why) in REFUSED {
        if job.words().any(|word| word.starts_with(start)) {
            return Err(refusal(written, why));
        }
    }
    if job.has("-enable-tlsdesc") && job.machine() != "aarch64" {
        return Err(refusal("-mtls-dialect", "loophoist uses descriptors on AArch64 only"));
    }
    for pair in job.arguments.windows(2).filter(|pair| pair[0] == "-mllvm") {
        if !HARMLESS_FOR_LLVM.iter().any(|harmless| pair[1] == *harmless) {
            return Err(refusal(&format!("-mllvm {}", pair[1].display()), FOR_LLVM));
        }
    }
    if writes_ir {
        Err(refusal("-emit-llvm", "loophoist writes no LLVM IR; run clang itself for that"))
    } else {
        Ok(())
    }
}
