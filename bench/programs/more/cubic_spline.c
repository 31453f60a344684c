/* Fits natural cubic splines through unevenly spaced points and resamples them on a regular grid. */
#include <stdio.h>
#include <stdlib.h>

struct spline {
    size_t knots;
    double *x, *y, *bend;
};

static volatile size_t knot_count = 600, curve_count = 8, sample_count = 2500;
static unsigned seed = 9871;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void fit(struct spline *s, double *upper) {
    s->bend[0] = s->bend[s->knots - 1] = upper[0] = 0.0;
    for (size_t i = 1; i + 1 < s->knots; i++) {
        double left = s->x[i] - s->x[i - 1], right = s->x[i + 1] - s->x[i];
        double turn = (s->y[i + 1] - s->y[i]) / right - (s->y[i] - s->y[i - 1]) / left;
        double pivot = 2.0 * (left + right) - left * upper[i - 1];
        upper[i] = right / pivot;
        s->bend[i] = (6.0 * turn - left * s->bend[i - 1]) / pivot;
    }
    for (size_t i = s->knots - 2; i > 0; i--)
        s->bend[i] -= upper[i] * s->bend[i + 1];
}

__attribute__((noinline))
void resample(const struct spline *s, double *out, size_t count) {
    size_t k = 0;
    for (size_t i = 0; i < count; i++) {
        double at = s->x[0] + (s->x[s->knots - 1] - s->x[0]) * i / (count - 1);
        while (k + 2 < s->knots && s->x[k + 1] < at)
            k++;
        double h = s->x[k + 1] - s->x[k], b = (at - s->x[k]) / h, a = 1.0 - b;
        out[i] = a * s->y[k] + b * s->y[k + 1] +
                 ((a * a * a - a) * s->bend[k] + (b * b * b - b) * s->bend[k + 1]) * h * h / 6.0;
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t n = knot_count, curves = curve_count, samples = sample_count;
    double x[n], bend[n], scratch[n];
    double *y = malloc(curves * n * sizeof *y), *out = malloc(samples * sizeof *out);
    for (size_t i = 0; i < n; i++)
        x[i] = (i > 0 ? x[i - 1] : 0.0) + 0.25 + next_random() / 32768.0;
    for (size_t i = 0; i < curves * n; i++)
        y[i] = next_random() / 4096.0 - 8.0;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (size_t c = 0; c < curves; c++) {
            struct spline s = {n, x, y + c * n, bend};
            fit(&s, scratch);
            resample(&s, out, samples);
            for (size_t i = 0; i < samples; i++)
                sum = sum * 1000003 + (long long)(out[i] * 1e9);
        }
    }
    printf("%llu\n", sum);
    free(y);
    free(out);
    return 0;
}
