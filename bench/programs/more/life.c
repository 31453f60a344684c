/* Conway's game of life on a torus. */
#include <stdio.h>
#include <stdlib.h>

static volatile int board_width = 96, board_height = 64;

__attribute__((noinline))
int step(const unsigned char *now, unsigned char *next, int width, int height) {
    int alive = 0;
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++) {
            int around = 0;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++)
                    if (dx || dy)
                        around += now[(y + dy + height) % height * width + (x + dx + width) % width];
            next[y * width + x] = around == 3 || (around == 2 && now[y * width + x]);
            alive += next[y * width + x];
        }
    }
    return alive;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1, width = board_width, height = board_height;
    unsigned char *a = malloc(width * height), *b = malloc(width * height);
    unsigned seed = 271, sum = 0;
    for (int i = 0; i < width * height; i++)
        a[i] = (seed = seed * 1664525u + 1013904223u) >> 30 == 0;
    for (int r = 0; r < reps; r++) {
        sum = sum * 31 + step(a, b, width, height);
        sum = sum * 31 + step(b, a, width, height);
    }
    printf("%u\n", sum);
    return 0;
}
