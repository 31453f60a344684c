/* Plays games of Reversi in which each side takes the move with the best flip count plus a bonus per square. */
#include <stdio.h>
#include <stdlib.h>

enum { EMPTY, BLACK, WHITE };

struct board {
    int size;
    char cell[10][10];
};

static const int step_row[8] = {-1, -1, -1, 0, 0, 1, 1, 1}, step_col[8] = {-1, 0, 1, -1, 1, -1, 0, 1};
static volatile int board_size = 8, game_count = 3;
static unsigned seed = 4673;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
int try_move(struct board *b, int row, int col, int player, int commit) {
    int flips = 0;
    for (int d = 0; d < 8; d++) {
        int run = 0, y = row + step_row[d], x = col + step_col[d];
        for (; y >= 0 && y < b->size && x >= 0 && x < b->size; y += step_row[d], x += step_col[d], run++) {
            if (b->cell[y][x] == EMPTY)
                break;
            if (b->cell[y][x] == player) {
                flips += run;
                for (int k = 0; commit && k <= run; k++)
                    b->cell[row + k * step_row[d]][col + k * step_col[d]] = (char)player;
                break;
            }
        }
    }
    return flips;
}

__attribute__((noinline))
unsigned long long play(struct board *b, const int *bonus) {
    unsigned long long record = 0;
    for (int player = BLACK, passes = 0; passes < 2; player = BLACK + WHITE - player) {
        int best = 0, square = 0;
        for (int row = 0; row < b->size; row++) {
            for (int col = 0; col < b->size; col++) {
                int flips = b->cell[row][col] == EMPTY ? try_move(b, row, col, player, 0) : 0;
                if (flips > 0 && flips + bonus[row * b->size + col] > best) {
                    square = row * b->size + col;
                    best = flips + bonus[square];
                }
            }
        }
        passes = best ? 0 : passes + 1;
        if (best)
            record = record * 1000003 + square * 64 + try_move(b, square / b->size, square % b->size, player, 1);
    }
    return record;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = board_size, games = game_count, half = n / 2;
    int bonus[games * n * n];
    for (int i = 0; i < games * n * n; i++)
        bonus[i] = next_random() % 6;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int g = 0; g < games; g++) {
            struct board b = {.size = n};
            b.cell[half - 1][half - 1] = b.cell[half][half] = WHITE;
            b.cell[half - 1][half] = b.cell[half][half - 1] = BLACK;
            sum = sum * 1000003 + play(&b, bonus + g * n * n);
        }
    }
    printf("%llu\n", sum);
    return 0;
}
