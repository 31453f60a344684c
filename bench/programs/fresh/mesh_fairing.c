/* Takes the noise out of a scanned ring by Taubin smoothing, then finds its normals, area and volume. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    float x, y, z;
} Vec3;

typedef struct {
    int vertex_count, face_count;
    Vec3 *position, *normal;
    int (*face)[3];
} Mesh;

static volatile int ring_segments = 60, tube_segments = 24, pass_count = 10;
static unsigned seed = 90121;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static Vec3 add(Vec3 a, Vec3 b) { return (Vec3){a.x + b.x, a.y + b.y, a.z + b.z}; }
static Vec3 sub(Vec3 a, Vec3 b) { return (Vec3){a.x - b.x, a.y - b.y, a.z - b.z}; }
static Vec3 scale(Vec3 a, float k) { return (Vec3){a.x * k, a.y * k, a.z * k}; }
static float dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static float length(Vec3 a) { return (float)sqrt(dot(a, a)); }

static Vec3 cross(Vec3 a, Vec3 b) {
    return (Vec3){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/* Point i of n round the unit circle, projected from a diamond. */
static Vec3 on_circle(int i, int n) {
    float t = 4.0f * i / n;
    Vec3 p = {(float)fabs(t - 2) - 1, t < 3 ? 1 - (float)fabs(t - 1) : t - 4, 0};
    return scale(p, 1 / length(p));
}

static void scan_ring(Mesh *m, Vec3 *points, int rings, int tubes) {
    for (int i = 0; i < rings; i++)
        for (int j = 0; j < tubes; j++) {
            Vec3 around = on_circle(i, rings), across = on_circle(j, tubes);
            float radius = 0.9f + next_random() / 327680.0f;
            int a = i * tubes + j, b = (i + 1) % rings * tubes + j;
            int c = (i + 1) % rings * tubes + (j + 1) % tubes, d = i * tubes + (j + 1) % tubes;
            points[a] = scale(around, 3 + radius * across.x);
            points[a].z = radius * across.y;
            int pair[2][3] = {{a, b, c}, {a, c, d}};
            memcpy(m->face + 2 * a, pair, sizeof pair);
        }
}

/* Moves each vertex towards the mean of its neighbours, of which the nearer count for more. */
static void relax(Mesh *m, float factor, Vec3 *pull, float *weight) {
    for (int v = 0; v < m->vertex_count; v++) {
        pull[v] = (Vec3){0, 0, 0};
        weight[v] = 0;
    }
    for (int f = 0; f < m->face_count; f++)
        for (int k = 0; k < 3; k++) {
            int from = m->face[f][k], to = m->face[f][(k + 1) % 3];
            Vec3 edge = sub(m->position[to], m->position[from]);
            float w = 1 / (0.25f + dot(edge, edge));
            pull[from] = add(pull[from], scale(edge, w));
            weight[from] += w;
        }
    for (int v = 0; v < m->vertex_count; v++)
        m->position[v] = add(m->position[v], scale(pull[v], factor / weight[v]));
}

static void compute_normals(Mesh *m) {
    memset(m->normal, 0, m->vertex_count * sizeof *m->normal);
    for (int f = 0; f < m->face_count; f++) {
        const int *v = m->face[f];
        Vec3 n = cross(sub(m->position[v[1]], m->position[v[0]]), sub(m->position[v[2]], m->position[v[0]]));
        for (int k = 0; k < 3; k++)
            m->normal[v[k]] = add(m->normal[v[k]], n);
    }
    for (int v = 0; v < m->vertex_count; v++)
        m->normal[v] = scale(m->normal[v], 1 / length(m->normal[v]));
}

static void measure(const Mesh *m, double *area, double *volume, double *bending) {
    *area = *volume = *bending = 0;
    for (int f = 0; f < m->face_count; f++) {
        const int *v = m->face[f];
        Vec3 a = m->position[v[0]], b = m->position[v[1]], c = m->position[v[2]];
        *area += length(cross(sub(b, a), sub(c, a))) / 2;
        *volume += dot(a, cross(b, c)) / 6;
        *bending += 1 - dot(m->normal[v[0]], m->normal[v[1]]);
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int rings = ring_segments, tubes = tube_segments, passes = pass_count, n = rings * tubes;
    Mesh m = {n, 2 * n, malloc(n * sizeof(Vec3)), malloc(n * sizeof(Vec3)), malloc(2 * n * sizeof *m.face)};
    Vec3 *scanned = malloc(n * sizeof *scanned), *pull = malloc(n * sizeof *pull);
    float *weight = malloc(n * sizeof *weight);
    scan_ring(&m, scanned, rings, tubes);

    unsigned long long sum = 0;
    double area = 0, volume = 0, bending = 0;
    for (int r = 0; r < reps; r++) {
        memcpy(m.position, scanned, n * sizeof *scanned);
        for (int p = 0; p < passes; p++) {
            relax(&m, 0.5f, pull, weight);
            relax(&m, -0.53f, pull, weight);
        }
        compute_normals(&m);
        measure(&m, &area, &volume, &bending);
        sum = sum * 1000003 + (long long)floor(area + volume + bending);
    }
    printf("area %.1f volume %.1f bending %.1f\n", area, volume, bending);
    printf("%llu\n", sum);
    free(m.position);
    free(m.normal);
    free(m.face);
    free(scanned);
    free(pull);
    free(weight);
    return 0;
}
