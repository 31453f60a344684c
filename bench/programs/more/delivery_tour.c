/* The shortest round trip through a few stops, by Held-Karp dynamic programming over subsets. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_STOPS 16

struct map {
    int stops; /* the depot comes after the last stop */
    int minutes[MAX_STOPS + 1][MAX_STOPS + 1];
};

static volatile int stop_count = 11;
static unsigned seed = 5906;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
int plan(const struct map *m, int *cost, unsigned char *before, int *order) {
    int n = m->stops;
    unsigned full = (1u << n) - 1;
    for (size_t i = 0; i < (size_t)(full + 1) * n; i++)
        cost[i] = INT_MAX;
    for (int s = 0; s < n; s++)
        cost[(1u << s) * n + s] = m->minutes[n][s];

    for (unsigned seen = 1; seen < full; seen++) {
        for (int from = 0; from < n; from++) {
            int so_far = cost[seen * n + from];
            if (so_far == INT_MAX)
                continue;
            for (int to = 0; to < n; to++) {
                if (seen & 1u << to)
                    continue;
                unsigned slot = (seen | 1u << to) * n + to;
                if (so_far + m->minutes[from][to] < cost[slot]) {
                    cost[slot] = so_far + m->minutes[from][to];
                    before[slot] = (unsigned char)from;
                }
            }
        }
    }

    int best = INT_MAX, last = 0;
    for (int s = 0; s < n; s++) {
        int total = cost[full * n + s] + m->minutes[s][n];
        if (total < best) {
            best = total;
            last = s;
        }
    }
    unsigned seen = full;
    for (int k = n - 1; k >= 0; k--) {
        order[k] = last;
        last = before[seen * n + last];
        seen &= ~(1u << order[k]);
    }
    return best;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = stop_count, x[MAX_STOPS + 1], y[MAX_STOPS + 1], order[MAX_STOPS];
    struct map m = {.stops = n};
    for (int i = 0; i <= n; i++) {
        x[i] = next_random() % 60;
        y[i] = next_random() % 60;
    }
    for (int i = 0; i <= n; i++)
        for (int j = 0; j <= n; j++)
            m.minutes[i][j] = abs(x[i] - x[j]) + abs(y[i] - y[j]) + next_random() % 8;
    int *cost = malloc(sizeof(int) * n << n);
    unsigned char *before = calloc((size_t)n << n, 1);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        sum = sum * 1000003 + plan(&m, cost, before, order);
        for (int k = 0; k < n; k++)
            sum = sum * 1000003 + order[k];
    }
    printf("%llu\n", sum);
    free(cost);
    free(before);
    return 0;
}
