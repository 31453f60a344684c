/* A function for each shape of frame. They call only each other, so a trace of this file has every call and return. */
#include <stdarg.h>

#define KEEP __attribute__((noinline))

static volatile long seed = 3;
static volatile double scale = 1.5;

KEEP void fill(volatile char *bytes, long size) {
    bytes[0] = 1;
    bytes[size - 1] = 2;
}

KEEP long next(long x) { return x + seed; }

KEEP long leaf_with_array(long i) {
    volatile long cells[6];
    cells[i] = i;
    return cells[i];
}

KEEP long saves_registers(long x) {
    long a = next(x), b = next(a), c = next(b), d = next(c), e = next(d);
    double y = scale, z = scale * scale;
    long f = next(e);
    return a * b + c * d + e * f + (long)(y * scale + z * scale);
}

KEEP long two_exits(long x) {
    long a = next(x);
    if (a & 1) return next(a) * a;
    return next(a + x);
}

#define WITH_BYTES(name, size)     \
    KEEP long name(long x) {       \
        char bytes[size];          \
        fill(bytes, size);         \
        return x + bytes[size - 1]; \
    }
WITH_BYTES(small, 40)
WITH_BYTES(medium, 3000)
WITH_BYTES(large, 70000)

KEEP long realigned(long x) {
    _Alignas(8192) char bytes[64];
    fill(bytes, 64);
    return x + bytes[0] + ((long)bytes & 8191) * seed;
}

KEEP long grows(long size) {
    char fixed[5000], *bytes = __builtin_alloca(size);
    fill(fixed, 5000);
    fill(bytes, size);
    return size + bytes[0] + fixed[0];
}

KEEP long grows_and_realigned(long size) {
    _Alignas(64) char fixed[64];
    char bytes[size];
    fill(fixed, 64);
    fill(bytes, size);
    return size + bytes[0] + fixed[0];
}

KEEP long variadic(int count, ...) {
    va_list list;
    va_start(list, count);
    long sum = 0;
    while (count--) sum += next(va_arg(list, long)) + (long)va_arg(list, double);
    va_end(list);
    return sum;
}

long (*volatile callee)(long) = next;

KEEP long ends_in_indirect_call(long x) { return callee(next(x)); }

KEEP long switches(long x) {
    static void *const labels[] = {&&even, &&odd};
    goto *labels[x & 1];
even:
    x = next(x);
odd:
    switch (x & 7) {
    case 0: return small(x);
    case 1: return next(x) * 3;
    case 2: return two_exits(x) + 1;
    case 3: return leaf_with_array(2) - x;
    case 4: return x * seed;
    case 5: return next(next(x));
    default: return 0;
    }
}

/* These need their frames on some paths only. */
KEEP long returns_early(long x, long y) {
    if (x < 2) return y - x;
    return next(x) * y + next(y) * x;
}

KEEP long has_fast_paths(long x, long y, double z) {
    long sum = x * y + seed;
    if (x == 0) return sum;
    if (y == 0) {
        if (sum & 1) return next(sum);
        sum += next(x);
    }
    if (z > 2) sum += next(y);
    return sum + x + y + (long)z;
}

KEEP long rarely_calls(long x) {
    if (__builtin_expect(x == 1, 0)) seed = next(x) - x;
    return x + seed;
}

int main(void) {
    long wrapped = 0;
    for (long x = 0; x < seed; x++)
        for (long y = 0; y < seed; y++) wrapped += returns_early(x, y) + has_fast_paths(x, y, x + y) + rarely_calls(y);
    if (wrapped != 158) return 1;
    long sum = leaf_with_array(seed) + saves_registers(1) + two_exits(1) + two_exits(2) + small(1) + medium(2);
    sum += large(3) + realigned(4) + grows(seed * 5000) + grows_and_realigned(seed * 11);
    sum += variadic(5, 1L, 1.5, 2L, 2.5, 3L, 3.5, 4L, 4.5, 5L, 5.5) + ends_in_indirect_call(1);
    for (long x = 0; x < 2 * seed; x++) sum += switches(x);
    return sum != 15656;
}
