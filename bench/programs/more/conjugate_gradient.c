/* Conjugate gradient iterations on a sparse symmetric positive definite system stored by rows. */
#include <stdio.h>
#include <stdlib.h>

struct sparse { int n, *row_start, *column; double *value; };

static volatile int unknown_count = 600, iteration_limit = 22;
static unsigned seed = 7267;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static double dot(const double *a, const double *b, int n) {
    double s = 0.0;
    for (int i = 0; i < n; i++)
        s += a[i] * b[i];
    return s;
}

__attribute__((noinline))
void multiply(const struct sparse *m, const double *x, double *y) {
    for (int i = 0; i < m->n; i++) {
        y[i] = 0.0;
        for (int k = m->row_start[i]; k < m->row_start[i + 1]; k++)
            y[i] += m->value[k] * x[m->column[k]];
    }
}

__attribute__((noinline))
int solve(const struct sparse *m, const double *b, double *x, double *work, int limit) {
    int n = m->n, step;
    double *r = work, *p = work + n, *q = work + 2 * n;
    for (int i = 0; i < n; i++)
        x[i] = 0.0, p[i] = r[i] = b[i];
    double rho = dot(r, r, n);
    for (step = 0; step < limit && rho > 1e-18; step++) {
        multiply(m, p, q);
        double alpha = rho / dot(p, q, n), old = rho;
        for (int i = 0; i < n; i++) {
            x[i] += alpha * p[i];
            r[i] -= alpha * q[i];
        }
        rho = dot(r, r, n);
        for (int i = 0; i < n; i++)
            p[i] = r[i] + rho / old * p[i];
    }
    return step;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    static const int offsets[7] = {-90, -13, -1, 0, 1, 13, 90};
    int n = unknown_count, used = 0, row_start[n + 1], column[7 * n];
    double value[7 * n], b[n], x[n], work[3 * n];
    struct sparse m = {n, row_start, column, value};
    row_start[0] = 0;
    for (int i = 0; i < n; i++) {
        for (int k = 0; k < 7; k++) {
            int j = i + offsets[k];
            if (j >= 0 && j < n && (i == j || (i + j) % 5 != 0)) {
                column[used] = j;
                value[used++] = i == j ? 6.0 + next_random() / 65536.0 : -1.0;
            }
        }
        row_start[i + 1] = used;
        b[i] = next_random() % 100 - 50;
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        sum += solve(&m, b, x, work, iteration_limit);
        for (int i = 0; i < n; i++)
            sum = sum * 1000003 + (long long)(x[i] * 1e9);
    }
    printf("%llu\n", sum);
    return 0;
}
