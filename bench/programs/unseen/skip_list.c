/* Builds an ordered map as a skip list, then sums the values in many key ranges. */
#include <stdio.h>
#include <stdlib.h>

enum { MAX_HEIGHT = 10 };

struct node {
    int key, value;
    struct node *next[MAX_HEIGHT];
};

struct map {
    struct node head, *pool;
    int height, used;
};

static volatile int insert_count = 2000, query_count = 1500, range_width = 300;
static unsigned seed = 1877;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void add(struct map *m, int key, int value) {
    struct node *before[MAX_HEIGHT], *at = &m->head;
    for (int level = m->height - 1; level >= 0; level--) {
        while (at->next[level] && at->next[level]->key < key)
            at = at->next[level];
        before[level] = at;
    }
    if (at->next[0] && at->next[0]->key == key) {
        at->next[0]->value += value;
        return;
    }
    int height = 1;
    while (height < MAX_HEIGHT && next_random() < 20000)
        height++;
    while (m->height < height)
        before[m->height++] = &m->head;
    struct node *fresh = &m->pool[m->used++];
    fresh->key = key;
    fresh->value = value;
    for (int level = 0; level < height; level++) {
        fresh->next[level] = before[level]->next[level];
        before[level]->next[level] = fresh;
    }
}

__attribute__((noinline))
long long range_total(const struct map *m, int low, int high) {
    const struct node *at = &m->head;
    long long total = 0;
    for (int level = m->height - 1; level >= 0; level--)
        while (at->next[level] && at->next[level]->key < low)
            at = at->next[level];
    for (at = at->next[0]; at && at->key < high; at = at->next[0])
        total += at->value;
    return total;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int inserts = insert_count, queries = query_count, width = range_width;
    struct node *pool = malloc(sizeof *pool * inserts);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct map m = {{0, 0, {NULL}}, pool, 1, 0};
        for (int i = 0; i < inserts; i++) {
            int key = next_random() % 30000;
            add(&m, key, next_random() % 1000);
        }
        for (int q = 0; q < queries; q++) {
            int low = next_random() % 30000;
            sum = sum * 1000003 + range_total(&m, low, low + width);
        }
        sum += m.used;
    }
    printf("%llu\n", sum);
    free(pool);
    return 0;
}
