/* An adaptive LMS equaliser that recovers QPSK symbols sent through a channel with echoes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct iq {
    float re, im;
};

struct equaliser {
    size_t taps;
    float step;
    struct iq *weight;
};

static volatile int symbol_count = 4000, tap_count = 21;
static unsigned seed = 2281;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static unsigned long long fold(unsigned long long sum, float x) {
    unsigned bits;
    memcpy(&bits, &x, sizeof bits);
    return (sum ^ (sum >> 29)) * 1000003 + bits;
}

static struct iq times(struct iq a, struct iq b) {
    return (struct iq){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static struct iq plus(struct iq a, struct iq b) {
    return (struct iq){a.re + b.re, a.im + b.im};
}

static struct iq symbol(unsigned bits) {
    return (struct iq){bits & 1 ? -1.0f : 1.0f, bits & 2 ? -1.0f : 1.0f};
}

__attribute__((noinline))
float receive(struct equaliser *eq, const struct iq *in, size_t n,
              const unsigned char *training, size_t known, unsigned char *out) {
    float energy = 0;
    for (size_t t = eq->taps; t < n; t++) {
        struct iq y = {0, 0};
        for (size_t k = 0; k < eq->taps; k++)
            y = plus(y, times(eq->weight[k], in[t - k]));
        out[t] = (y.re < 0) | (y.im < 0) << 1;
        struct iq want = symbol(t < known ? training[t] : out[t]);
        struct iq err = {want.re - y.re, want.im - y.im};
        energy += err.re * err.re + err.im * err.im;
        for (size_t k = 0; k < eq->taps; k++) {
            eq->weight[k].re += eq->step * (err.re * in[t - k].re + err.im * in[t - k].im);
            eq->weight[k].im += eq->step * (err.im * in[t - k].re - err.re * in[t - k].im);
        }
    }
    return energy;
}

int main(int argc, char **argv) {
    static const struct iq channel[4] = {{0.9f, 0.2f}, {0.3f, -0.25f}, {-0.15f, 0.1f}, {0.05f, 0.08f}};
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t n = symbol_count, taps = tap_count;
    unsigned char *sent = malloc(n), *heard = calloc(n, 1);
    struct iq *line = malloc(n * sizeof *line);
    struct equaliser eq = {taps, 0.005f, malloc(taps * sizeof(struct iq))};
    for (size_t t = 0; t < n; t++) {
        sent[t] = next_random() >> 14;
        line[t].re = (next_random() - 32768) / 120000.0f;
        line[t].im = (next_random() - 32768) / 120000.0f;
        for (size_t k = 0; k < 4 && k <= t; k++)
            line[t] = plus(line[t], times(channel[k], symbol(sent[t - k])));
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        memset(eq.weight, 0, taps * sizeof(struct iq));
        sum = fold(sum, receive(&eq, line, n, sent, n / 8, heard));
        int errors = 0;
        for (size_t t = taps; t < n; t++)
            errors += sent[t] != heard[t];
        sum = sum * 1000003 + errors;
        for (size_t k = 0; k < taps; k++)
            sum = fold(fold(sum, eq.weight[k].re), eq.weight[k].im);
    }
    printf("%llu\n", sum);
    free(sent);
    free(heard);
    free(line);
    free(eq.weight);
    return 0;
}
