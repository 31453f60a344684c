/* Clusters of open sites in a grid at several densities, by union-find with path halving and union by size. */
#include <stdio.h>
#include <stdlib.h>

struct forest {
    unsigned *parent, *size;
    unsigned clusters, largest;
};

static volatile unsigned grid_width = 84, grid_height = 70, density_count = 4;
static unsigned seed = 3434;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static unsigned find(struct forest *f, unsigned x) {
    for (; f->parent[x] != x; x = f->parent[x])
        f->parent[x] = f->parent[f->parent[x]];
    return x;
}

static void unite(struct forest *f, unsigned a, unsigned b) {
    a = find(f, a);
    b = find(f, b);
    if (a == b)
        return;
    unsigned big = f->size[a] > f->size[b] ? a : b, small = big == a ? b : a;
    f->parent[small] = big;
    f->size[big] += f->size[small];
    f->clusters--;
    if (f->size[big] > f->largest)
        f->largest = f->size[big];
}

__attribute__((noinline))
void label(struct forest *f, const unsigned char *site, unsigned width, unsigned height, int threshold) {
    f->clusters = f->largest = 0;
    for (unsigned i = 0; i < width * height; i++) {
        f->parent[i] = i;
        f->size[i] = 1;
    }
    for (unsigned y = 0; y < height; y++) {
        for (unsigned x = 0; x < width; x++) {
            unsigned at = y * width + x;
            if (site[at] >= threshold)
                continue;
            f->clusters++;
            if (x > 0 && site[at - 1] < threshold)
                unite(f, at, at - 1);
            if (y > 0 && site[at - width] < threshold)
                unite(f, at, at - width);
        }
    }
    for (unsigned i = 0; i < width * height; i++)
        f->parent[i] = find(f, i);
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    unsigned w = grid_width, h = grid_height, densities = density_count, parent[w * h], size[w * h];
    unsigned char site[w * h];
    struct forest f = {parent, size, 0, 0};
    for (unsigned i = 0; i < w * h; i++)
        site[i] = (unsigned char)(next_random() % 100);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (unsigned d = 0; d < densities; d++) {
            label(&f, site, w, h, 45 + 10 * d);
            for (unsigned i = 0; i < w * h; i++)
                sum = sum * 1000003 + f.parent[i];
            sum = (sum * 31 + f.clusters) * 31 + f.largest;
        }
    }
    printf("%llu\n", sum);
    return 0;
}
