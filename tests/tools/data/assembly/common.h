/* The checks that every machine can make, given its spelling of a few instructions. Each failure prints its line. */
int printf(const char *, ...);
#define CHECK(condition) ((condition) || printf("line %d of %s\n", __LINE__, __FILE__))
#define APART static __attribute__((noinline))

static volatile long one = 1;
long table[4] = {10, 20, 30, 40};

long from_module_level(long);
__asm__(".pushsection .text\n.balign 4\nfrom_module_level:\n" RETURN_TWICE_ARGUMENT "\n.popsection");

/* The constant is known only after inlining. */
static inline __attribute__((always_inline)) long plus(long x, const long constant) {
    __asm__(ADD_CONSTANT("%0", "%1") : "+r"(x) : "i"(constant));
    return x;
}

/* Unrolling copies the first label, and must leave the second alone. */
APART long labels(long x) {
#pragma unroll
    for (int i = 0; i < 4; i++) __asm__ volatile(JUMP " .Lover%=\n" ADD("%0", "%0") "\n.Lover%=:" : "+r"(x));
    for (long i = 0; i < 100 * one; i++) __asm__ volatile("only_once: " ADD("%0", "%1") : "+r"(x) : "r"(i));
    return x;
}

/* Values that live across the assembly must not be in the registers that it destroys, nor may the caller's. */
APART long destroys_preserved(long x) {
    long a = x * one, b = a * one + 1, c = b * one + 1, d = c * one + 1;
    double e = a * one;
    __asm__ volatile(DESTROY ADD("%0", "%1") : "+r"(x) : "r"(d) : DESTROYED);
    return x + a + b + c + d + e;
}

APART long goes_to(long x) {
    long copy;
    __asm__ goto(MOVE("%0", "%1") "\n" JUMP_IF_ZERO("%1", "%l[zero]") "\n" JUMP_IF_NEGATIVE("%1", "%l[negative]")
                 : "=&r"(copy) : "r"(x) : "cc" : zero, negative);
    return copy + 100;
zero:
    return 7;
negative:
    return copy - 100;
}

/* The loop's branches must reach across more than the machine's short ones do. */
APART long far(long n) {
    long sum = 0;
#pragma nounroll
    for (long i = 0; i < n; i++)
        if (i & 1) __asm__ volatile(ADD("%0", "%1") "\n" FAR_JUMP("1f") "\n.fill 1100000\n1:" : "+r"(sum) : "r"(i) : FAR_CLOBBER);
    return sum;
}

static void common(void) {
    long a = 3 * one, b = 5 * one, c = 7 * one, out, more, cell = 11;
    CHECK(from_module_level(a) == 6 && plus(a, 9) == 12 && labels(a) == 4953 && far(6 * one) == 9);
    CHECK(goes_to(a) == 103 && goes_to(a - 3) == 7 && goes_to(-a) == -103);
    double live = a * 0.5;
    CHECK(destroys_preserved(a) + destroys_preserved(b) + a + b + c + live == 30 + 44 + 16.5);

    /* An early output is apart from each input, even one that has the same value or is not needed later. */
    __asm__(MOVE("%0", "%1") "\n" ADD("%0", "%2") "\n" ADD("%0", "%1") : "=&r"(out) : "r"(a * one), "r"(b * one));
    CHECK(out == 11);
    out = c;
    __asm__(ADD("%0", "%1") "\n" ADD("%0", "%1") : "+&r"(out) : "r"(c));
    CHECK(out == 21);
    /* Several ties, crossed over. */
    __asm__(ADD("%0", "%1") "\n" ADD("%1", "%4") : "=r"(out), "=r"(more) : "1"(a), "0"(b), "r"(c));
    CHECK(out == 8 && more == 10 && a == 3 && b == 5);
    __asm__("" : "+r"(a), "+r"(b));
    CHECK(a == 3 && b == 5);

    __asm__(LOAD("%1", "%0") "\n" ADD("%1", "%2") "\n" STORE("%0", "%1") : "+m"(cell), "=&r"(out) : "r"(a));
    CHECK(cell == 14 && out == 14);
    /* What reads memory is not invariant in a loop that writes it. */
    out = 0;
    for (long i = 0; i < c; i++) {
        __asm__(LOAD("%0", "%1") : "=r"(more) : "m"(table[2]));
        out += more, table[2]++;
    }
    CHECK(out == 231);
    __asm__(STORE("%0", "%1") : "=m"(table[one]) : "r"(b));
    CHECK(table[1] == 5);
    /* The first alternative needs a constant. */
    __asm__(ADD("%0", "%1") : "+r,r"(a) : "i,r"(b));
    __asm__(ADD("%0", "%1") : "+rm"(a) : "r"(b));
    CHECK(a == 13);

    /* A value may be asked for in a register of the other class. */
    double real = b;
    __asm__(MOVE("%0", "%1") : "=r"(out) : "r"(real));
    CHECK(out == 0x4014000000000000);
    __asm__(FLOAT_ADD : "+" FLOAT(out));
    __asm__(FLOAT_ADD : "+" FLOAT(real));
    CHECK(out == 0x4024000000000000 && real == 10);
}
