/* A cascade of second-order recursive filter sections over blocks of audio, with a gain and a peak meter. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct biquad {
    float b0, b1, b2, a1, a2;
    float z1, z2;
};

struct equaliser {
    unsigned sections;
    float gain, peak;
    struct biquad section[8];
};

static volatile unsigned block_count = 40, block_size = 256, section_count = 5;
static unsigned seed = 8911;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void process(struct equaliser *eq, const float *in, float *out, unsigned frames) {
    for (unsigned i = 0; i < frames; i++) {
        float x = in[i];
        for (unsigned s = 0; s < eq->sections; s++) {
            struct biquad *f = &eq->section[s];
            float y = f->b0 * x + f->z1;
            f->z1 = f->b1 * x - f->a1 * y + f->z2;
            f->z2 = f->b2 * x - f->a2 * y;
            x = y;
        }
        out[i] = x * eq->gain;
        if (fabs(out[i]) > eq->peak)
            eq->peak = (float)fabs(out[i]);
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    unsigned size = block_size, n = block_count * size;
    float *in = malloc(n * sizeof *in), *out = malloc(n * sizeof *out);
    struct equaliser initial = {.sections = section_count, .gain = 0.7f};
    for (unsigned s = 0; s < initial.sections; s++) {
        float cosine = 0.9f - 0.35f * s, zero = 0.7f + 0.05f * s, pole = 0.85f;
        initial.section[s] = (struct biquad){1, -2 * zero * cosine, zero * zero, -2 * pole * cosine, pole * pole, 0, 0};
    }
    for (unsigned i = 0; i < n; i++)
        in[i] = next_random() / 32768.0f - 1.0f;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct equaliser eq = initial;
        for (unsigned at = 0; at < n; at += size)
            process(&eq, in + at, out + at, size);
        for (unsigned i = 0; i < n; i++)
            sum = sum * 1000003 + (int)(out[i] * 65536.0f);
        sum += (int)(eq.peak * 65536.0f);
    }
    printf("%llu\n", sum);
    free(in);
    free(out);
    return 0;
}
