/* Cheapest assignment of workers to jobs by the Hungarian method with row and column potentials. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define LIMIT 128

int price[LIMIT][LIMIT];
int row_potential[LIMIT], column_potential[LIMIT], owner[LIMIT];

static volatile int worker_count = 90;
static unsigned seed = 3389;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void add_worker(int worker, int n) {
    int slack[LIMIT], came_from[LIMIT], job = n;
    char in_tree[LIMIT];
    for (int j = 0; j <= n; j++) {
        slack[j] = INT_MAX;
        in_tree[j] = 0;
    }
    owner[n] = worker;
    while (owner[job] >= 0) {
        int w = owner[job], step = INT_MAX, nearest = 0;
        in_tree[job] = 1;
        for (int j = 0; j < n; j++) {
            if (in_tree[j])
                continue;
            int reduced = price[w][j] - row_potential[w] - column_potential[j];
            if (reduced < slack[j]) {
                slack[j] = reduced;
                came_from[j] = job;
            }
            if (slack[j] < step) {
                step = slack[j];
                nearest = j;
            }
        }
        for (int j = 0; j <= n; j++) {
            if (in_tree[j]) {
                row_potential[owner[j]] += step;
                column_potential[j] -= step;
            } else {
                slack[j] -= step;
            }
        }
        job = nearest;
    }
    for (; job != n; job = came_from[job])
        owner[job] = owner[came_from[job]];
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = worker_count;
    for (int w = 0; w < n; w++)
        for (int j = 0; j < n; j++)
            price[w][j] = 10 + next_random() % 1000;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int j = 0; j <= n; j++) {
            row_potential[j] = column_potential[j] = 0;
            owner[j] = -1;
        }
        for (int w = 0; w < n; w++)
            add_worker(w, n);
        for (int j = 0; j < n; j++)
            sum = (sum * 1000003 + owner[j]) * 1000003 + price[owner[j]][j] + row_potential[j];
    }
    printf("%llu\n", sum);
    return 0;
}
