/* The most profitable product mix under resource limits, by the tableau simplex method. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_ROWS 64
#define MAX_COLS 192
#define EPS 1e-9

static double tableau[MAX_ROWS][MAX_COLS], problem[MAX_ROWS][MAX_COLS];
static int basis[MAX_ROWS];
static int rows, cols;

static volatile int resource_count = 56, product_count = 110;
static unsigned seed = 9043;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static unsigned long long fold(unsigned long long sum, float x) {
    unsigned bits;
    memcpy(&bits, &x, sizeof bits);
    return (sum ^ (sum >> 29)) * 1000003 + bits;
}

static int entering_column(void) {
    int best = -1;
    double lowest = -EPS;
    for (int j = 0; j < cols; j++) {
        if (tableau[rows][j] < lowest) {
            lowest = tableau[rows][j];
            best = j;
        }
    }
    return best;
}

static int leaving_row(int col) {
    int best = -1;
    double tightest = 0;
    for (int i = 0; i < rows; i++) {
        if (tableau[i][col] <= EPS)
            continue;
        double ratio = tableau[i][cols] / tableau[i][col];
        if (best < 0 || ratio < tightest) {
            tightest = ratio;
            best = i;
        }
    }
    return best;
}

static void pivot(int row, int col) {
    double scale = 1.0 / tableau[row][col];
    for (int j = 0; j <= cols; j++)
        tableau[row][j] *= scale;
    for (int i = 0; i <= rows; i++) {
        double factor = tableau[i][col];
        if (i == row || factor == 0)
            continue;
        for (int j = 0; j <= cols; j++)
            tableau[i][j] -= factor * tableau[row][j];
    }
    basis[row] = col;
}

__attribute__((noinline))
int maximise(int limit) {
    int steps;
    for (steps = 0; steps < limit; steps++) {
        int col = entering_column();
        if (col < 0)
            break;
        int row = leaving_row(col);
        if (row < 0)
            return -1;
        pivot(row, col);
    }
    return steps;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int products = product_count;
    rows = resource_count;
    cols = products + rows;
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < products; j++)
            if (next_random() % 3 == 0)
                problem[i][j] = 0.5 + next_random() / 8000.0;
        problem[i][products + i] = 1;
        problem[i][cols] = 800 + next_random() % 400;
    }
    for (int j = 0; j < products; j++)
        problem[rows][j] = -(10 + next_random() / 9000.0);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        memcpy(tableau, problem, sizeof tableau);
        for (int i = 0; i < rows; i++)
            basis[i] = products + i;
        sum = sum * 1000003 + maximise(300);
        for (int i = 0; i < rows; i++)
            sum = fold(sum + basis[i], (float)tableau[i][cols]);
        sum = fold(sum, (float)tableau[rows][cols]);
    }
    printf("%llu\n", sum);
    return 0;
}
