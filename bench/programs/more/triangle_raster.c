/* Rasterises shaded triangles into a frame buffer by edge functions, with a depth test. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct vertex {
    int x, y;
    float z, shade;
};

struct frame {
    int width, height;
    uint8_t *colour;
    float *depth;
};

static volatile int frame_width = 96, frame_height = 72, triangle_count = 130;
static unsigned seed = 7619;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int min(int a, int b) { return a < b ? a : b; }
static int max(int a, int b) { return a > b ? a : b; }

static int edge(const struct vertex *a, const struct vertex *b, int x, int y) {
    return (b->x - a->x) * (y - a->y) - (b->y - a->y) * (x - a->x);
}

__attribute__((noinline))
void draw(struct frame *f, const struct vertex *a, const struct vertex *b, const struct vertex *c) {
    int area = edge(a, b, c->x, c->y);
    if (area <= 0)
        return;
    int left = max(min(a->x, min(b->x, c->x)), 0), right = min(max(a->x, max(b->x, c->x)), f->width - 1);
    int top = max(min(a->y, min(b->y, c->y)), 0), bottom = min(max(a->y, max(b->y, c->y)), f->height - 1);
    for (int y = top; y <= bottom; y++) {
        for (int x = left; x <= right; x++) {
            int wa = edge(b, c, x, y), wb = edge(c, a, x, y), wc = edge(a, b, x, y);
            if (wa < 0 || wb < 0 || wc < 0)
                continue;
            float z = (wa * a->z + wb * b->z + wc * c->z) / area;
            if (z < f->depth[y * f->width + x]) {
                f->depth[y * f->width + x] = z;
                f->colour[y * f->width + x] = (uint8_t)((wa * a->shade + wb * b->shade + wc * c->shade) / area);
            }
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int w = frame_width, h = frame_height, n = 3 * triangle_count;
    struct frame f = {w, h, malloc(w * h), malloc(w * h * sizeof(float))};
    struct vertex v[n];
    for (int i = 0; i < n; i++) {
        v[i].x = i % 3 ? v[i - 1].x + next_random() % 71 - 35 : next_random() % w;
        v[i].y = i % 3 ? v[i - 1].y + next_random() % 71 - 35 : next_random() % h;
        v[i].z = next_random() / 65536.0f;
        v[i].shade = (float)(next_random() % 250);
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int i = 0; i < w * h; i++) {
            f.colour[i] = 0;
            f.depth[i] = 1.0f;
        }
        for (int i = 0; i < n; i += 3)
            draw(&f, &v[i], &v[i + 1], &v[i + 2]);
        for (int i = 0; i < w * h; i++)
            sum = sum * 1000003 + f.colour[i];
    }
    printf("%llu\n", sum);
    free(f.colour);
    free(f.depth);
    return 0;
}
