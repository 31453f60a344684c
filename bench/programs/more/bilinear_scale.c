/* Bilinear resizing of an interleaved colour image, first larger and then smaller. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    unsigned width, height, channels;
    size_t stride;
    uint8_t *data;
} bitmap;

static volatile unsigned source_width = 60, source_height = 44, channel_count = 3;
static unsigned seed = 1211;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static bitmap new_bitmap(unsigned width, unsigned height, unsigned channels) {
    size_t stride = (width * channels + 3) / 4 * 4;
    return (bitmap){width, height, channels, stride, calloc(height, stride)};
}

__attribute__((noinline))
void resize(const bitmap *src, bitmap *dst) {
    float x_ratio = (float)(src->width - 1) / (dst->width - 1), y_ratio = (float)(src->height - 1) / (dst->height - 1);
    for (unsigned y = 0; y < dst->height; y++) {
        uint8_t *out = dst->data + y * dst->stride;
        for (unsigned x = 0; x < dst->width; x++) {
            float sx = x * x_ratio, sy = y * y_ratio;
            unsigned x0 = (unsigned)sx, x1 = x0 + 1 < src->width ? x0 + 1 : x0;
            unsigned y0 = (unsigned)sy, y1 = y0 + 1 < src->height ? y0 + 1 : y0;
            float fx = sx - x0, fy = sy - y0;
            const uint8_t *above = src->data + y0 * src->stride, *below = src->data + y1 * src->stride;
            for (unsigned c = 0; c < src->channels; c++) {
                float top = above[x0 * src->channels + c] * (1 - fx) + above[x1 * src->channels + c] * fx;
                float bottom = below[x0 * src->channels + c] * (1 - fx) + below[x1 * src->channels + c] * fx;
                *out++ = (uint8_t)(top * (1 - fy) + bottom * fy + 0.5f);
            }
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    unsigned w = source_width, h = source_height, channels = channel_count;
    bitmap source = new_bitmap(w, h, channels);
    bitmap large = new_bitmap(w * 8 / 5, h * 8 / 5, channels), small = new_bitmap(w * 5 / 6, h * 5 / 6, channels);
    for (size_t i = 0; i < h * source.stride; i++)
        source.data[i] = (uint8_t)next_random();

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        resize(&source, &large);
        resize(&large, &small);
        for (size_t i = 0; i < large.height * large.stride; i++)
            sum = sum * 1000003 + large.data[i];
        for (size_t i = 0; i < small.height * small.stride; i++)
            sum = sum * 1000003 + small.data[i];
    }
    printf("%llu\n", sum);
    free(source.data);
    free(large.data);
    free(small.data);
    return 0;
}
