// One of each thing that an object file can hold.
int printf(const char *, ...);

int zeros[100], initial[100] = {1, [50] = 2}, *inside = &initial[7];
__attribute__((common)) long merged[3];
__attribute__((aligned(256))) const char aligned[] = "aligned";
__attribute__((visibility("hidden"))) short hidden = 3;
__attribute__((visibility("protected"))) char guarded = 4;
__attribute__((weak)) int replaceable = 5;
__attribute__((used, retain)) static const char kept[] = "kept";
__attribute__((section("plugins"), used)) static int plugin = 6;
__attribute__((section(".data.fixed"))) const int writable_by_name = 7;
__attribute__((section(".bss.named"))) int named_zero;
extern int alias __attribute__((alias("replaceable")));
extern int absent __attribute__((weak));
extern int __start_plugins[];

__thread int in_thread = 8, zero_in_thread;
static __thread long own_in_thread[2] = {9, 10};
__attribute__((tls_model("initial-exec"))) __thread int early_in_thread = 11;

static int started;
__attribute__((constructor(200))) static void first(void) { started = printf("first "); }
__attribute__((constructor)) static void second(void) { started += printf("second "); }
__attribute__((destructor)) static void last(void) { printf("last\n"); }

static int twice(int x) { return 2 * x; }
static void *choose(void) { return twice; }
int chosen(int) __attribute__((ifunc("choose")));

__attribute__((noinline, patchable_function_entry(4, 2))) int traced(int x) { return x + own_in_thread[x & 1]++; }

// RISC-V's assembler would pad the section's end to this alignment too.
#ifndef __riscv
__attribute__((aligned(64)))
#endif
__attribute__((noinline)) double scaled(double x, float y) { return -x * 1.2345 + __builtin_fabsf(y) * 6.789f; }

__attribute__((noinline)) void say(int n) {
    switch (n) {
    case 0: printf("a "); break;
    case 1: printf("%d ", n); break;
    case 2: printf("c%d ", n); break;
    case 3: printf("d%d%d ", n, n); break;
    case 4: printf("e%c ", n + '0'); break;
    case 5: printf("f%.1f ", 1.0);
    }
}

__attribute__((noinline)) int hop(int n) {
    static void *const places[] = {&&even, &&odd};
    static const int distances[] = {&&small - &&small, &&large - &&small};
    goto *places[n & 1];
even:
    n += printf("even ");
odd:
    goto *(&&small + distances[n > 5]);
small:
    return printf("small ");
large:
    return n;
}

// Its branches are too long for their short forms.
__attribute__((noinline)) int long_loop(volatile int *cell, int n) {
#define TEN(x) x x x x x x x x x x
    signed char room[n + 1];
    for (int i = 0; i < n; i++) {
        TEN(TEN(*cell += 100003;))
        room[i] = *cell;
    }
    return room[*cell % n];
}

int report(int one) {
    say(one + 2);
    printf("%d ", hop(one + 1));
    printf("%d %d %s %d %d %d ", started, inside[43] + zeros[one], aligned, hidden + guarded, alias, &absent != 0);
    printf("%d %d %d ", __start_plugins[0], in_thread + zero_in_thread++ + early_in_thread, traced(one));
    return printf("%d %.3f %d ", chosen(21), scaled(one, -one), long_loop(zeros, one + 2));
}
