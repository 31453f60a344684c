// A box blur and a contrast stretch over a small image, written the obvious way.
#include <stdio.h>

enum { WIDTH = 96, HEIGHT = 64 };

struct image {
    int width, height;
    float *pixels;
};

// The fields of both images, the row offsets and the weight are all the same on every trip.
void blur(const struct image *in, struct image *out, int radius) {
    for (int y = radius; y < in->height - radius; y++)
        for (int x = radius; x < in->width - radius; x++) {
            float sum = 0;
            for (int dy = -radius; dy <= radius; dy++)
                for (int dx = -radius; dx <= radius; dx++)
                    sum += in->pixels[(y + dy) * in->width + x + dx];
            out->pixels[y * out->width + x] = sum * (1.0f / ((2 * radius + 1) * (2 * radius + 1)));
        }
}

void stretch(struct image *image, float low, float high) {
    for (int i = 0; i < image->width * image->height; i++)
        image->pixels[i] = (image->pixels[i] - low) * (255 / (high - low));
}

static float source[WIDTH * HEIGHT], result[WIDTH * HEIGHT];

int main(int argc, char **argv) {
    struct image in = {WIDTH, HEIGHT, source}, out = {WIDTH, HEIGHT, result};
    for (int i = 0; i < WIDTH * HEIGHT; i++)
        source[i] = (i * 37 ^ i >> 3) & 255;
    blur(&in, &out, argc + 2);
    stretch(&out, 32, 224);
    double total = 0;
    for (int i = 0; i < WIDTH * HEIGHT; i++)
        total += result[i];
    printf("mean brightness %.3f\n", total / (WIDTH * HEIGHT));
    return 0;
}
