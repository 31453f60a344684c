/* Nussinov folding of an RNA strand, with a traceback to dot-bracket notation. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BASES 200
#define MIN_LOOP 3

enum base { A, C, G, U };

static int score[MAX_BASES][MAX_BASES];
static unsigned char strand[MAX_BASES];
static char shape[MAX_BASES + 1];

static volatile int base_count = 150;
static unsigned seed = 3319;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int bond(int x, int y) {
    static const int strength[4][4] = {
        [A][U] = 2, [U][A] = 2, [C][G] = 3, [G][C] = 3, [G][U] = 1, [U][G] = 1,
    };
    return strength[x][y];
}

static int max(int a, int b) {
    return a > b ? a : b;
}

__attribute__((noinline))
int fill_scores(int n) {
    for (int span = MIN_LOOP + 1; span < n; span++) {
        for (int i = 0; i + span < n; i++) {
            int j = i + span;
            int best = score[i + 1][j - 1] + bond(strand[i], strand[j]);
            for (int k = i; k < j; k++)
                best = max(best, score[i][k] + score[k + 1][j]);
            score[i][j] = best;
        }
    }
    return score[0][n - 1];
}

static void trace(int i, int j) {
    if (j - i <= MIN_LOOP || score[i][j] == 0)
        return;
    int b = bond(strand[i], strand[j]);
    if (b && score[i][j] == score[i + 1][j - 1] + b) {
        shape[i] = '(';
        shape[j] = ')';
        trace(i + 1, j - 1);
        return;
    }
    for (int k = i; k < j; k++) {
        if (score[i][j] == score[i][k] + score[k + 1][j]) {
            trace(i, k);
            trace(k + 1, j);
            return;
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = base_count;
    for (int i = 0; i < n; i++)
        strand[i] = next_random() >> 14;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        sum = sum * 1000003 + fill_scores(n);
        memset(shape, '.', n);
        trace(0, n - 1);
        for (const char *p = shape; *p; p++)
            sum = sum * 1000003 + (unsigned char)*p;
    }
    printf("%llu\n", sum);
    return 0;
}
