#define ADD(to, from) "add " to ", " to ", " from
#define ADD_CONSTANT(to, from) "addi " to ", " to ", " from
#define MOVE(to, from) "mv " to ", " from
#define LOAD(to, from) "ld " to ", " from
#define STORE(to, from) "sd " from ", " to
#define JUMP "j"
#define FAR_JUMP(to) "jump " to ", t0"
#define FAR_CLOBBER "t0"
#define JUMP_IF_ZERO(x, to) "beqz " x ", " to
#define JUMP_IF_NEGATIVE(x, to) "bltz " x ", " to
#define RETURN_TWICE_ARGUMENT "add a0, a0, a0; ret"
#define DESTROY "li a0, 0; li a1, 0; li t6, 0; li s1, 0; li s2, 0; li ra, 0; fmv.d.x fa0, zero; fmv.d.x fs0, zero;"
#define DESTROYED "a0", "x11", "t6", "s1", "x18", "ra", "fa0", "f8"
#define FLOAT "f"
#define FLOAT_ADD "fadd.d %0, %0, %0"
#include "common.h"

__attribute__((target("arch=+zbb"))) APART long with_extension(long x) {
    __asm__("cpop %0, %0" : "+r"(x));
    return x;
}

int main(void) {
    common();
    /* The assembly leaves other bits above its result than the sign. */
    int word;
    __asm__("slli %0, %1, 31" : "=r"(word) : "r"(one));
    CHECK(word < 0 && (long)word == -2147483648L);
    long sum = one, cell = 5, old;
    __asm__("add%i1 %0, %0, %1; add%i2 %0, %0, %2; add %0, %0, %z3" : "+&r"(sum) : "rI"(7), "rI"(5000), "rJ"(0));
    CHECK(sum == 5008);
    __asm__("amoadd.d %0, %2, %1" : "=r"(old), "+A"(cell) : "r"(one));
    CHECK(old == 5 && cell == 6 && with_extension(sum) == 5);
    float single = one;
    __asm__("fadd.s %0, %0, %0" : "+f"(single));
    CHECK(single == 2);
    long *address;
    __asm__("lla %0, %1" : "=r"(address) : "S"(&table[3]));
    CHECK(*address == 40);
    register long a7 __asm__("a7") = one, t6 __asm__("t6") = 2;
    __asm__("add t6, t6, a7" : "+r"(t6) : "r"(a7));
    CHECK(t6 == 3);
    printf("done\n");
}
