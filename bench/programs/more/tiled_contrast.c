/* Contrast-limited histogram equalisation of a grey image, blending between neighbouring tiles. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define TILES 4
#define LEVELS 256

static uint8_t curves[TILES][TILES][LEVELS];

static volatile int image_width = 256, image_height = 192, clip_factor = 3;
static unsigned seed = 6652;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int clamp(int v, int lo, int hi) {
    return v < lo ? lo : v > hi ? hi : v;
}

__attribute__((noinline))
void tile_curve(const uint8_t *src, int stride, int w, int h, int limit, uint8_t *curve) {
    int hist[LEVELS] = {0};
    for (int y = 0; y < h; y++, src += stride)
        for (int x = 0; x < w; x++)
            hist[src[x]]++;

    int excess = 0;
    for (int i = 0; i < LEVELS; i++) {
        if (hist[i] > limit) {
            excess += hist[i] - limit;
            hist[i] = limit;
        }
    }
    int total = 0;
    for (int i = 0; i < LEVELS; i++) {
        total += hist[i] + excess / LEVELS + (i < excess % LEVELS);
        curve[i] = (uint8_t)(total * (LEVELS - 1) / (w * h));
    }
}

__attribute__((noinline))
void apply_curves(const uint8_t *src, uint8_t *dst, int w, int h) {
    float per_x = (float)TILES / w, per_y = (float)TILES / h;
    for (int y = 0; y < h; y++) {
        float fy = y * per_y + 0.5f;
        int ty = (int)fy;
        int top = clamp(ty - 1, 0, TILES - 1), bottom = clamp(ty, 0, TILES - 1);
        fy -= ty;
        for (int x = 0; x < w; x++) {
            float fx = x * per_x + 0.5f;
            int tx = (int)fx;
            int left = clamp(tx - 1, 0, TILES - 1), right = clamp(tx, 0, TILES - 1);
            fx -= tx;
            int v = src[y * w + x];
            float upper = curves[top][left][v] * (1 - fx) + curves[top][right][v] * fx;
            float lower = curves[bottom][left][v] * (1 - fx) + curves[bottom][right][v] * fx;
            dst[y * w + x] = (uint8_t)(upper * (1 - fy) + lower * fy + 0.5f);
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int w = image_width, h = image_height;
    int tw = w / TILES, th = h / TILES, limit = clip_factor * tw * th / LEVELS;
    uint8_t *in = malloc(w * h), *out = malloc(w * h);
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++)
            in[y * w + x] = clamp(20 + x / 3 + y / 4 + (x / 24 + y / 20) % 2 * 25 + next_random() % 20, 0, 255);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int j = 0; j < TILES; j++)
            for (int i = 0; i < TILES; i++)
                tile_curve(in + j * th * w + i * tw, w, tw, th, limit, curves[j][i]);
        apply_curves(in, out, w, h);
        for (int i = 0; i < w * h; i++)
            sum = sum * 1000003 + out[i];
    }
    printf("%llu\n", sum);
    free(in);
    free(out);
    return 0;
}
