//! The intrinsics of one machine, such as `llvm.x86.sse2.pmovmskb.128`, by name.
//!
//! One that RTL can express is lowered to that, so that the passes and the interpreter understand it. Any other is one
//! instruction, and becomes inline assembly.

use crate::llvm::intrinsic::Intrinsic;
use crate::rtl::{Cond, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::llvm) enum MachineIntrinsic {
    /// A binary SIMD operation of RTL.
    Simd(Op),
    /// The sums of the absolute differences of each eight bytes.
    SumOfDifferences,
    /// An integer with the sign bit of each lane.
    SignBits,
    /// By a scalar count, which may be the width or more.
    Shift(Op),
    /// The second operand where the third is negative, else the first.
    BlendBySign,
    /// Whether `a & b` is zero, or with `inverts`, `!a & b`.
    TestZero {
        inverts: bool,
    },
    /// Compares the first lanes.
    CompareFirst(Cond),
    /// These three access the lanes where a mask is negative.
    MaskedLoad,
    MaskedStore,
    Gather,
    /// A sum or a difference with a carry in and out.
    WithCarry(Op),
    /// Joins all lanes. If the result is wider, `widens` says whether the lanes are extended before or after.
    Across {
        op: Op,
        signed: bool,
        widens: bool,
    },
    /// Several vectors from consecutive memory, in which they may take turns.
    LoadVectors {
        interleaved: bool,
    },
    StoreVectors {
        interleaved: bool,
    },
    /// Bytes from a table of one to four vectors, and zeros past its end.
    LookUp,
    X86(&'static str, X86Form),
    Neon(&'static str, NeonForm),
    /// A row of [`FIXED`].
    Fixed(u8),
}

/// The operands of an x86 instruction. An `i8` or `i32` after the vectors is an immediate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::llvm) enum X86Form {
    /// The result has a register of its own.
    Separate,
    /// Without AVX, the result replaces the first operand. A lone operand serves as both.
    Destructive,
    /// As the last, with the two operands in the other order.
    Swapped,
    /// It has no form for AVX.
    Legacy,
    /// Three integer registers.
    Integer,
}

/// The operands of a NEON instruction. Each register is written as its type says, and an `i32` after vectors is an immediate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::llvm) enum NeonForm {
    Separate,
    /// The result replaces the first operand.
    Accumulating,
}

/// An intrinsic whose assembly is always the same.
pub(in crate::llvm) struct Fixed {
    name: &'static str,
    pub template: &'static str,
    pub constraints: &'static str,
    pub is_pure: bool,
}

const fn effect(name: &'static str, template: &'static str, constraints: &'static str) -> Fixed {
    Fixed { name, template, constraints, is_pure: false }
}

const fn pure(name: &'static str, template: &'static str, constraints: &'static str) -> Fixed {
    Fixed { name, template, constraints, is_pure: true }
}

pub(in crate::llvm) const FIXED: &[Fixed] = &[
    effect("x86.sse2.pause", "pause", ""),
    effect("x86.sse.sfence", "sfence", ""),
    effect("x86.sse2.lfence", "lfence", ""),
    effect("x86.sse2.mfence", "mfence", ""),
    effect("x86.sse2.clflush", "clflush ($0)", "r"),
    effect("x86.sse.ldmxcsr", "ldmxcsr ($0)", "r"),
    effect("x86.sse.stmxcsr", "stmxcsr ($0)", "r"),
    effect("x86.rdtsc", "rdtsc\nshlq $$32, %rdx\norq %rdx, %rax", "={ax},~{dx},~{flags}"),
    effect("x86.xgetbv", "xgetbv\nshlq $$32, %rdx\norq %rdx, %rax", "={ax},{cx},~{dx},~{flags}"),
    pure("x86.sse42.crc32.32.8", "crc32b ${2:b}, $0", "=r,0,r"),
    pure("x86.sse42.crc32.32.16", "crc32w ${2:w}, $0", "=r,0,r"),
    pure("x86.sse42.crc32.32.32", "crc32l $2, $0", "=r,0,r"),
    pure("x86.sse42.crc32.64.64", "crc32q $2, $0", "=r,0,r"),
    effect("aarch64.hint", "hint $0", "i"),
    effect("aarch64.isb", "isb $0", "i"),
    effect("aarch64.dmb", "dmb $0", "i"),
    effect("aarch64.dsb", "dsb $0", "i"),
    pure("aarch64.crc32b", "crc32b ${0:w}, ${1:w}, ${2:w}", "=r,r,r"),
    pure("aarch64.crc32h", "crc32h ${0:w}, ${1:w}, ${2:w}", "=r,r,r"),
    pure("aarch64.crc32w", "crc32w ${0:w}, ${1:w}, ${2:w}", "=r,r,r"),
    pure("aarch64.crc32x", "crc32x ${0:w}, ${1:w}, ${2:x}", "=r,r,r"),
    pure("aarch64.crc32cb", "crc32cb ${0:w}, ${1:w}, ${2:w}", "=r,r,r"),
    pure("aarch64.crc32ch", "crc32ch ${0:w}, ${1:w}, ${2:w}", "=r,r,r"),
    pure("aarch64.crc32cw", "crc32cw ${0:w}, ${1:w}, ${2:w}", "=r,r,r"),
    pure("aarch64.crc32cx", "crc32cx ${0:w}, ${1:w}, ${2:x}", "=r,r,r"),
    // A fence that every processor takes, and that those with Zihintpause know as `pause`.
    effect("riscv.pause", ".insn i 0x0f, 0, x0, x0, 0x010", ""),
];

/// The words that name an extension, after `x86.`.
const X86_EXTENSIONS: [&str; 10] = ["sse", "sse2", "sse3", "ssse3", "sse41", "sse42", "avx", "avx2", "bmi", "aesni"];

/// By their mnemonics without AVX's `v`, which are the words of their names run together.
const X86_INSTRUCTIONS: [(X86Form, &str); 5] = [
    (
        X86Form::Separate,
        "rcpps rsqrtps roundps roundpd cvtps2dq cvtpd2dq cvttps2dq cvttpd2dq cvtpd2ps cvtss2si cvtsd2si cvttss2si \
         cvttsd2si phminposuw aesimc aeskeygenassist",
    ),
    (
        X86Form::Destructive,
        "minps maxps minpd maxpd minss maxss minsd maxsd cmpps cmppd cmpss cmpsd rcpss rsqrtss roundss roundsd cvtsd2ss \
         haddps haddpd hsubps hsubpd addsubps addsubpd dpps dppd insertps permilps permilpd \
         psllw pslld psllq psrlw psrld psrlq psraw psrad psllvd psllvq psrlvd psrlvq psravd \
         packsswb packssdw packuswb packusdw pshufb psignb psignw psignd pmaddubsw pmulhrsw mpsadbw \
         phaddw phaddd phaddsw phsubw phsubd phsubsw aesenc aesenclast aesdec aesdeclast pclmulqdq",
    ),
    (X86Form::Swapped, "permd permps"),
    (X86Form::Legacy, "sha1msg1 sha1msg2 sha1nexte sha1rnds4 sha256msg1 sha256msg2"),
    (X86Form::Integer, "bzhi bextr pdep pext"),
];

const NEON_INSTRUCTIONS: [(NeonForm, &str); 2] = [
    (
        NeonForm::Separate,
        "addp faddp smaxp sminp umaxp uminp fmaxp fminp fmaxnmp fminnmp saddlp uaddlp shadd uhadd srhadd shsub uhsub \
         sabd fabd smull umull pmul pmull sqdmull sqdmulh sqrdmulh fmulx sqabs sqneg cls \
         sshl ushl srshl urshl sqshl uqshl sqrshl uqrshl addhn raddhn subhn rsubhn sqxtn uqxtn sqxtun \
         rshrn sqshrn uqshrn sqshrun sqrshrn uqrshrn sqrshrun frecpe frecps frsqrte frsqrts urecpe ursqrte \
         fcvtas fcvtau fcvtms fcvtmu fcvtns fcvtnu fcvtps fcvtpu fcvtzs fcvtzu facge facgt",
    ),
    (NeonForm::Accumulating, "sli sri suqadd usqadd"),
];

fn find<Form: Copy>(table: &[(Form, &'static str)], mnemonic: &str) -> Option<(&'static str, Form)> {
    table.iter().find_map(|&(form, list)| Some((list.split_whitespace().find(|&known| known == mnemonic)?, form)))
}

impl MachineIntrinsic {
    /// The target that has the intrinsic with this name, less its `llvm.`, if it is that of one machine.
    pub fn target_of(name: &str) -> Option<&'static str> {
        let owners = [("x86.", "x86_64"), ("aarch64.", "aarch64"), ("riscv.", "riscv64")];
        owners.into_iter().find(|owner| name.starts_with(owner.0)).map(|owner| owner.1)
    }

    /// As [`Intrinsic::named`]. Some have a generic intrinsic's meaning.
    pub fn named(name: &str) -> Option<(Intrinsic, usize)> {
        if let Some(row) = FIXED.iter().position(|fixed| fixed.name == name) {
            return Some((Intrinsic::Machine(MachineIntrinsic::Fixed(row as u8)), 0));
        }
        match name.split_once('.')? {
            // The backend places these itself.
            ("x86", "avx.vzeroupper" | "avx.vzeroall") => Some((Intrinsic::Ignored, 0)),
            ("x86", rest) => Some((Intrinsic::Machine(x86(rest)?), 1)),
            ("aarch64", rest) => neon(rest.strip_prefix("neon.")?.split('.').next()?),
            _ => None,
        }
    }
}

fn x86(name: &str) -> Option<MachineIntrinsic> {
    use MachineIntrinsic::*;
    let is_size = |word: &&str| matches!(*word, "32" | "64" | "128" | "256");
    let words: Vec<&str> = name.split('.').filter(|word| !X86_EXTENSIONS.contains(word) && !is_size(word)).collect();
    let (joined, is_wide) = (words.concat(), name.starts_with("avx"));
    Some(match words[..] {
        ["pmovmskb"] | ["movmsk", _] => SignBits,
        ["pslli", _] => Shift(Op::Shl),
        ["psrli", _] => Shift(Op::LShr),
        ["psrai", _] => Shift(Op::AShr),
        // With 32 bytes, each half is packed by itself.
        ["packsswb" | "packssdw"] if !is_wide => Simd(Op::SPack),
        ["packuswb" | "packusdw"] if !is_wide => Simd(Op::UPack),
        ["pmadd", "wd"] => Simd(Op::SDot),
        ["pmulh", "w"] => Simd(Op::SMulHigh),
        ["pmulhu", "w"] => Simd(Op::UMulHigh),
        ["pavg", _] => Simd(Op::UAverage),
        ["psad", "bw"] => SumOfDifferences,
        ["pblendvb" | "blendvps" | "blendvpd"] | ["blendv", _] => BlendBySign,
        [test @ ("ptestz" | "ptestc")] => TestZero { inverts: test == "ptestc" },
        ["maskload", _] => MaskedLoad,
        ["maskstore", _] => MaskedStore,
        ["gather", _, _] => Gather,
        ["addcarry"] => WithCarry(Op::Add),
        ["subborrow"] => WithCarry(Op::Sub),
        [compare, "ss" | "sd"] if let Some(relation) = compare.trim_start_matches('u').strip_prefix("comi") => {
            CompareFirst(if relation == "neq" { Cond::FUne } else { Cond::from_name(&format!("f{relation}"))? })
        }
        _ => {
            let mnemonic = joined.replace("vpermilvar", "permil").replace("2si64", "2si");
            let (mnemonic, form) = find(&X86_INSTRUCTIONS, &mnemonic)?;
            X86(mnemonic, form)
        }
    })
}

fn neon(stem: &str) -> Option<(Intrinsic, usize)> {
    use MachineIntrinsic::*;
    let signed = stem.starts_with('s');
    let across = |op: Op| Across { op, signed, widens: false };
    let own = match stem {
        "smin" | "smax" | "umin" | "umax" => return Some((Intrinsic::IntBinary(Op::from_name(stem)?), 2)),
        "sqadd" | "uqadd" => return Some((Intrinsic::Saturating { op: Op::Add, signed }, 2)),
        "sqsub" | "uqsub" => return Some((Intrinsic::Saturating { op: Op::Sub, signed }, 2)),
        "abs" => return Some((Intrinsic::Abs, 1)),
        "fminnm" => return Some((Intrinsic::Float(Op::FMin), 2)),
        "fmaxnm" => return Some((Intrinsic::Float(Op::FMax), 2)),
        "fmin" | "fmax" => return Some((Intrinsic::NanPropagating(Op::from_name(stem)?), 2)),
        "uabd" => Simd(Op::UAbsDiff),
        "urhadd" => Simd(Op::UAverage),
        "saddv" | "uaddv" => across(Op::Add),
        "sminv" | "smaxv" | "uminv" | "umaxv" => across(Op::from_name(&stem[..4])?),
        "saddlv" | "uaddlv" => Across { op: Op::Add, signed, widens: true },
        "faddv" => across(Op::FAdd),
        "ld2" | "ld3" | "ld4" => LoadVectors { interleaved: true },
        "ld1x2" | "ld1x3" | "ld1x4" => LoadVectors { interleaved: false },
        "st2" | "st3" | "st4" => StoreVectors { interleaved: true },
        "st1x2" | "st1x3" | "st1x4" => StoreVectors { interleaved: false },
        "tbl1" | "tbl2" | "tbl3" | "tbl4" => LookUp,
        _ => {
            let (mnemonic, form) = find(&NEON_INSTRUCTIONS, stem.strip_prefix('v').unwrap_or(stem))?;
            Neon(mnemonic, form)
        }
    };
    Some((Intrinsic::Machine(own), 1))
}
