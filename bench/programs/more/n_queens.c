/* Counts and scores the placements of n queens on a board of weighted squares, backtracking without recursion. */
#include <stdio.h>
#include <stdlib.h>

#define MAX 16

struct tally {
    unsigned solutions, placements;
    int best_score;
    long long total_score;
};

static int square_value[MAX][MAX];
static volatile int board_size = 8;
static unsigned seed = 7092;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int is_safe(const int *queen, int row, int column) {
    for (int i = 0; i < row; i++)
        if (queen[i] == column || abs(queen[i] - column) == row - i)
            return 0;
    return 1;
}

__attribute__((noinline))
void place_queens(int n, struct tally *t) {
    int queen[MAX], row = 0;
    queen[0] = -1;
    while (row >= 0) {
        do
            queen[row]++;
        while (queen[row] < n && !is_safe(queen, row, queen[row]));
        if (queen[row] == n) {
            row--;
            continue;
        }
        t->placements++;
        if (row < n - 1) {
            queen[++row] = -1;
            continue;
        }
        int score = 0;
        for (int i = 0; i < n; i++)
            score += square_value[i][queen[i]];
        if (score > t->best_score)
            t->best_score = score;
        t->total_score += score;
        t->solutions++;
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = board_size;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            square_value[i][j] = next_random() % 1000;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct tally t = {0, 0, 0, 0};
        place_queens(n, &t);
        sum = (sum * 1000003 + t.solutions) * 1000003 + t.placements;
        sum = (sum * 1000003 + t.best_score) * 1000003 + t.total_score;
    }
    printf("%llu\n", sum);
    return 0;
}
