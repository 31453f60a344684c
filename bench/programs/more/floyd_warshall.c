/* Shortest paths between all pairs, with the next hop of each. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile int node_count = 56;

struct Routes {
    int nodes;
    int *distance;
    short *hop;
};

__attribute__((noinline))
void close_routes(struct Routes *routes) {
    for (int via = 0; via < routes->nodes; via++) {
        for (int from = 0; from < routes->nodes; from++) {
            for (int to = 0; to < routes->nodes; to++) {
                int detour = routes->distance[from * routes->nodes + via] + routes->distance[via * routes->nodes + to];
                if (detour < routes->distance[from * routes->nodes + to]) {
                    routes->distance[from * routes->nodes + to] = detour;
                    routes->hop[from * routes->nodes + to] = routes->hop[from * routes->nodes + via];
                }
            }
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1, nodes = node_count, cells = nodes * nodes;
    int *direct = malloc(sizeof *direct * cells);
    struct Routes routes = {nodes, malloc(sizeof(int) * cells), malloc(sizeof(short) * cells)};
    unsigned seed = 577, sum = 0;
    for (int i = 0; i < cells; i++)
        direct[i] = 1 + ((seed = seed * 1664525u + 1013904223u) >> 22);
    for (int r = 0; r < reps; r++) {
        memcpy(routes.distance, direct, sizeof *direct * cells);
        for (int i = 0; i < cells; i++)
            routes.hop[i] = (short)(i % nodes);
        close_routes(&routes);
        for (int i = 0; i < cells; i++)
            sum = sum * 31 + routes.distance[i] + routes.hop[i];
    }
    printf("%u\n", sum);
    return 0;
}
