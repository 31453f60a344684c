/* Lucas-Kanade optical flow on a grid of windows between two grey frames. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int width, height;
    float *data;
} Plane;

typedef struct {
    float u, v;
} Flow;

static volatile int frame_width = 128, frame_height = 96, window_radius = 4;
static unsigned seed = 4127;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static unsigned long long fold(unsigned long long sum, float x) {
    unsigned bits;
    memcpy(&bits, &x, sizeof bits);
    return (sum ^ (sum >> 29)) * 1000003 + bits;
}

static Plane plane_new(int width, int height) {
    Plane p = {width, height, calloc((size_t)width * height, sizeof(float))};
    return p;
}

static float at(const Plane *p, int x, int y) {
    return p->data[y * p->width + x];
}

__attribute__((noinline))
void derivatives(const Plane *a, const Plane *b, Plane *dx, Plane *dy, Plane *dt) {
    for (int y = 1; y < a->height - 1; y++) {
        for (int x = 1; x < a->width - 1; x++) {
            int i = y * a->width + x;
            dx->data[i] = 0.5f * (at(a, x + 1, y) - at(a, x - 1, y));
            dy->data[i] = 0.5f * (at(a, x, y + 1) - at(a, x, y - 1));
            dt->data[i] = b->data[i] - a->data[i];
        }
    }
}

__attribute__((noinline))
int estimate(const Plane *dx, const Plane *dy, const Plane *dt, int radius, Flow *out) {
    int count = 0;
    for (int cy = radius + 1; cy < dx->height - radius - 1; cy += 2) {
        for (int cx = radius + 1; cx < dx->width - radius - 1; cx += 2) {
            float xx = 0, xy = 0, yy = 0, xt = 0, yt = 0;
            for (int y = cy - radius; y <= cy + radius; y++) {
                for (int x = cx - radius; x <= cx + radius; x++) {
                    float gx = at(dx, x, y), gy = at(dy, x, y), gt = at(dt, x, y);
                    xx += gx * gx;
                    xy += gx * gy;
                    yy += gy * gy;
                    xt += gx * gt;
                    yt += gy * gt;
                }
            }
            float det = xx * yy - xy * xy;
            if (det < 1.0f)
                continue;
            out[count].u = (xy * yt - yy * xt) / det;
            out[count].v = (xy * xt - xx * yt) / det;
            count++;
        }
    }
    return count;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int w = frame_width, h = frame_height, radius = window_radius;
    Plane a = plane_new(w, h), b = plane_new(w, h);
    Plane dx = plane_new(w, h), dy = plane_new(w, h), dt = plane_new(w, h);
    Flow *flow = malloc(sizeof *flow * w * h);
    for (int y = 1; y < h; y++) {
        for (int x = 1; x < w; x++) {
            a.data[y * w + x] = 0.45f * (at(&a, x - 1, y) + at(&a, x, y - 1)) + next_random() % 25;
            b.data[y * w + x] = 0.5f * at(&a, x, y) + 0.3f * at(&a, x - 1, y) + 0.2f * at(&a, x, y - 1);
        }
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        derivatives(&a, &b, &dx, &dy, &dt);
        int n = estimate(&dx, &dy, &dt, radius, flow);
        for (int i = 0; i < n; i++)
            sum = fold(fold(sum, flow[i].u), flow[i].v);
    }
    printf("%llu\n", sum);
    free(a.data);
    free(b.data);
    free(dx.data);
    free(dy.data);
    free(dt.data);
    free(flow);
    return 0;
}
