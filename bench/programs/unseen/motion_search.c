/* Block motion estimation between two video frames by sums of absolute differences, with early rejection. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCK = 8 };

struct motion {
    short dx, dy;
    int cost;
};

static volatile int frame_width = 72, frame_height = 48, search_range = 3;
static unsigned seed = 8819;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int block_difference(const unsigned char *a, const unsigned char *b, int stride, int limit) {
    int total = 0;
    for (int y = 0; y < BLOCK && total < limit; y++, a += stride, b += stride)
        for (int x = 0; x < BLOCK; x++)
            total += abs(a[x] - b[x]);
    return total;
}

__attribute__((noinline))
int estimate(const unsigned char *now, const unsigned char *past, int width, int height, int range,
             struct motion *out) {
    int count = 0;
    for (int y = 0; y + BLOCK <= height; y += BLOCK) {
        for (int x = 0; x + BLOCK <= width; x += BLOCK) {
            struct motion best = {0, 0, INT_MAX};
            for (int dy = -range; dy <= range; dy++) {
                for (int dx = -range; dx <= range; dx++) {
                    if (x + dx < 0 || y + dy < 0 || x + dx + BLOCK > width || y + dy + BLOCK > height)
                        continue;
                    int cost = 4 * (abs(dx) + abs(dy));
                    cost += block_difference(now + y * width + x, past + (y + dy) * width + x + dx, width,
                                             best.cost - cost);
                    if (cost < best.cost)
                        best = (struct motion){(short)dx, (short)dy, cost};
                }
            }
            out[count++] = best;
        }
    }
    return count;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int width = frame_width, height = frame_height, range = search_range, pixels = width * height;
    unsigned char *past = calloc(pixels + width, 1), *now = calloc(pixels + width, 1);
    struct motion *field = malloc(sizeof *field * (pixels / (BLOCK * BLOCK)));

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int i = 0, shade = 128; i < pixels; i++) {
            shade = (3 * shade + (next_random() >> 8)) / 4;
            past[i] = (unsigned char)shade;
        }
        for (int i = 0; i < pixels; i++) {
            int from = i < pixels / 2 ? i + width + 2 : i - 2 * width - 1;
            now[i] = (unsigned char)(past[from] + (next_random() >> 13));
        }
        int count = estimate(now, past, width, height, range, field);
        for (int k = 0; k < count; k++)
            sum = sum * 1000003 + field[k].cost * 256 + field[k].dy * 16 + field[k].dx;
    }
    printf("%llu\n", sum);
    free(past);
    free(now);
    free(field);
    return 0;
}
