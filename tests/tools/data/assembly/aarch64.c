#define ADD(to, from) "add " to ", " to ", " from
#define ADD_CONSTANT ADD
#define MOVE(to, from) "mov " to ", " from
#define LOAD(to, from) "ldr " to ", " from
#define STORE(to, from) "str " from ", " to
#define JUMP "b"
#define FAR_JUMP(to) "b " to
#define FAR_CLOBBER "cc"
#define JUMP_IF_ZERO(x, to) "cbz " x ", " to
#define JUMP_IF_NEGATIVE(x, to) "tbnz " x ", #63, " to
#define RETURN_TWICE_ARGUMENT "add x0, x0, x0; ret"
#define DESTROY "mov x0, #0; mov x1, #0; mov x16, #0; mov x19, #0; mov x20, #0; mov x30, #0; movi d0, #0; movi d8, #0;"
#define DESTROYED "x0", "w1", "x16", "x19", "x20", "lr", "v0", "d8"
#define FLOAT "w"
#define FLOAT_ADD "fadd %d0, %d0, %d0"
#include "common.h"

__attribute__((target("crc,lse"))) APART unsigned with_extensions(unsigned *cell) {
    unsigned old;
    __asm__("ldadd %w2, %w0, %1; crc32b %w0, %w0, %w2" : "=&r"(old), "+Q"(*cell) : "r"(1));
    return old;
}

typedef int four __attribute__((vector_size(16)));

int main(void) {
    common();
    four lanes = {one, 2, 3, 4}, doubled;
    __asm__("add %0.4s, %1.4s, %2.4s; movi v1.4s, #0" : "=w"(doubled) : "w"(lanes), "w"((four){1, 2, 3, 4}) : "v1");
    CHECK(doubled[0] == 2 && doubled[3] == 8 && lanes[3] == 4);
    unsigned word = -1 * one, cell = 1;
    int is_zero;
    __asm__("adds %w0, %w0, %2; orr %w0, %w0, %3; add %w0, %w0, %w4" : "+r"(word), "=@cceq"(is_zero) : "I"(1), "K"(0xff00ff00), "rZ"(0));
    CHECK(word == 0xff00ff00 && is_zero);
    CHECK(with_extensions(&cell) == 0 && cell == 2);
    float single = one;
    __asm__("fadd %s0, %s0, %s0; fmul %0.2s, %0.2s, %0.s[0]" : "+x"(single));
    CHECK(single == 4);
    long *address;
    __asm__("adrp %0, %1; add %0, %0, :lo12:%1" : "=r"(address) : "S"(&table[3]));
    CHECK(*address == 40);
    register long x8 __asm__("x8") = one, x16 __asm__("x16") = 2, x30 __asm__("x30") = 4;
    __asm__("add x16, x16, x8; add x16, x16, x30" : "+r"(x16) : "r"(x8), "r"(x30));
    CHECK(x16 == 7);
    printf("done\n");
}
