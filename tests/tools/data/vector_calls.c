/* Compiled twice: with CALLEE for the functions, and without for a main that calls them. */
#include <stdarg.h>
#include <stdio.h>

#define VECTOR(name, element, count) typedef element name __attribute__((ext_vector_type(count)));
VECTOR(u8x4, unsigned char, 4)
VECTOR(u8x8, unsigned char, 8)
VECTOR(f32x2, float, 2)
VECTOR(f32x3, float, 3)
VECTOR(i16x8, short, 8)
VECTOR(f64x2, double, 2)
VECTOR(i32x8, int, 8)
VECTOR(f32x16, float, 16)
VECTOR(i64x16, long, 16)

typedef struct { float x, y; } point;
typedef struct { float x, y, z; } triple;
typedef struct { f64x2 low, high; } pair;
typedef struct { u8x8 bytes; int count; } mixed;

/* Eleven arguments are more than any machine has registers for. */
#define MANY(T) T many_##T(T a, double d, T b, T c, T e, T f, T g, T h, int n, T i, T j, T k)
#define VARIADIC(T) T variadic_##T(T first, int count, ...)
#define EACH(X) X(u8x4) X(u8x8) X(f32x2) X(f32x3) X(i16x8) X(f64x2) X(i32x8) X(f32x16) X(i64x16)

#ifdef CALLEE
#define DEFINE(T) \
    MANY(T) { return n > d ? a + b - c + e - f + g - h + i * j - k : a; } \
    VARIADIC(T) { \
        va_list list; \
        va_start(list, count); \
        while (count--) first = first + first + va_arg(list, T) * (char)va_arg(list, double); \
        va_end(list); \
        return first; \
    }
EACH(DEFINE)

point nearer(point a, point b) { return a.x * a.x + a.y * a.y < b.x * b.x + b.y * b.y ? a : (point){-b.y, b.x}; }
triple scaled(triple t, point by) { return (triple){t.x * by.x, t.y * by.y, t.z + 1}; }
pair swapped(pair a, pair b, pair c, f64x2 d, pair e, f64x2 f) { return (pair){a.high + b.low + d * f, c.low - e.high}; }
mixed counted(mixed m) { return (mixed){m.bytes + m.bytes, m.count + m.bytes[3]}; }
#else
#define DECLARE(T) MANY(T); VARIADIC(T);
EACH(DECLARE)
point nearer(point, point);
triple scaled(triple, point);
pair swapped(pair, pair, pair, f64x2, pair, f64x2);
mixed counted(mixed);

#define LANES(v) (int)__builtin_vectorelements(v)
#define SHOW(v) do { for (int i = 0; i < LANES(v); i++) printf("%g ", (double)(v)[i]); puts(""); } while (0)
#define CALL(T) { \
        T v[10]; \
        for (int n = 0; n < 10; n++) \
            for (int i = 0; i < LANES(T); i++) v[n][i] = (n * 7 + i * i + seed) % 23; \
        T sum = many_##T(v[0], 0.5, v[1], v[2], v[3], v[4], v[5], v[6], seed, v[7], v[8], v[9]); \
        T rest = variadic_##T(v[0], 6, v[1], 1.0, v[2], 2.0, v[3], 3.0, v[4], 4.0, v[5], 5.0, sum, 1.0); \
        SHOW(sum); \
        SHOW(rest); \
    }

int main(int seed, char **words) {
    EACH(CALL)
    point p = nearer((point){3, 4}, (point){seed, -2});
    triple t = scaled((triple){1.5, 2.5, 3.5}, p);
    printf("%g %g %g %g %g\n", p.x, p.y, t.x, t.y, t.z);
    pair a = {{1, 2}, {3, 4}}, b = {{5, 6}, {7, seed}};
    pair c = swapped(a, b, a, b.high, b, a.high);
    SHOW(c.low);
    SHOW(c.high);
    mixed m = counted((mixed){{1, 2, 3, 4, 5, 6, 7, 200}, seed});
    SHOW(m.bytes);
    printf("%d\n", m.count);
}
#endif
