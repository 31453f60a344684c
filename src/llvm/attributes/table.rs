//! What becomes of every attribute, module flag and restricting feature that is known.
//!
//! `docs/llvm.md` has the same lists, and a test compares the two.

use super::Place::{Attachment, Feature, Flag, Function, Global, Value};
use super::Treatment::{Honoured, Met, Parsed, Promise, Refused};
use super::frames::{Protect, set_number};
use super::{Attribute, Place, Requests, Treatment};
use crate::llvm::fault::BUILD_ELSEWHERE;

const NO_HARDENING: &str = "compile without this hardening, or build this file with another compiler";
const NO_INSTRUMENTATION: &str = "compile without this instrumentation, or build this file with another compiler";
const USUAL_MACHINE: &str = "compile without the flag that asks for it, or build this file with another compiler";
const LINKER_FIXES: &str = "compile with `-mno-fix-cortex-a53-835769`, and link with `-Wl,--fix-cortex-a53-835769`";

/// Where a name may stand, the names with `, ` between them, and what is done about each. A name that
/// ends in `*` stands for all that start so.
pub(super) const TABLE: &[(Place, &str, Treatment)] = &[
    // Parameters, arguments and results.
    (Value, "signext, zeroext, byval, sret, alignstack", Parsed),
    (Value, "align, dereferenceable, noalias, readonly", Promise),
    (Value, "allocalign, allocptr, byref, captures, dead_on_return, dead_on_unwind, dereferenceable_or_null", Promise),
    (Value, "elementtype, immarg, initializes, nocapture, nofpclass, nofree, nonnull, noundef, range", Promise),
    (Value, "readnone, returned, writable, writeonly", Promise),
    // On the supported machines these pass values as C does, or only between local functions.
    (Value, "ccc, fastcc, coldcc, x86_64_sysvcc, inreg, noext", Met),
    (Value, "preserve_nonecc", Parsed),
    (Value, "inalloca, preallocated, nest, swiftasync, swifterror, swiftself", Refused(BUILD_ELSEWHERE)),
    // Functions and calls: what they promise.
    (Function, "memory, readnone, readonly, writeonly, argmemonly, mustprogress, nounwind", Promise),
    (Function, "speculatable, willreturn, inaccessiblememonly, inaccessiblemem_or_argmemonly", Promise),
    (Function, "allockind, allocsize, alloc-family, alloc-variant-zeroed, builtin, modular-format", Promise),
    (Function, "nocallback, nocreateundeforpoison, nodivergencesource, nofree, norecurse, noreturn, nosync", Promise),
    (Function, "unnamed_addr, local_unnamed_addr, vscale_range, uniform-work-group-size, thunk", Promise),
    (Function, "approx-func-fp-math, denormal-fp-math*, less-precise-fpmad, no-infs-fp-math", Promise),
    (Function, "no-nans-fp-math, no-signed-zeros-fp-math, no-trapping-math, unsafe-fp-math", Promise),
    (Function, "reciprocal-estimates, vector-function-abi-variant, _ZGV*", Promise),
    // Advice on speed or size, and on messages.
    (Function, "cold, hot, minsize, optsize, optnone, optdebug, optforfuzzing", Promise),
    (Function, "tune-cpu, min-legal-vector-width, prefer-vector-width, fmv-features, tls-load-hoist", Promise),
    (Function, "dontcall-error, dontcall-warn, warn-stack-size, no-inline-line-tables", Promise),
    // For LLVM's own instrumenting passes, which write what they add into the IR.
    (Function, "sanitize_address, sanitize_alloc_token, sanitize_hwaddress, sanitize_memory", Promise),
    (Function, "sanitize_numerical_stability, sanitize_realtime*, sanitize_thread*, sanitize_type", Promise),
    (Function, "disable_sanitizer_instrumentation, nosanitize_*, no_sanitize_*, noprofile, skipprofile", Promise),
    (Function, "profile-sample-accurate, use-sample-profile, sample-profile-suffix-elision-policy", Promise),
    // Functions and calls: what they ask for.
    (Function, "align, section, implicit-section-name, comdat, nonlazybind, trap-func-name", Parsed),
    (Function, "convergent, noduplicate, returns_twice", Parsed),
    (Function, "target-cpu", Honoured(|requests, it| set(&mut requests.code.cpu, Some(it.text())))),
    (Function, "target-features", Honoured(|requests, it| requests.set_features(it))),
    (Function, "noimplicitfloat", Honoured(|requests, _| set(&mut requests.code.no_implicit_float, true))),
    (Function, "no-jump-tables", Honoured(|requests, it| set(&mut requests.code.no_jump_tables, it.is_on()))),
    (Function, "null_pointer_is_valid", Honoured(|requests, _| set(&mut requests.null_is_valid, true))),
    (Function, "use-soft-float", Honoured(|requests, it| requests.forbid_floats(it))),
    (Function, "noinline", Honoured(|requests, _| set(&mut requests.code.no_inline, true))),
    (Function, "alwaysinline", Honoured(|requests, _| set(&mut requests.code.always_inline, true))),
    (Function, "inlinehint", Honoured(|requests, _| set(&mut requests.code.inline_hint, true))),
    (Function, "no-builtins, no-builtin-*", Honoured(|requests, it| requests.forbid_builtins(it))),
    (Function, "nomerge, nobuiltin, nooutline", Met),
    (Function, "uwtable, personality, strictfp, no-stack-arg-probe", Met),
    (Function, "naked, prefix, prologue, gc, partition, addrspace, jumptable", Refused(BUILD_ELSEWHERE)),
    (Function, "interrupt, no_caller_saved_registers, no_callee_saved_registers", Refused(BUILD_ELSEWHERE)),
    (Function, "presplitcoroutine", Refused(BUILD_ELSEWHERE)),
    (Function, "split-stack, indirect-tls-seg-refs", Refused(USUAL_MACHINE)),
    (Function, "safestack, shadowcallstack, hw-shadow-stack, sanitize_memtag, ptrauth-*", Refused(NO_HARDENING)),
    (Function, "speculative_load_hardening, fn_ret_thunk_extern, zero-call-used-regs", Refused(NO_HARDENING)),
    (Function, "patchable-function*, function-instrument, xray-*", Refused(NO_INSTRUMENTATION)),
    // What shapes the frame, or the way into and out of a function.
    (Function, "frame-pointer", Honoured(|requests, it| requests.set_frame_pointer(it))),
    (Function, "probe-stack", Honoured(|requests, it| requests.set_probes(it))),
    (Function, "stack-probe-size", Honoured(|requests, it| requests.set_probe_interval(it))),
    (Function, "ssp", Honoured(|requests, _| requests.protect(Protect::LargeArrays))),
    (Function, "sspstrong", Honoured(|requests, _| requests.protect(Protect::Strong))),
    (Function, "sspreq", Honoured(|requests, _| requests.protect(Protect::All))),
    (Function, "stack-protector-buffer-size", Honoured(|requests, it| requests.set_protected_array(it))),
    (Function, "stackrealign, alignstack", Honoured(|requests, it| requests.align_stack(it))),
    (Function, "noredzone", Honoured(|requests, _| set(&mut requests.code.no_red_zone, true))),
    (Function, "notail", Parsed),
    (Function, "disable-tail-calls", Honoured(|requests, it| set(&mut requests.code.no_tail_calls, it.is_on()))),
    (Function, "nocf_check", Honoured(|requests, _| set(&mut requests.code.no_entry_pad, true))),
    (Function, "branch-target-enforcement, guarded-control-stack", Honoured(|all, it| all.protect_branches(it))),
    (Function, "sign-return-address, sign-return-address-key", Honoured(|all, it| all.protect_branches(it))),
    (Function, "branch-protection-pauth-lr", Refused(NO_HARDENING)),
    (Function, "instrument-function-entry*, instrument-function-exit*", Honoured(|requests, it| requests.add_hook(it))),
    (Function, "fentry-call", Honoured(|requests, it| requests.set_fentry(it))),
    (Function, "patchable-function-entry", Honoured(|requests, it| set_number(&mut requests.code.patchable_entry, it))),
    (
        Function,
        "patchable-function-prefix",
        Honoured(|requests, it| set_number(&mut requests.code.patchable_prefix, it)),
    ),
    (Flag, "frame-pointer", Honoured(|requests, it| requests.set_frame_pointer(it))),
    (Flag, "probe-stack", Honoured(|requests, it| requests.set_probes(it))),
    (Flag, "stack-probe-size", Honoured(|requests, it| requests.set_probe_interval(it))),
    (Flag, "stack-protector-guard, stack-protector-guard-reg", Honoured(|requests, it| requests.set_guard(it))),
    (
        Flag,
        "stack-protector-guard-offset, stack-protector-guard-symbol",
        Honoured(|requests, it| requests.set_guard(it)),
    ),
    (Flag, "cf-protection-branch, cf-protection-return", Honoured(|requests, it| requests.protect_control_flow(it))),
    (
        Flag,
        "branch-target-enforcement, guarded-control-stack, sign-return-address",
        Honoured(|all, it| all.protect_branches(it)),
    ),
    (Flag, "sign-return-address-all, sign-return-address-with-bkey", Honoured(|all, it| all.protect_branches(it))),
    (Flag, "branch-protection-pauth-lr, cf-branch-label-scheme", Refused(NO_HARDENING)),
    (Feature, "+reserve-*", Honoured(|requests, it| requests.reserve_register(it))),
    (Feature, "+strict-align", Honoured(|requests, _| set(&mut requests.code.strict_align, true))),
    (
        Feature,
        "+unaligned-scalar-mem, +fast-unaligned-access",
        Honoured(|requests, _| set(&mut requests.code.strict_align, false)),
    ),
    // Global variables.
    (Global, "align, section, comdat, bss-section, data-section, relro-section, rodata-section", Parsed),
    (Global, "no_sanitize_address, no_sanitize_hwaddress, sanitize_address_dyninit", Promise),
    (Global, "code_model", Honoured(|_, it| it.value == "small")),
    (Global, "partition, sanitize_memtag", Refused(BUILD_ELSEWHERE)),
    // Metadata on a function or a global that is more than information.
    (Attachment, "associated", Parsed),
    (Attachment, "func_sanitize", Honoured(|requests, it| requests.set_type_hash(it))),
    (Attachment, "kcfi_type", Refused(NO_HARDENING)),
    (Attachment, "absolute_symbol, exclude, pcsections", Refused(BUILD_ELSEWHERE)),
    // Module flags.
    (Flag, "PIC Level", Honoured(|requests, it| set(&mut requests.is_pic, it.is_on()))),
    (Flag, "PIE Level", Honoured(|requests, it| set(&mut requests.is_pie, it.is_on()))),
    (Flag, "SemanticInterposition", Honoured(|requests, it| set(&mut requests.semantic_interposition, it.is_on()))),
    (Flag, "RtLibUseGOT", Honoured(|requests, it| set(&mut requests.code.no_plt, it.is_on()))),
    (Flag, "Code Model", Honoured(|requests, it| requests.set_code_model(it))),
    (Flag, "target-abi", Honoured(|_, it| matches!(it.value, "" | "lp64d" | "aapcs"))),
    (Flag, "override-stack-alignment", Honoured(|_, it| matches!(it.value, "0" | "16"))),
    (Flag, "uwtable", Met),
    (Flag, "wchar_size, min_enum_size, riscv-isa, NumRegisterParameters, MaxTLSAlign, openmp", Promise),
    (Flag, "direct-access-external-data, SkipRaxSetup, SmallDataLimit, Large Data Threshold", Promise),
    (Flag, "Debug Info Version, Dwarf Version, DWARF64, CodeView*, debug-info-assignment-tracking", Promise),
    (Flag, "EnableSplitLTOUnit, ThinLTO, UnifiedLTO, LTOPostLink, Virtual Function Elim", Promise),
    (Flag, "StrictVTablePointers*, CG Profile, ProfileSummary, CSProfileSummary, EnableValueProfiling", Promise),
    (Flag, "MemProfProfileFilename, nosanitize_*", Promise),
    (Flag, "function_return_thunk_extern, indirect_branch_cs_prefix, kcfi*, cfi-*", Refused(NO_HARDENING)),
    (Flag, "Cross-DSO CFI, CFI Canonical Jump Tables, ptrauth-*, aarch64-elf-pauthabi-*", Refused(NO_HARDENING)),
    // Features that restrict the code. Any other only allows instructions, or describes their speed.
    (
        Feature,
        "+soft-float, -sse, -sse2, -fp-armv8, -neon, -f, -d",
        Honoured(|requests, it| requests.forbid_floats(it)),
    ),
    (Feature, "-c, -relax", Parsed),
    (Feature, "-64bit, -cmov, -m, +e, +32bit, +x32, +16bit-mode, +32bit-mode", Refused(USUAL_MACHINE)),
    (Feature, "+call-saved-*, +tpidr-el*, +tpidrro-el0, +execute-only", Refused(USUAL_MACHINE)),
    (Feature, "+retpoline*, +lvi-*, +seses, +harden-sls-*, +tagged-globals", Refused(NO_HARDENING)),
    (Feature, "+fix-cortex-a53-835769", Refused(LINKER_FIXES)),
];

/// Records a request whose every value can be met.
fn set<T>(field: &mut T, value: T) -> bool {
    *field = value;
    true
}

/// How a row records a request. It tells whether this value of the attribute can be met.
pub(super) type Record = for<'a> fn(&mut Requests<'a>, Attribute<'a>) -> bool;

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The places and names in the table under a heading of the manual.
    fn documented(heading: &str) -> BTreeSet<(&'static str, &'static str)> {
        let manual = include_str!("../../../docs/llvm.md");
        let section = manual.split("\n#").find(|section| section.starts_with(&format!("## {heading}\n"))).unwrap();
        let mut names = BTreeSet::new();
        for row in section.lines().filter(|line| line.starts_with("| ")).skip(1) {
            let cells: Vec<&str> = row.split('|').map(str::trim).collect();
            names.extend(cells[2].split('`').skip(1).step_by(2).map(|name| (cells[1], name)));
        }
        names
    }

    #[test]
    fn the_manual_has_the_same_lists() {
        for heading in ["Honoured", "Promises", "Refused"] {
            let mut listed = BTreeSet::new();
            for (place, names, treatment) in TABLE {
                let belongs_under = match treatment {
                    Honoured(_) | Met | Parsed => "Honoured",
                    Promise => "Promises",
                    Refused(_) => "Refused",
                };
                let column = match place {
                    Value => "value",
                    Function => "function",
                    Global => "global",
                    Attachment => "metadata",
                    Flag => "module",
                    Feature => "feature",
                };
                if belongs_under == heading {
                    listed.extend(names.split(", ").map(|name| (column, name)));
                }
            }
            let documented = documented(heading);
            let differences: Vec<_> = listed.symmetric_difference(&documented).collect();
            assert!(differences.is_empty(), "under `{heading}`, only one of table and manual has {differences:?}");
        }
    }

    #[test]
    fn no_name_has_two_rows() {
        let mut seen = BTreeSet::new();
        for &(place, names, _) in TABLE {
            names.split(", ").for_each(|name| assert!(seen.insert((place as u8, name)), "{name}"));
        }
    }
}
