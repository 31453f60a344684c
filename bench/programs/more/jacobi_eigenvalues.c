/* Eigenvalues and eigenvectors of a symmetric matrix by cyclic Jacobi rotations. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile int matrix_order = 22, sweep_limit = 20;
static unsigned seed = 2239;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
int diagonalise(int n, double a[n][n], double v[n][n], int max_sweeps) {
    int sweep, p, q, k;
    for (p = 0; p < n; p++)
        for (q = 0; q < n; q++)
            v[p][q] = p == q ? 1.0 : 0.0;
    for (sweep = 0; sweep < max_sweeps; sweep++) {
        double off = 0.0;
        for (p = 0; p < n - 1; p++)
            for (q = p + 1; q < n; q++)
                off += fabs(a[p][q]);
        if (off < 1e-9)
            break;
        for (p = 0; p < n - 1; p++) {
            for (q = p + 1; q < n; q++) {
                if (fabs(a[p][q]) < 1e-13)
                    continue;
                double theta = (a[q][q] - a[p][p]) / (2.0 * a[p][q]);
                double t = (theta < 0.0 ? -1.0 : 1.0) / (fabs(theta) + sqrt(theta * theta + 1.0));
                double c = 1.0 / sqrt(t * t + 1.0), s = t * c;
                a[p][p] -= t * a[p][q];
                a[q][q] += t * a[p][q];
                a[p][q] = a[q][p] = 0.0;
                for (k = 0; k < n; k++) {
                    if (k == p || k == q)
                        continue;
                    double x = a[k][p], y = a[k][q];
                    a[k][p] = a[p][k] = c * x - s * y;
                    a[k][q] = a[q][k] = s * x + c * y;
                }
                for (k = 0; k < n; k++) {
                    double x = v[k][p], y = v[k][q];
                    v[k][p] = c * x - s * y;
                    v[k][q] = s * x + c * y;
                }
            }
        }
    }
    return sweep;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = matrix_order, limit = sweep_limit;
    double matrix[n][n], work[n][n], vectors[n][n];
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++)
            matrix[i][j] = matrix[j][i] = (next_random() - 32768) / 8192.0;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        memcpy(work, matrix, sizeof work);
        sum += diagonalise(n, work, vectors, limit);
        for (int i = 0; i < n; i++) {
            sum = sum * 1000003 + (long long)(work[i][i] * 1e9);
            for (int j = 0; j < n; j++)
                sum = sum * 1000003 + (long long)(vectors[i][j] * 1e9);
        }
    }
    printf("%llu\n", sum);
    return 0;
}
