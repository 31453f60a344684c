/* Median filter with a square window over a noisy grey image, repeating the pixels at the border. */
#include <stdio.h>
#include <stdlib.h>

#define MAX_SIDE 64

unsigned char noisy[MAX_SIDE][MAX_SIDE], clean[MAX_SIDE][MAX_SIDE];

static volatile int image_width = 36, image_height = 24, largest_radius = 2;
static unsigned seed = 4127;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int clamp(int v, int low, int high) {
    return v < low ? low : v > high ? high : v;
}

__attribute__((noinline))
int median_filter(int width, int height, int radius) {
    unsigned char window[49];
    int changed = 0;
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++) {
            int count = 0;
            for (int dy = -radius; dy <= radius; dy++) {
                for (int dx = -radius; dx <= radius; dx++) {
                    unsigned char v = noisy[clamp(y + dy, 0, height - 1)][clamp(x + dx, 0, width - 1)];
                    int k = count++;
                    for (; k > 0 && window[k - 1] > v; k--)
                        window[k] = window[k - 1];
                    window[k] = v;
                }
            }
            clean[y][x] = window[count / 2];
            if (clean[y][x] != noisy[y][x])
                changed++;
        }
    }
    return changed;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int width = image_width, height = image_height, largest = largest_radius;
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++) {
            int v = 3 * x + 4 * y + next_random() % 24;
            if (next_random() % 10 == 0)
                v = next_random() % 2 ? 255 : 0;
            noisy[y][x] = (unsigned char)v;
        }
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int radius = 1; radius <= largest; radius++) {
            sum += median_filter(width, height, radius);
            for (int y = 0; y < height; y++)
                for (int x = 0; x < width; x++)
                    sum = sum * 1000003 + clean[y][x];
        }
    }
    printf("%llu\n", sum);
    return 0;
}
