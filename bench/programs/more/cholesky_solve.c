/* Cholesky factorisation of a symmetric positive definite matrix, then solutions for several right-hand sides. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX 80

static double a[MAX][MAX], l[MAX][MAX], rhs[8][MAX];
static volatile int order = 72, rhs_count = 6;
static unsigned seed = 1084;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
int factorise(int n) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j <= i; j++) {
            double s = a[i][j];
            for (int k = 0; k < j; k++)
                s -= l[i][k] * l[j][k];
            if (i == j) {
                if (s <= 0.0)
                    return -1;
                l[i][i] = sqrt(s);
            } else {
                l[i][j] = s / l[j][j];
            }
        }
    }
    return 0;
}

__attribute__((noinline))
void solve(int n, const double *b, double *x) {
    for (int i = 0; i < n; i++) {
        x[i] = b[i];
        for (int k = 0; k < i; k++)
            x[i] -= l[i][k] * x[k];
        x[i] /= l[i][i];
    }
    for (int i = n - 1; i >= 0; i--) {
        for (int k = i + 1; k < n; k++)
            x[i] -= l[k][i] * x[k];
        x[i] /= l[i][i];
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = order, count = rhs_count;
    double x[MAX];
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < i; j++)
            a[i][j] = a[j][i] = next_random() / 32768.0 - 1.0;
        a[i][i] = n + next_random() % 10;
        for (int k = 0; k < count; k++)
            rhs[k][i] = next_random() % 200 - 100;
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        if (factorise(n) != 0)
            return 1;
        for (int k = 0; k < count; k++) {
            solve(n, rhs[k], x);
            for (int i = 0; i < n; i++)
                sum = sum * 1000003 + (long long)(x[i] * 1e9);
        }
    }
    printf("%llu\n", sum);
    return 0;
}
