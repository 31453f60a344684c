//! Instructions on general registers, and those of the x87 unit.

use super::Row;
use crate::backend::binary::x86_64::form::Class::General;
use crate::backend::binary::x86_64::form::Slot::{self, *};
use crate::backend::binary::x86_64::form::{B, BYTE, Form, L, LONG, Q, QUAD, W, WORD, X87, legacy, vex};

const ANY: u8 = B | W | L | Q;
const WORDS: u8 = W | L | Q;

const ACCUMULATOR: Slot = Implied(General, 0);
const CL: Slot = Implied(BYTE, 1);
const STORE: &[Slot] = &[Reg(General), Rm(General)];
const LOAD: &[Slot] = &[Rm(General), Reg(General)];

pub(super) const CONDITIONAL_MOVE: &[Form] = &[legacy(0x0f40, WORDS, LOAD)];
pub(super) const SET: &[Form] = &[legacy(0x0f90, B, &[Rm(General)])];

pub(super) const ROWS: &[Row] = &[
    // Moves.
    ("mov", MOVE),
    ("movabs", &[legacy(0xb8, Q, &[Imm64, InOpcode(General)])]),
    ("movzb", &[legacy(0x0fb6, WORDS, &[Rm(BYTE), Reg(General)])]),
    ("movzw", &[legacy(0x0fb7, L | Q, &[Rm(WORD), Reg(General)])]),
    ("movsb", &[legacy(0x0fbe, WORDS, &[Rm(BYTE), Reg(General)])]),
    ("movsw", &[legacy(0x0fbf, L | Q, &[Rm(WORD), Reg(General)])]),
    ("movsl", &[legacy(0x63, Q, &[Rm(LONG), Reg(General)])]),
    ("movbe", &[legacy(0x0f38f0, WORDS, &[Mem, Reg(General)]), legacy(0x0f38f1, WORDS, &[Reg(General), Mem])]),
    ("movnti", &[legacy(0x0fc3, L | Q, &[Reg(General), Mem])]),
    ("lea", &[legacy(0x8d, WORDS, &[Mem, Reg(General)])]),
    ("push", PUSH),
    ("pop", &[on_stack(0x58, &[InOpcode(General)]), on_stack(0x8f, &[Rm(General)])]),
    ("xchg", EXCHANGE),
    ("movs", &[legacy(0xa4, ANY, &[])]),
    ("stos", &[legacy(0xaa, ANY, &[])]),
    ("cbtw", &[bare(0x6698)]),
    ("cwtl", &[bare(0x98)]),
    ("cltq", &[bare(0x98).w()]),
    ("cwtd", &[bare(0x6699)]),
    ("cltd", &[bare(0x99)]),
    ("cqto", &[bare(0x99).w()]),
    // Arithmetic.
    ("add", &binary(0)),
    ("or", &binary(1)),
    ("adc", &binary(2)),
    ("sbb", &binary(3)),
    ("and", &binary(4)),
    ("sub", &binary(5)),
    ("xor", &binary(6)),
    ("cmp", &binary(7)),
    ("test", TEST),
    ("inc", &[unary(0xfe, 0)]),
    ("dec", &[unary(0xfe, 1)]),
    ("not", &[unary(0xf6, 2)]),
    ("neg", &[unary(0xf6, 3)]),
    ("mul", &[unary(0xf6, 4)]),
    ("imul", SIGNED_MULTIPLY),
    ("div", &[unary(0xf6, 6)]),
    ("idiv", &[unary(0xf6, 7)]),
    ("adcx", &[legacy(0x660f38f6, L | Q, LOAD)]),
    ("adox", &[legacy(0xf30f38f6, L | Q, LOAD)]),
    ("mulx", &[from_rm_first(0xf20f38f6)]),
    ("crc32", CRC),
    // Shifts and bits.
    ("rol", &shift(0)),
    ("ror", &shift(1)),
    ("rcl", &shift(2)),
    ("rcr", &shift(3)),
    ("shl", &shift(4)),
    ("sal", &shift(4)),
    ("shr", &shift(5)),
    ("sar", &shift(7)),
    ("shld", &double_shift(0x0fa4)),
    ("shrd", &double_shift(0x0fac)),
    ("bt", &bit_test(4)),
    ("bts", &bit_test(5)),
    ("btr", &bit_test(6)),
    ("btc", &bit_test(7)),
    ("bsf", &[legacy(0x0fbc, WORDS, LOAD)]),
    ("bsr", &[legacy(0x0fbd, WORDS, LOAD)]),
    ("popcnt", &[legacy(0xf30fb8, WORDS, LOAD)]),
    ("tzcnt", &[legacy(0xf30fbc, WORDS, LOAD)]),
    ("lzcnt", &[legacy(0xf30fbd, WORDS, LOAD)]),
    ("bswap", &[legacy(0x0fc8, L | Q, &[InOpcode(General)])]),
    ("andn", &[from_rm_first(0x0f38f2)]),
    ("pdep", &[from_rm_first(0xf20f38f5)]),
    ("pext", &[from_rm_first(0xf30f38f5)]),
    ("bzhi", &[from_count_first(0x0f38f5)]),
    ("bextr", &[from_count_first(0x0f38f7)]),
    ("shlx", &[from_count_first(0x660f38f7)]),
    ("shrx", &[from_count_first(0xf20f38f7)]),
    ("sarx", &[from_count_first(0xf30f38f7)]),
    ("rorx", &[vex(0xf20f3af0, &[Imm8, Rm(General), Reg(General)]).sizes(L | Q)]),
    ("blsr", &[lowest_bit(1)]),
    ("blsmsk", &[lowest_bit(2)]),
    ("blsi", &[lowest_bit(3)]),
    // Control. A row for `call` or `jmp` is what follows a `*`.
    ("call", &[legacy(0xff, Q, &[Rm(General)]).digit(2).quad_by_default()]),
    ("jmp", &[legacy(0xff, Q, &[Rm(General)]).digit(4).quad_by_default()]),
    ("ret", &[legacy(0xc3, Q, &[]).quad_by_default()]),
    ("leave", &[legacy(0xc9, Q, &[]).quad_by_default()]),
    ("nop", &[bare(0x90), legacy(0x0f1f, WORDS, &[Rm(General)])]),
    ("pause", &[bare(0xf390)]),
    ("int3", &[bare(0xcc)]),
    ("ud2", &[bare(0x0f0b)]),
    ("hlt", &[bare(0xf4)]),
    ("syscall", &[bare(0x0f05)]),
    ("endbr64", &[bare(0xf30f1e).then(0xfa)]),
    ("cmc", &[bare(0xf5)]),
    ("clc", &[bare(0xf8)]),
    ("stc", &[bare(0xf9)]),
    ("cld", &[bare(0xfc)]),
    ("sahf", &[bare(0x9e)]),
    ("lahf", &[bare(0x9f)]),
    ("cpuid", &[bare(0x0fa2)]),
    ("xgetbv", &[bare(0x0f01).then(0xd0)]),
    ("rdtsc", &[bare(0x0f31)]),
    ("rdtscp", &[bare(0x0f01).then(0xf9)]),
    ("rdrand", &[legacy(0x0fc7, WORDS, &[RmReg(General)]).digit(6)]),
    ("rdseed", &[legacy(0x0fc7, WORDS, &[RmReg(General)]).digit(7)]),
    // Atomics and caches.
    ("xadd", &[legacy(0x0fc0, ANY, STORE)]),
    ("cmpxchg", &[legacy(0x0fb0, ANY, STORE)]),
    ("cmpxchg8b", &[on_memory(0x0fc7, 1)]),
    ("cmpxchg16b", &[on_memory(0x0fc7, 1).w()]),
    ("lfence", &[bare(0x0fae).then(0xe8)]),
    ("mfence", &[bare(0x0fae).then(0xf0)]),
    ("sfence", &[bare(0x0fae).then(0xf8)]),
    ("clflush", &[on_memory(0x0fae, 7)]),
    ("prefetchnta", &[on_memory(0x0f18, 0)]),
    ("prefetcht0", &[on_memory(0x0f18, 1)]),
    ("prefetcht1", &[on_memory(0x0f18, 2)]),
    ("prefetcht2", &[on_memory(0x0f18, 3)]),
    ("prefetchw", &[on_memory(0x0f0d, 1)]),
    // The x87 unit.
    ("flds", &[on_memory(0xd9, 0)]),
    ("fldl", &[on_memory(0xdd, 0)]),
    ("fldt", &[on_memory(0xdb, 5)]),
    ("fstps", &[on_memory(0xd9, 3)]),
    ("fstpl", &[on_memory(0xdd, 3)]),
    ("fstpt", &[on_memory(0xdb, 7)]),
    ("fildl", &[on_memory(0xdb, 0)]),
    ("fildll", &[on_memory(0xdf, 5)]),
    ("fisttpl", &[on_memory(0xdb, 1)]),
    ("fisttpll", &[on_memory(0xdd, 1)]),
    ("fld", &[legacy(0xd9, 0, &[RmReg(X87)])]),
    ("fxch", &[legacy(0xd9, 0, &[RmReg(X87)]).digit(1)]),
    ("fstp", &[legacy(0xdd, 0, &[RmReg(X87)]).digit(3)]),
    ("fadd", &[with_top(0xd8, 0)]),
    ("fmul", &[with_top(0xd8, 1)]),
    ("fsub", &[with_top(0xd8, 4)]),
    ("fsubr", &[with_top(0xd8, 5)]),
    ("fdiv", &[with_top(0xd8, 6)]),
    ("fdivr", &[with_top(0xd8, 7)]),
    ("fucomip", &[with_top(0xdf, 5)]),
    ("fchs", &[bare(0xd9).then(0xe0)]),
    ("fabs", &[bare(0xd9).then(0xe1)]),
    ("fsqrt", &[bare(0xd9).then(0xfa)]),
];

const MOVE: &[Form] = &[
    legacy(0x88, ANY, STORE),
    legacy(0x8a, ANY, LOAD),
    legacy(0xb8, W | L, &[Imm, InOpcode(General)]),
    legacy(0xb0, B, &[Imm, InOpcode(General)]),
    legacy(0xc6, ANY, &[Imm, Rm(General)]),
    legacy(0xb8, Q, &[Imm64, InOpcode(General)]),
];

const PUSH: &[Form] = &[
    on_stack(0x50, &[InOpcode(General)]),
    on_stack(0xff, &[Rm(General)]).digit(6),
    on_stack(0x6a, &[SignedImm8]),
    on_stack(0x68, &[Imm]),
];

/// The short form for the accumulator with itself would be `nop`, which clears no upper half.
const EXCHANGE: &[Form] = &[
    legacy(0x90, WORDS, &[OtherInOpcode(General), ACCUMULATOR]),
    legacy(0x90, WORDS, &[ACCUMULATOR, OtherInOpcode(General)]),
    legacy(0x86, ANY, STORE),
    legacy(0x86, ANY, LOAD),
];

const TEST: &[Form] = &[
    legacy(0x84, ANY, STORE),
    legacy(0x84, ANY, LOAD),
    legacy(0xa8, ANY, &[Imm, ACCUMULATOR]),
    legacy(0xf6, ANY, &[Imm, Rm(General)]),
];

const SIGNED_MULTIPLY: &[Form] = &[
    legacy(0x0faf, WORDS, LOAD),
    legacy(0x6b, WORDS, &[SignedImm8, Rm(General), Reg(General)]),
    legacy(0x69, WORDS, &[Imm, Rm(General), Reg(General)]),
    legacy(0x6b, WORDS, &[SignedImm8, RegAndRm(General)]),
    legacy(0x69, WORDS, &[Imm, RegAndRm(General)]),
    unary(0xf6, 5),
];

const CRC: &[Form] = &[
    legacy(0xf20f38f0, B | W | L, &[Rm(General), Reg(LONG)]),
    legacy(0xf20f38f0, B | Q, &[Rm(General), Reg(QUAD)]).w(),
];

/// One of the eight operations of the first four rows of the opcode map.
const fn binary(digit: u8) -> [Form; 5] {
    let first = 8 * digit as u32;
    [
        legacy(first, ANY, STORE),
        legacy(first + 2, ANY, LOAD),
        legacy(0x83, WORDS, &[SignedImm8, Rm(General)]).digit(digit),
        legacy(first + 4, ANY, &[Imm, ACCUMULATOR]),
        legacy(0x80, ANY, &[Imm, Rm(General)]).digit(digit),
    ]
}

const fn unary(code: u32, digit: u8) -> Form {
    legacy(code, ANY, &[Rm(General)]).digit(digit)
}

const fn shift(digit: u8) -> [Form; 4] {
    [
        legacy(0xd0, ANY, &[One, Rm(General)]).digit(digit),
        legacy(0xc0, ANY, &[Imm8, Rm(General)]).digit(digit),
        legacy(0xd2, ANY, &[CL, Rm(General)]).digit(digit),
        unary(0xd0, digit),
    ]
}

const fn double_shift(code: u32) -> [Form; 3] {
    [
        legacy(code, WORDS, &[Imm8, Reg(General), Rm(General)]),
        legacy(code + 1, WORDS, &[CL, Reg(General), Rm(General)]),
        legacy(code + 1, WORDS, STORE),
    ]
}

const fn bit_test(digit: u8) -> [Form; 2] {
    [legacy(0x0f83 + 8 * digit as u32, WORDS, STORE), legacy(0x0fba, WORDS, &[Imm8, Rm(General)]).digit(digit)]
}

const fn from_rm_first(code: u32) -> Form {
    vex(code, &[Rm(General), Vvvv(General), Reg(General)]).sizes(L | Q)
}

const fn from_count_first(code: u32) -> Form {
    vex(code, &[Vvvv(General), Rm(General), Reg(General)]).sizes(L | Q)
}

const fn lowest_bit(digit: u8) -> Form {
    vex(0x0f38f3, &[Rm(General), Vvvv(General)]).sizes(L | Q).digit(digit)
}

const fn on_stack(code: u32, slots: &'static [Slot]) -> Form {
    legacy(code, W | Q, slots).quad_by_default()
}

const fn on_memory(code: u32, digit: u8) -> Form {
    legacy(code, 0, &[Mem]).digit(digit)
}

/// On a register of the x87 stack and its top.
const fn with_top(code: u32, digit: u8) -> Form {
    legacy(code, 0, &[RmReg(X87), Implied(X87, 0)]).digit(digit)
}

const fn bare(code: u32) -> Form {
    legacy(code, 0, &[])
}
