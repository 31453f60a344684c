#define ADD(to, from) "addq " from ", " to
#define ADD_CONSTANT ADD
#define MOVE(to, from) "movq " from ", " to
#define LOAD MOVE
#define STORE MOVE
#define JUMP "jmp"
#define FAR_JUMP(to) "jmp " to
#define FAR_CLOBBER "cc"
#define JUMP_IF_ZERO(x, to) "testq " x ", " x "; jz " to
#define JUMP_IF_NEGATIVE(x, to) "js " to
#define RETURN_TWICE_ARGUMENT "leaq (%rdi,%rdi), %rax; ret"
#define DESTROY "xorl %%eax, %%eax; xorl %%ebx, %%ebx; xorl %%edi, %%edi; xorl %%r12d, %%r12d; xorl %%r14d, %%r14d; pxor %%xmm0, %%xmm0;"
#define DESTROYED "eax", "rbx", "di", "r12", "r14", "xmm0", "st", "mm1"
#define FLOAT "x"
#define FLOAT_ADD "addsd %0, %0"
#include "common.h"

long triple(long x) { return 3 * x; }

typedef int four __attribute__((vector_size(16)));
typedef int eight __attribute__((vector_size(32)));

/* It is not run, as the machine may lack AVX2. */
__attribute__((target("avx2"))) void wide(eight *to, four low) {
    __asm__("vpaddd %0, %0, %0; vinserti128 $1, %x1, %0, %t0" : "+x"(*to) : "x"(low));
}

int main(void) {
    common();
    four lanes = {one, 2, 3, 4}, doubled;
    __asm__("movdqa %1, %0; paddd %2, %0; pxor %%xmm1, %%xmm1" : "=&x"(doubled) : "x"(lanes), "x"((four){1, 2, 3, 4}) : "xmm1");
    CHECK(doubled[0] == 2 && doubled[3] == 8 && lanes[3] == 4);
    unsigned a, b, c, d;
    __asm__("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(1), "c"(0));
    CHECK(d >> 26 & 1);
    unsigned long low = -1 * one, high;
    __asm__("mulq %2" : "+a"(low), "=d"(high) : "rm"(16 * one) : "cc");
    CHECK(low == -16 && high == 15);

    _Bool carry;
    int is_zero;
    __asm__("addq %3, %0" : "+g"(low), "=@ccc"(carry), "=@ccz"(is_zero) : "er"(17L));
    CHECK(low == 1 && carry && !is_zero);
    __asm__("addq %1, %0" : "+r"(low) : "g"(one << 40));
    CHECK(low == (1L << 40) + 1);

    long word = 0x1122334455667788 * one;
    __asm__("xchgb %b0, %h0; rolw $4, %w0; .p2align 4; bswapl %k0; shlq %1, %q0" : "+Q"(word) : "J"(8));
    CHECK(word == 0x7887665500);
    char byte = one;
    __asm__("shlb %b1, %0; addb $%c2, %0; addb $%n2+1, %0" : "+q"(byte) : "c"(3 * one), "n"(5));
    CHECK(byte == 9);
    __asm__("movq %H1, %0; addq %a2, %0; addq %a3, %0" : "=&r"(word) : "m"(table[2]), "p"(&table[one - 1]), "i"(&table[1]));
    CHECK(word == 55);
    __asm__("{addq %1, %0|add %0, %1}" : "+r"(word) : "r"(one));
    CHECK(word == 56);

    /* Every register but the frame's is spoken for. */
    register long r8 __asm__("r8") = one, r11 __asm__("r11") = 2;
    long first = 4, second = 8;
    __asm__("addq %1, %0; addq %2, %0; addq %3, %0" : "+r"(r8) : "r"(r11), "m"(first), "m"(second)
            : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r9", "r10", "r12", "r13", "r14", "r15");
    CHECK(r8 == 15);
    long argument = one;
    __asm__ volatile("call %P2" : "=a"(word), "+D"(argument) : "i"(triple) : "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11");
    CHECK(word == 3);
    printf("done\n");
}
