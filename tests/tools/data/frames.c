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

int main(void) {
    long sum = leaf_with_array(seed) + saves_registers(1) + two_exits(1) + two_exits(2) + small(1) + medium(2);
    sum += large(3) + realigned(4) + grows(seed * 5000) + grows_and_realigned(seed * 11);
    sum += variadic(5, 1L, 1.5, 2L, 2.5, 3L, 3.5, 4L, 4.5, 5L, 5.5) + ends_in_indirect_call(1);
    for (long x = 0; x < 2 * seed; x++) sum += switches(x);
    return sum != 15656;
}
