/* Gradient boosting with one-split trees, each chosen from histograms of residuals over binned features. */
#include <stdio.h>
#include <stdlib.h>

enum { BINS = 32 };

struct table {
    size_t rows, columns;
    unsigned char *bin;
    float *residual;
};

struct stump {
    size_t column;
    int threshold;
    float low, high;
};

static volatile int row_count = 900, column_count = 10, round_count = 10;
static unsigned seed = 4793;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
struct stump best_split(const struct table *t, float penalty) {
    struct stump best = {0, 0, 0, 0};
    float best_gain = -1;
    for (size_t c = 0; c < t->columns; c++) {
        float mass[BINS] = {0}, total = 0, below = 0;
        int count[BINS] = {0}, seen = 0;
        for (size_t i = 0; i < t->rows; i++) {
            int b = t->bin[i * t->columns + c];
            mass[b] += t->residual[i];
            count[b]++;
        }
        for (int b = 0; b < BINS; b++)
            total += mass[b];
        for (int b = 0; b < BINS - 1; b++) {
            below += mass[b];
            seen += count[b];
            float low = below / (seen + penalty), high = (total - below) / ((int)t->rows - seen + penalty);
            float gain = low * below + high * (total - below);
            if (gain > best_gain) {
                best_gain = gain;
                best = (struct stump){c, b, low, high};
            }
        }
    }
    return best;
}

__attribute__((noinline))
double apply(struct table *t, const struct stump *s, float rate) {
    double loss = 0;
    for (size_t i = 0; i < t->rows; i++) {
        t->residual[i] -= rate * (t->bin[i * t->columns + s->column] <= s->threshold ? s->low : s->high);
        loss += t->residual[i] * t->residual[i];
    }
    return loss / t->rows;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int rows = row_count, columns = column_count, rounds = round_count;
    struct table t = {rows, columns, malloc(rows * columns), malloc(sizeof(float) * rows)};
    for (int i = 0; i < rows * columns; i++)
        t.bin[i] = (unsigned char)(next_random() >> 11);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int i = 0; i < rows; i++) {
            const unsigned char *row = t.bin + i * columns;
            t.residual[i] = 0.3f * row[r % columns] - 0.01f * row[3] * row[7] + next_random() / 32768.0f;
        }
        for (int k = 0; k < rounds; k++) {
            struct stump s = best_split(&t, 1.0f);
            sum = sum * 1000003 + s.column * BINS + s.threshold;
            sum = sum * 1000003 + (long long)(apply(&t, &s, 0.5f) * 1000);
        }
    }
    printf("%llu\n", sum);
    free(t.bin);
    free(t.residual);
    return 0;
}
