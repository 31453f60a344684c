/* Checked arithmetic of every width, as a value and as a branch, at the edges of its range. */
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>

static jmp_buf escape;
static uint64_t sum;
static void mix(uint64_t value) { sum = (sum ^ value) * 0x100000001b3u + (sum >> 29); }
__attribute__((noinline, noreturn)) static void fail(uint64_t a) { mix(a); longjmp(escape, 1); }

#define CHECKED(op, type) \
    __attribute__((noinline)) static void op##_##type(uint64_t x, uint64_t y) { \
        type a = x, b = y, result; \
        mix(__builtin_##op##_overflow(b, a, &result)); \
        for (int trip = 0; trip < 3; trip++, a = result, mix(a)) \
            if (__builtin_##op##_overflow(a, b, &result)) fail(a); \
        if (__builtin_##op##_overflow(a, (type)5, &result)) fail(result); \
        mix(result); \
    }
#define EACH(make, op) \
    make(op, int8_t) make(op, uint8_t) make(op, int16_t) make(op, uint16_t) \
    make(op, int32_t) make(op, uint32_t) make(op, int64_t) make(op, uint64_t)
#define ALL(make) EACH(make, add) EACH(make, sub) EACH(make, mul)
#define NAMED(op, type) op##_##type,
ALL(CHECKED)

static void (*const functions[])(uint64_t, uint64_t) = {ALL(NAMED)};
__attribute__((noinline)) static void attempt(int which, uint64_t a, uint64_t b) {
    if (!setjmp(escape)) functions[which](a, b);
}

int main(void) {
    static const uint64_t edges[] = {0, 1, 2, 127, 32767, 65536, 0x7fffffff, 0xffffffff, INT64_MAX / 3, INT64_MAX};
    for (int which = 0; which < 24; which++) {
        for (int i = 0; i < 20; i++)
            for (int j = 0; j < 20; j++) attempt(which, edges[i / 2] ^ -(uint64_t)(i % 2), edges[j / 2] ^ -(uint64_t)(j % 2));
        printf("%d %016llx\n", which, (unsigned long long)sum);
    }
}
