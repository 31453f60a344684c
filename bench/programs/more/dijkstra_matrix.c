/* Dijkstra's shortest paths from several sources in a graph stored as an adjacency matrix. */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_NODES 150

int nodes;
int weight[MAX_NODES][MAX_NODES];
int distance[MAX_NODES], via[MAX_NODES];
bool settled[MAX_NODES];

static volatile int node_count = 140, source_count = 4;
static unsigned seed = 2580;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void shortest_paths(int source) {
    int i, u, v;
    for (i = 0; i < nodes; i++) {
        distance[i] = INT_MAX;
        via[i] = -1;
        settled[i] = false;
    }
    distance[source] = 0;
    for (i = 0; i < nodes; i++) {
        int nearest = INT_MAX;
        u = -1;
        for (v = 0; v < nodes; v++) {
            if (!settled[v] && distance[v] < nearest) {
                nearest = distance[v];
                u = v;
            }
        }
        if (u < 0)
            break;
        settled[u] = true;
        for (v = 0; v < nodes; v++) {
            if (weight[u][v] && !settled[v] && distance[u] + weight[u][v] < distance[v]) {
                distance[v] = distance[u] + weight[u][v];
                via[v] = u;
            }
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int sources = source_count;
    nodes = node_count;
    for (int u = 0; u < nodes; u++)
        for (int v = 0; v < nodes; v++)
            if (u != v && next_random() % 3 == 0)
                weight[u][v] = 1 + next_random() % 500;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int s = 0; s < sources; s++) {
            shortest_paths(s * nodes / sources);
            for (int v = 0; v < nodes; v++)
                sum = (sum * 1000003 + distance[v]) * 31 + via[v];
        }
    }
    printf("%llu\n", sum);
    return 0;
}
