/* Reads EAN-13 barcodes from noisy, unevenly lit scan lines. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 640, WINDOW = 24, SYMBOL_RUNS = 59 };

static const uint8_t digit_runs[10][4] = {
    {3, 2, 1, 1}, {2, 2, 2, 1}, {2, 1, 2, 2}, {1, 4, 1, 1}, {1, 1, 3, 2},
    {1, 2, 3, 1}, {1, 1, 1, 4}, {1, 3, 1, 2}, {1, 2, 1, 3}, {3, 1, 1, 2},
};
static const uint8_t parity_of[10] = {0x00, 0x0b, 0x0d, 0x0e, 0x13, 0x19, 0x1c, 0x15, 0x16, 0x1a};

static volatile int line_count = 100;
static unsigned seed = 9781;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int check_digit(const int *digits) {
    int total = 0;
    for (int i = 0; i < 12; i++)
        total += digits[i] * (i % 2 ? 3 : 1);
    return (10 - total % 10) % 10;
}

static void photograph(uint8_t *line) {
    int digits[13], runs[SYMBOL_RUNS];
    for (int i = 0; i < 12; i++)
        digits[i] = next_random() % 10;
    digits[12] = check_digit(digits);
    for (int i = 0; i < SYMBOL_RUNS; i++)
        runs[i] = 1;
    for (int d = 0; d < 12; d++) {
        int reversed = d < 6 && (parity_of[digits[0]] >> (5 - d) & 1);
        for (int k = 0; k < 4; k++)
            runs[(d < 6 ? 3 : 8) + 4 * d + k] = digit_runs[digits[d + 1]][reversed ? 3 - k : k];
    }
    int module = 56 + next_random() % 32, edge = 16 * (40 + next_random() % 50), run = -1;
    int noise = 10 + next_random() % 50;
    for (int x = 0; x < WIDTH; x++) {
        if (run < SYMBOL_RUNS && 16 * x >= edge && ++run < SYMBOL_RUNS)
            edge += runs[run] * module;
        line[x] = (uint8_t)((run % 2 == 0 ? 40 : 190 - x / 12) + next_random() % noise);
    }
}

static void denoise(const uint8_t *in, uint8_t *out, int n) {
    out[0] = in[0];
    out[n - 1] = in[n - 1];
    for (int x = 1; x < n - 1; x++)
        out[x] = (uint8_t)((in[x - 1] + 2 * in[x] + in[x + 1] + 2) / 4);
}

/* A pixel is dark when it is well below the mean of those around it. */
static void binarise(const uint8_t *line, uint8_t *dark, int n) {
    int before[WIDTH + 1];
    before[0] = 0;
    for (int x = 0; x < n; x++)
        before[x + 1] = before[x] + line[x];
    for (int x = 0; x < n; x++) {
        int from = x < WINDOW ? 0 : x - WINDOW, to = x + WINDOW > n ? n : x + WINDOW;
        dark[x] = (line[x] + 8) * (to - from) < before[to] - before[from];
    }
}

/* Runs at even places are light. */
static int measure_runs(const uint8_t *dark, int n, int *runs) {
    int last = 0;
    runs[0] = 0;
    for (int x = 0; x < n; x++) {
        if (dark[x] != last % 2)
            runs[++last] = 0;
        runs[last]++;
    }
    return last + 1;
}

/* Returns the digit, plus ten if it was written backwards, or -1. */
static int match_digit(const int *runs, int patterns) {
    int total = runs[0] + runs[1] + runs[2] + runs[3];
    int best = -1, best_error = 2 * total;
    for (int p = 0; p < patterns; p++) {
        int error = 0;
        for (int k = 0; k < 4; k++)
            error += abs(7 * runs[k] - total * digit_runs[p % 10][p < 10 ? k : 3 - k]);
        if (error < best_error) {
            best_error = error;
            best = p;
        }
    }
    return best;
}

static long long decode_at(const int *runs) {
    int digits[13], parity = 0;
    for (int d = 0; d < 12; d++) {
        int match = d < 6 ? match_digit(runs + 3 + 4 * d, 20) : match_digit(runs + 8 + 4 * d, 10);
        if (match < 0)
            return -1;
        digits[d + 1] = match % 10;
        if (d < 6)
            parity = parity << 1 | (match >= 10);
    }
    digits[0] = 0;
    while (digits[0] < 10 && parity_of[digits[0]] != parity)
        digits[0]++;
    if (digits[0] == 10 || check_digit(digits) != digits[12])
        return -1;
    long long code = 0;
    for (int i = 0; i < 13; i++)
        code = code * 10 + digits[i];
    return code;
}

static long long read_line(const uint8_t *line, int n) {
    uint8_t smooth[WIDTH], dark[WIDTH];
    int runs[WIDTH + 1];
    denoise(line, smooth, n);
    binarise(smooth, dark, n);
    int count = measure_runs(dark, n, runs);
    for (int i = 1; i + SYMBOL_RUNS <= count; i += 2) {
        if (runs[i - 1] < runs[i] + runs[i + 1] + runs[i + 2])
            continue;
        long long code = decode_at(runs + i);
        if (code >= 0)
            return code;
    }
    return -1;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = line_count;
    uint8_t *lines = malloc((size_t)n * WIDTH);
    for (int i = 0; i < n; i++)
        photograph(lines + i * WIDTH);

    unsigned long long sum = 0;
    int good = 0;
    for (int r = 0; r < reps; r++) {
        good = 0;
        for (int i = 0; i < n; i++) {
            long long code = read_line(lines + i * WIDTH, WIDTH);
            good += code >= 0;
            sum = sum * 1000003 + code;
        }
    }
    printf("lines %d read %d\n", n, good);
    printf("%llu\n", sum);
    free(lines);
    return 0;
}
