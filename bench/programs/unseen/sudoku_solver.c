/* Solves Sudoku puzzles by backtracking, always filling the cell that has the fewest candidates. */
#include <stdio.h>
#include <stdlib.h>

struct board {
    unsigned char cell[81];
    unsigned short row[9], column[9], box[9];
    int guesses;
};

static volatile int puzzle_count = 12, blank_percent = 58;
static unsigned seed = 3907;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static void toggle(struct board *b, int y, int x, int digit) {
    b->cell[y * 9 + x] ^= digit;
    b->row[y] ^= 1 << digit;
    b->column[x] ^= 1 << digit;
    b->box[y / 3 * 3 + x / 3] ^= 1 << digit;
}

__attribute__((noinline))
int solve(struct board *b) {
    int fewest = 10, best_y = 0, best_x = 0;
    unsigned choices = 0;
    for (int y = 0; y < 9 && fewest > 1; y++) {
        for (int x = 0; x < 9; x++) {
            if (b->cell[y * 9 + x])
                continue;
            unsigned open = 0x3feu & ~(unsigned)(b->row[y] | b->column[x] | b->box[y / 3 * 3 + x / 3]);
            int count = 0;
            for (unsigned rest = open; rest; rest &= rest - 1)
                count++;
            if (count == 0)
                return 0;
            if (count < fewest) {
                fewest = count;
                best_y = y;
                best_x = x;
                choices = open;
            }
        }
    }
    if (fewest == 10)
        return 1;
    for (int digit = 1; digit <= 9; digit++) {
        if (!(choices >> digit & 1))
            continue;
        b->guesses++;
        toggle(b, best_y, best_x, digit);
        if (solve(b))
            return 1;
        toggle(b, best_y, best_x, digit);
    }
    return 0;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int puzzles = puzzle_count, blanks = blank_percent;
    int digits[9] = {1, 2, 3, 4, 5, 6, 7, 8, 9};

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int p = 0; p < puzzles; p++) {
            struct board b = {{0}, {0}, {0}, {0}, 0};
            for (int i = 8; i > 0; i--) {
                int j = next_random() % (i + 1), held = digits[i];
                digits[i] = digits[j];
                digits[j] = held;
            }
            for (int y = 0; y < 9; y++)
                for (int x = 0; x < 9; x++)
                    if (next_random() % 100 >= blanks)
                        toggle(&b, y, x, digits[(y * 3 + y / 3 + x) % 9]);
            sum = sum * 1000003 + solve(&b);
            for (int i = 0; i < 81; i++)
                sum = sum * 31 + b.cell[i];
            sum += b.guesses;
        }
    }
    printf("%llu\n", sum);
    return 0;
}
