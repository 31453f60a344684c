/* Computed tomography: projects an image at many angles, sharpens the projections and smears them back. */
#include <stdio.h>
#include <stdlib.h>

struct scanner {
    int size, angles, detectors;
    float *cosine, *sine;
};

static volatile int image_size = 36, angle_count = 20;
static unsigned seed = 2357;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void project(const struct scanner *s, const float *image, float *sinogram) {
    float centre = 0.5f * (s->size - 1);
    for (int a = 0; a < s->angles; a++) {
        float *view = sinogram + a * s->detectors;
        for (int d = 0; d < s->detectors; d++)
            view[d] = 0;
        for (int y = 0; y < s->size; y++) {
            for (int x = 0; x < s->size; x++) {
                float at = (x - centre) * s->cosine[a] + (y - centre) * s->sine[a] + 0.5f * s->detectors;
                int d = (int)at;
                view[d] += (1 - (at - d)) * image[y * s->size + x];
                view[d + 1] += (at - d) * image[y * s->size + x];
            }
        }
        float previous = 0;
        for (int d = 0; d + 1 < s->detectors; d++) {
            float here = view[d];
            view[d] = here - 0.45f * (previous + view[d + 1]);
            previous = here;
        }
    }
}

__attribute__((noinline))
void back_project(const struct scanner *s, const float *sinogram, float *image) {
    float centre = 0.5f * (s->size - 1);
    for (int y = 0; y < s->size; y++) {
        for (int x = 0; x < s->size; x++) {
            float total = 0;
            for (int a = 0; a < s->angles; a++) {
                float at = (x - centre) * s->cosine[a] + (y - centre) * s->sine[a] + 0.5f * s->detectors;
                int d = (int)at;
                const float *pair = sinogram + a * s->detectors + d;
                total += pair[0] + (at - d) * (pair[1] - pair[0]);
            }
            image[y * s->size + x] = total > 0 ? total / s->angles : 0;
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = image_size, angles = angle_count;
    struct scanner s = {n, angles, n * 3 / 2 + 4, malloc(sizeof(float) * angles), malloc(sizeof(float) * angles)};
    float *image = malloc(sizeof(float) * n * n), *sinogram = malloc(sizeof(float) * angles * s.detectors);
    for (int a = 0; a < angles; a++) {
        float tangent = 2.0f * a / angles - 1; /* of half the angle */
        s.cosine[a] = (1 - tangent * tangent) / (1 + tangent * tangent);
        s.sine[a] = 2 * tangent / (1 + tangent * tangent);
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int i = 0; i < n * n; i++)
            image[i] = next_random() / 65536.0f;
        project(&s, image, sinogram);
        back_project(&s, sinogram, image);
        for (int i = 0; i < n * n; i++)
            sum = sum * 1000003 + (int)(image[i] * 256);
    }
    printf("%llu\n", sum);
    free(s.cosine);
    free(s.sine);
    free(image);
    free(sinogram);
    return 0;
}
