/* Three passes of a separable box blur over a grey image, by running sums with clamped edges. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct image {
    int width, height;
    unsigned char *pixels;
};

static volatile int image_width = 120, image_height = 90, blur_radius = 3;
static unsigned seed = 1966;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int clamp(int v, int low, int high) {
    return v < low ? low : v > high ? high : v;
}

__attribute__((noinline))
void blur_rows(const struct image *src, struct image *dst, int radius) {
    for (int y = 0; y < src->height; y++) {
        const unsigned char *row = src->pixels + y * src->width;
        int total = 0;
        for (int x = -radius; x <= radius; x++)
            total += row[clamp(x, 0, src->width - 1)];
        for (int x = 0; x < src->width; x++) {
            dst->pixels[y * dst->width + x] = (unsigned char)((total + radius) / (2 * radius + 1));
            total += row[clamp(x + radius + 1, 0, src->width - 1)] - row[clamp(x - radius, 0, src->width - 1)];
        }
    }
}

__attribute__((noinline))
void blur_columns(const struct image *src, struct image *dst, int radius) {
    int w = src->width, h = src->height, window = 2 * radius + 1;
    for (int x = 0; x < w; x++) {
        int total = 0;
        for (int y = -radius; y <= radius; y++)
            total += src->pixels[clamp(y, 0, h - 1) * w + x];
        for (int y = 0; y < h; y++) {
            dst->pixels[y * w + x] = (unsigned char)((total + radius) / window);
            total += src->pixels[clamp(y + radius + 1, 0, h - 1) * w + x];
            total -= src->pixels[clamp(y - radius, 0, h - 1) * w + x];
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int w = image_width, h = image_height, radius = blur_radius;
    unsigned char *original = malloc(w * h);
    struct image a = {w, h, malloc(w * h)}, b = {w, h, malloc(w * h)};
    for (int i = 0; i < w * h; i++)
        original[i] = (unsigned char)((i % w / 20 + i / w / 15) % 2 * 150 + next_random() % 100);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        memcpy(a.pixels, original, w * h);
        for (int pass = 0; pass < 3; pass++) {
            blur_rows(&a, &b, radius);
            blur_columns(&b, &a, radius);
        }
        for (int i = 0; i < w * h; i++)
            sum = sum * 1000003 + a.pixels[i];
    }
    printf("%llu\n", sum);
    free(original);
    free(a.pixels);
    free(b.pixels);
    return 0;
}
