/* Replays a trace of memory accesses through two levels of set-associative write-back cache with LRU eviction. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct line {
    uint64_t block, last_used;
    bool valid, dirty;
};

struct cache {
    struct line *lines;
    struct cache *below;
    unsigned sets, ways, block_bits;
    uint64_t clock, misses, write_backs;
};

static volatile int access_count = 9000, set_count = 32, way_count = 4;
static unsigned seed = 1213;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void touch(struct cache *cache, uint64_t address, bool writing) {
    for (struct cache *c = cache; c; c = c->below, writing = false) {
        uint64_t block = address >> c->block_bits;
        struct line *set = c->lines + (block & (c->sets - 1)) * c->ways, *victim = set;
        c->clock++;
        for (unsigned w = 0; w < c->ways; w++) {
            if (set[w].valid && set[w].block == block) {
                set[w].last_used = c->clock;
                set[w].dirty |= writing;
                return;
            }
            if (set[w].last_used < victim->last_used)
                victim = &set[w];
        }
        c->misses++;
        if (victim->valid && victim->dirty) {
            c->write_backs++;
            touch(c->below, victim->block << c->block_bits, true);
        }
        *victim = (struct line){block, c->clock, true, writing};
    }
}

__attribute__((noinline))
void replay(struct cache *c, int accesses) {
    uint64_t stream = 0x10000000, stack = 0x7fff00000000;
    for (int i = 0; i < accesses; i++) {
        int kind = next_random() >> 13, detail = next_random();
        if (kind < 3)
            touch(c, stack - detail % 1024, kind == 0);
        else if (kind < 6)
            touch(c, stream += 8, false);
        else
            touch(c, 0x20000000 + (uint64_t)detail * 2, kind == 7);
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    unsigned sets = set_count, ways = way_count;
    struct cache outer = {calloc(sets * ways * 8, sizeof(struct line)), NULL, sets * 4, ways * 2, 6, 0, 0, 0};
    struct cache inner = {calloc(sets * ways, sizeof(struct line)), &outer, sets, ways, 5, 0, 0, 0};

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        replay(&inner, access_count);
        for (const struct cache *c = &inner; c; c = c->below)
            sum = (sum * 1000003 + c->misses) * 1000003 + c->write_backs;
    }
    printf("%llu\n", sum);
    free(inner.lines);
    free(outer.lines);
    return 0;
}
