/* Douglas-Peucker simplification of a recorded track at several tolerances, with the length of each result. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct point {
    double x, y;
};

static volatile int point_count = 1500, zoom_levels = 4;
static unsigned seed = 6529;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static double squared_distance(struct point p, struct point a, struct point b) {
    double dx = b.x - a.x, dy = b.y - a.y, span = dx * dx + dy * dy;
    double t = span > 0 ? ((p.x - a.x) * dx + (p.y - a.y) * dy) / span : 0;
    if (t < 0)
        t = 0;
    else if (t > 1)
        t = 1;
    double ex = a.x + t * dx - p.x, ey = a.y + t * dy - p.y;
    return ex * ex + ey * ey;
}

__attribute__((noinline))
int simplify(const struct point *track, int count, double tolerance, int *pending, struct point *out) {
    int kept = 0, depth = 0, first = 0;
    out[kept++] = track[0];
    pending[depth++] = count - 1;
    while (depth > 0) {
        int last = pending[depth - 1], farthest = -1;
        double worst = tolerance * tolerance;
        for (int i = first + 1; i < last; i++) {
            double d = squared_distance(track[i], track[first], track[last]);
            if (d > worst) {
                worst = d;
                farthest = i;
            }
        }
        if (farthest >= 0) {
            pending[depth++] = farthest;
        } else {
            out[kept++] = track[last];
            first = last;
            depth--;
        }
    }
    return kept;
}

__attribute__((noinline))
double track_length(const struct point *track, int count) {
    double length = 0;
    for (int i = 1; i < count; i++) {
        double dx = track[i].x - track[i - 1].x, dy = track[i].y - track[i - 1].y;
        length += sqrt(dx * dx + dy * dy);
    }
    return length;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int count = point_count, zooms = zoom_levels;
    struct point *track = calloc(count, sizeof *track), *out = malloc(sizeof *out * count);
    int *pending = malloc(sizeof(int) * count);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        double vx = 0, vy = 0;
        for (int i = 1; i < count; i++) {
            vx = 0.9 * vx + (next_random() - 30000) / 16384.0;
            vy = 0.9 * vy + (next_random() - 32768) / 16384.0;
            track[i].x = track[i - 1].x + vx;
            track[i].y = track[i - 1].y + vy;
        }
        for (int z = 0; z < zooms; z++) {
            int kept = simplify(track, count, 1 << 2 * z, pending, out);
            sum = sum * 1000003 + kept;
            sum = sum * 1000003 + (long long)(track_length(out, kept) * 100);
        }
    }
    printf("%llu\n", sum);
    free(track);
    free(out);
    free(pending);
    return 0;
}
