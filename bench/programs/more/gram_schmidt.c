/* QR factorisation of a tall matrix by the modified Gram-Schmidt process. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t rows, cols;
    double *data;
} matrix;

#define AT(m, i, j) ((m)->data[(i) * (m)->cols + (j)])

static volatile size_t row_count = 90, column_count = 40;
static unsigned seed = 5066;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
size_t orthonormalise(matrix *q, matrix *r) {
    for (size_t k = 0; k < q->cols; k++) {
        double norm = 0.0;
        for (size_t i = 0; i < q->rows; i++)
            norm += AT(q, i, k) * AT(q, i, k);
        if (norm < 1e-20)
            return k;
        AT(r, k, k) = sqrt(norm);
        for (size_t i = 0; i < q->rows; i++)
            AT(q, i, k) /= AT(r, k, k);
        for (size_t j = k + 1; j < q->cols; j++) {
            double dot = 0.0;
            for (size_t i = 0; i < q->rows; i++)
                dot += AT(q, i, k) * AT(q, i, j);
            AT(r, k, j) = dot;
            for (size_t i = 0; i < q->rows; i++)
                AT(q, i, j) -= dot * AT(q, i, k);
        }
    }
    return q->cols;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t m = row_count, n = column_count;
    double *input = malloc(m * n * sizeof(double));
    matrix q = {m, n, malloc(m * n * sizeof(double))};
    matrix upper = {n, n, calloc(n * n, sizeof(double))};
    for (size_t i = 0; i < m * n; i++)
        input[i] = next_random() / 4096.0 - 8.0;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        memcpy(q.data, input, m * n * sizeof(double));
        sum += orthonormalise(&q, &upper);
        for (size_t i = 0; i < m * n; i++)
            sum = sum * 1000003 + (long long)(q.data[i] * 1e9);
        for (size_t i = 0; i < n * n; i++)
            sum = sum * 1000003 + (long long)(upper.data[i] * 1e9);
    }
    printf("%llu\n", sum);
    free(input);
    free(q.data);
    free(upper.data);
    return 0;
}
