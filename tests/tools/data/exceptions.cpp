// Prints what handlers find. Built with -DTHROWER it is the half that throws, and otherwise the half that catches.
extern "C" int printf(const char *, ...);
extern "C" void _exit(int);
extern "C" int fflush(void *);
namespace std {
void (*set_terminate(void (*)()) noexcept)() noexcept;
void (*set_unexpected(void (*)()) noexcept)() noexcept;
}

struct Base { long code; };
struct Derived : Base { Derived(long n) : Base{n} {} };
struct Note { const char *text; ~Note() { printf("%s ", text); } };
struct Large { long parts[9]; };
struct Pair { long first, second; };
#define OPAQUE __attribute__((noinline))

long raise_if(long kind);
int narrow(int kind);
Pair pair(long kind);
long double extended(long kind);
double many(long, long, long, long, long, long, long, long, long, Large, double);

// Both halves have this, with its table.
OPAQUE inline long shared(long kind) {
    try { return raise_if(kind); } catch (int n) { return -n; }
}

#ifdef THROWER
long raise_if(long kind) {
    if (kind == 1) throw 11;
    if (kind == 2) throw Derived(22);
    if (kind == 3) throw 3.5;
    return kind;
}
int narrow(int kind) { return -int(raise_if(kind)); }
Pair pair(long kind) { return {shared(kind), 7}; }
long double extended(long kind) { return raise_if(kind) + 0.25L; }
double many(long a, long, long, long, long, long, long, long, long i, Large large, double x) {
    return raise_if(a) + i + large.parts[8] + x;
}
#else
static long innermost(long kind) {
    Note note{"innermost"};
    try { return raise_if(kind); } catch (double x) { return x * 2; }
}
static long middle(long kind) {
    Note note{"middle"};
    try { return innermost(kind) + raise_if(kind - 3); } catch (int n) { if (kind > 3) throw; return n; }
}
OPAQUE long nested(long kind) {
    try { return middle(kind); } catch (Base &base) { return base.code; } catch (...) { return -1; }
}

// More values live into the handler than calls preserve registers for.
OPAQUE void pressure(long a, double x) {
    long b = a * 3, c = a ^ 5, d = a + 9, e = a * a, f = b - 1, g = c * 7, h = d << 2, j = 4, k = 5, l = 6, m = 7, n = 8;
    double y = x * 2, z = x + 1;
    for (int i = 7; i >= 0; i--) {
        try {
            Pair got = pair(i);
            b += got.first; c ^= b + got.second; d += c; y += z; j += e; k ^= j;
            e += narrow(i - 3); f += e; g -= f; h += g; z *= 1.5; l += h; m -= l; n += m;
            x += many(i - 4, b, c, d, e, f, g, h, i, Large{{1, 2, 3, 4, 5, 6, 7, 8, b}}, y);
        } catch (...) {
            printf("%d: %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %g %g %g\n", i, b, c, d, e, f, g, h, j, k, l, m, n, x, y, z);
        }
    }
}

static long total;
OPAQUE void count(long *__restrict cell, long n) {
    for (long i = n; i >= 0; i--) { *cell += i; total += 2 * i; raise_if(i); }
}

static long scratch(long kind, long size) {
    volatile char *bytes = (char *)__builtin_alloca(size);
    bytes[size - 1] = 1;
    return raise_if(kind) + bytes[size - 1];
}
OPAQUE long frames(long size) {
    alignas(64) volatile long aligned[2] = {0, 0};
    for (int i = 0; i < 300; i++) {
        try { aligned[0] += scratch(i & 1, size); } catch (int n) { aligned[1] += n; }
    }
    return aligned[0] * 10000 + aligned[1];
}

// The early return runs without a frame, and the last call must stay a call.
OPAQUE long early(long kind) {
    if (kind == 0) return 40;
    try { return raise_if(kind); } catch (int) { return kind + 50; }
}

// A call without a handler stands between two that have one.
OPAQUE long between(long kind) {
    try { raise_if(kind - 1); } catch (...) {}
    raise_if(kind);
    try { raise_if(kind + 1); } catch (...) {}
    return 0;
}

OPAQUE long machine(const unsigned char *code) {
    static void *const steps[] = {&&add, &&mix, &&call, &&stop};
    long a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8;
    goto *steps[*code++];
add: a += b; c += d; e += f; g += h; goto *steps[*code++];
mix: b ^= c; d ^= e; f ^= g; h ^= a; goto *steps[*code++];
call:
    try { a += raise_if(*code++); } catch (int n) { h += n + a; }
    goto *steps[*code++];
stop: return a + 2 * b + 3 * c + 5 * d + 7 * e + 11 * f + 13 * g + 17 * h;
}

static long specified(long kind) throw(int, Base) { return raise_if(kind); }
OPAQUE long sealed(long kind) noexcept { return raise_if(kind); }

int main(int argc, char **) {
    for (long kind = 0; kind < 7; kind++) printf("= %ld\n", nested(kind));
    pressure(argc + 2, argc + 0.5);
    long cell = 0;
    try { count(&cell, argc + 20); } catch (double) { printf("%ld %ld\n", cell, total); }
    printf("%ld\n", frames(argc << 16));
    printf("%ld %ld %ld %ld\n", early(argc - 1), early(argc), early(argc + 4), shared(argc));
    try { between(argc + 1); } catch (Derived &error) { printf("%ld\n", error.code); }
    const unsigned char code[] = {0, 1, 2, 1, 0, 2, 9, 1, 0, 2, 1, 1, 3};
    printf("%ld\n", machine(code));
    long double sum = 0;
    for (long i = 0; i < 40; i++) try { sum += extended(i % 5); } catch (...) { sum *= 1.5L; }
    printf("%.3Lf\n", sum);
    std::set_unexpected([] { throw 99; });
    for (long kind = 0; kind < 4; kind++) {
        try { printf("%ld ", specified(kind)); } catch (int n) { printf("%d ", n); } catch (Base &) { printf("base "); }
    }
    std::set_terminate([] { printf("terminated\n"); fflush(nullptr); _exit(0); });
    try { sealed(argc); } catch (...) { printf("not reached\n"); }
}
#endif
