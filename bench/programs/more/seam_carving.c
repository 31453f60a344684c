/* Narrows a grey image by repeatedly removing the vertical seam of least gradient energy. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct image {
    int width, height, stride;
    unsigned char *pixels;
};

static volatile int image_width = 72, image_height = 48, seam_count = 12;
static unsigned seed = 9311;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void accumulate_energy(const struct image *im, int *cost) {
    for (int y = 0; y < im->height; y++) {
        const unsigned char *row = im->pixels + y * im->stride;
        for (int x = 0; x < im->width; x++) {
            int energy = abs(row[x + 1 < im->width ? x + 1 : x] - row[x > 0 ? x - 1 : x]);
            if (y > 0) {
                const int *above = &cost[(y - 1) * im->stride + x];
                int best = above[0];
                if (x > 0 && above[-1] < best)
                    best = above[-1];
                if (x + 1 < im->width && above[1] < best)
                    best = above[1];
                energy += best + abs(row[x] - row[x - im->stride]);
            }
            cost[y * im->stride + x] = energy;
        }
    }
}

__attribute__((noinline))
void remove_seam(struct image *im, const int *cost) {
    int from = 0, to = im->width - 1;
    for (int y = im->height - 1; y >= 0; y--) {
        int seam = from;
        for (int x = from + 1; x <= to; x++)
            if (cost[y * im->stride + x] < cost[y * im->stride + seam])
                seam = x;
        for (int x = seam; x < im->width - 1; x++)
            im->pixels[y * im->stride + x] = im->pixels[y * im->stride + x + 1];
        from = seam > 0 ? seam - 1 : 0;
        to = seam < im->width - 1 ? seam + 1 : seam;
    }
    im->width--;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int width = image_width, height = image_height, seams = seam_count, size = width * height;
    unsigned char original[size], work[size];
    int cost[size];
    for (int i = 0; i < size; i++)
        original[i] = (unsigned char)(i % width / 9 * 25 + next_random() % 40);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct image im = {width, height, width, work};
        memcpy(work, original, size);
        for (int s = 0; s < seams; s++) {
            accumulate_energy(&im, cost);
            remove_seam(&im, cost);
        }
        for (int i = 0; i < size; i++)
            sum = sum * 1000003 + work[i] + cost[i];
    }
    printf("%llu\n", sum);
    return 0;
}
