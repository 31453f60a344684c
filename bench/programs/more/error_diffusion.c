/* Histogram equalisation of a grey image, then Floyd-Steinberg dithering to a few levels. */
#include <stdio.h>
#include <stdlib.h>

#define MAX_W 192
#define MAX_H 128

unsigned char picture[MAX_H][MAX_W], dithered[MAX_H][MAX_W];
short work[MAX_H][MAX_W];

static volatile int image_width = 168, image_height = 112, level_count = 4;
static unsigned seed = 7012;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void equalise(int width, int height) {
    unsigned histogram[256] = {0};
    int x, y, i;
    for (y = 0; y < height; y++)
        for (x = 0; x < width; x++)
            histogram[picture[y][x]]++;
    for (i = 1; i < 256; i++)
        histogram[i] += histogram[i - 1];
    for (y = 0; y < height; y++)
        for (x = 0; x < width; x++)
            work[y][x] = (short)(histogram[picture[y][x]] * 255 / histogram[255]);
}

__attribute__((noinline))
void dither(int width, int height, int levels) {
    int x, y;
    for (y = 0; y < height; y++) {
        for (x = 0; x < width; x++) {
            int level = (work[y][x] * (levels - 1) + 127) / 255;
            if (level < 0)
                level = 0;
            else if (level >= levels)
                level = levels - 1;
            int error = work[y][x] - level * 255 / (levels - 1);
            dithered[y][x] = (unsigned char)level;
            if (x + 1 < width)
                work[y][x + 1] += error * 7 / 16;
            if (y + 1 < height) {
                if (x > 0)
                    work[y + 1][x - 1] += error * 3 / 16;
                work[y + 1][x] += error * 5 / 16;
                if (x + 1 < width)
                    work[y + 1][x + 1] += error / 16;
            }
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int w = image_width, h = image_height;
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++)
            picture[y][x] = (unsigned char)(60 + x / 3 + y / 4 + next_random() % 24);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        equalise(w, h);
        dither(w, h, level_count);
        for (int y = 0; y < h; y++)
            for (int x = 0; x < w; x++)
                sum = sum * 1000003 + dithered[y][x];
    }
    printf("%llu\n", sum);
    return 0;
}
