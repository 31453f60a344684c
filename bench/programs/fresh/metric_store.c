/* Stores server metrics as bit-packed blocks of differences, then reads them back into hourly summaries. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCK = 64, HOURS = 96 };

typedef struct {
    uint8_t *data;
    size_t at;
    uint64_t pending;
    int pending_bits;
} BitStream;

typedef struct {
    int32_t low, high, count;
    int64_t total;
} Summary;

static volatile int sample_count = 32000;
static unsigned seed = 1511;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static void put_bits(BitStream *s, uint32_t value, int width) {
    s->pending |= (uint64_t)value << s->pending_bits;
    s->pending_bits += width;
    while (s->pending_bits >= 8) {
        s->data[s->at++] = (uint8_t)s->pending;
        s->pending >>= 8;
        s->pending_bits -= 8;
    }
}

static uint32_t get_bits(BitStream *s, int width) {
    while (s->pending_bits < width) {
        s->pending |= (uint64_t)s->data[s->at++] << s->pending_bits;
        s->pending_bits += 8;
    }
    uint32_t value = (uint32_t)(s->pending & ((UINT64_C(1) << width) - 1));
    s->pending >>= width;
    s->pending_bits -= width;
    return value;
}

static uint32_t zigzag(int32_t v) {
    return v < 0 ? 2 * (uint32_t)-(v + 1) + 1 : 2 * (uint32_t)v;
}

static int32_t unzigzag(uint32_t v) {
    return v & 1 ? -(int32_t)(v >> 1) - 1 : (int32_t)(v >> 1);
}

/* A block holds its first value, its least step, and how far each step exceeds the least. */
static void pack_block(BitStream *s, const int32_t *values, int n) {
    int32_t step[BLOCK], least = n > 1 ? INT32_MAX : 0;
    for (int i = 1; i < n; i++) {
        step[i] = values[i] - values[i - 1];
        if (step[i] < least)
            least = step[i];
    }
    uint32_t used = 0;
    for (int i = 1; i < n; i++)
        used |= (uint32_t)(step[i] - least);
    int width = 0;
    for (; used; used >>= 1)
        width++;
    put_bits(s, zigzag(values[0]), 32);
    put_bits(s, zigzag(least), 24);
    put_bits(s, width, 6);
    for (int i = 1; i < n; i++)
        put_bits(s, (uint32_t)(step[i] - least), width);
}

static void unpack_block(BitStream *s, int32_t *values, int n) {
    values[0] = unzigzag(get_bits(s, 32));
    int32_t least = unzigzag(get_bits(s, 24));
    int width = (int)get_bits(s, 6);
    for (int i = 1; i < n; i++)
        values[i] = values[i - 1] + least + (int32_t)get_bits(s, width);
}

static size_t store(uint8_t *file, const int32_t *times, const int32_t *values, int n) {
    BitStream s = {.data = file};
    for (int i = 0; i < n; i += BLOCK) {
        int count = n - i < BLOCK ? n - i : BLOCK;
        pack_block(&s, times + i, count);
        pack_block(&s, values + i, count);
    }
    put_bits(&s, 0, 7);
    return s.at;
}

static void summarise(uint8_t *file, int n, int32_t start, Summary *hours) {
    BitStream s = {.data = file};
    for (int h = 0; h < HOURS; h++)
        hours[h] = (Summary){INT32_MAX, INT32_MIN, 0, 0};
    for (int i = 0; i < n; i += BLOCK) {
        int32_t times[BLOCK], values[BLOCK];
        int count = n - i < BLOCK ? n - i : BLOCK;
        unpack_block(&s, times, count);
        unpack_block(&s, values, count);
        for (int k = 0; k < count; k++) {
            if (times[k] < start || times[k] >= start + HOURS * 3600)
                continue;
            Summary *hour = &hours[(times[k] - start) / 3600];
            if (values[k] < hour->low)
                hour->low = values[k];
            if (values[k] > hour->high)
                hour->high = values[k];
            hour->total += values[k];
            hour->count++;
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = sample_count;
    int32_t *times = malloc(n * sizeof *times), *values = malloc(n * sizeof *values);
    uint8_t *file = malloc(10 * (size_t)n + 32);
    int32_t now = 1700000000, level = 52000;
    for (int i = 0; i < n; i++) {
        now += next_random() % 40 ? 10 : 10 + next_random() % 25;
        level += next_random() % 81 - 40;
        times[i] = now;
        values[i] = next_random() % 150 ? level : level + next_random();
    }

    unsigned long long sum = 0;
    size_t bytes = 0;
    for (int r = 0; r < reps; r++) {
        Summary hours[HOURS];
        bytes = store(file, times, values, n);
        summarise(file, n, times[0] + 1800, hours);
        for (int h = 0; h < HOURS; h++)
            if (hours[h].count)
                sum = sum * 1000003 + hours[h].total / hours[h].count + (hours[h].high - hours[h].low);
    }
    printf("samples %d bytes %zu\n", n, bytes);
    printf("%llu\n", sum);
    free(times);
    free(values);
    free(file);
    return 0;
}
