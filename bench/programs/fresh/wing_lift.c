/* Lift and pitching moment of a swept, tapered wing by the vortex lattice method. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define PI 3.14159265358979323846

struct point {
    double x, y, z;
};

struct panel {
    struct point inner, outer, control;
    double incidence, area;
};

static volatile int span_panels = 20, chord_panels = 4, sweep_count = 14;
static unsigned seed = 7207;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static struct point surface(double along_span, double along_chord) {
    double y = 6.0 * along_span, chord = 2.2 - 1.3 * along_span;
    return (struct point){0.45 * y + chord * along_chord, y, 0.07 * y};
}

static void lay_out(struct panel *panels, int strips, int rows) {
    for (int s = 0; s < strips; s++) {
        double from = (double)s / strips, to = (s + 1.0) / strips, middle = (from + to) / 2;
        double twist = -0.03 * middle + (next_random() - 32768) * 1e-7;
        for (int k = 0; k < rows; k++) {
            struct panel *p = &panels[s * rows + k];
            p->inner = surface(from, (k + 0.25) / rows);
            p->outer = surface(to, (k + 0.25) / rows);
            p->control = surface(middle, (k + 0.75) / rows);
            p->incidence = twist + 0.08 * (2 * (k + 0.75) / rows - 1);
            p->area = (p->outer.y - p->inner.y) * (surface(middle, 1).x - surface(middle, 0).x) / rows;
        }
    }
}

static struct point mirror(struct point p) {
    p.y = -p.y;
    return p;
}

/* Upward velocity at p from a unit horseshoe vortex bound from a to b and trailing along x. */
static double upwash(struct point p, struct point a, struct point b) {
    double ax = p.x - a.x, ay = p.y - a.y, az = p.z - a.z;
    double bx = p.x - b.x, by = p.y - b.y, bz = p.z - b.z;
    double la = sqrt(ax * ax + ay * ay + az * az), lb = sqrt(bx * bx + by * by + bz * bz);
    double closeness = la * lb * (la * lb + ax * bx + ay * by + az * bz);
    double w = by / (lb * (lb - bx)) - ay / (la * (la - ax));
    if (closeness > 1e-12)
        w += (ax * by - ay * bx) * (la + lb) / closeness;
    return w / (4 * PI);
}

static void build_influence(const struct panel *panels, int n, double *influence) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            const struct panel *from = &panels[j];
            influence[i * n + j] = upwash(panels[i].control, from->inner, from->outer) +
                                   upwash(panels[i].control, mirror(from->outer), mirror(from->inner));
        }
}

/* Gauss-Seidel sweeps, which start from the circulation at the previous angle. */
static void solve(const double *influence, const struct panel *panels, int n, double angle, int sweeps,
                  double *circulation) {
    for (int s = 0; s < sweeps; s++)
        for (int i = 0; i < n; i++) {
            double through = angle + panels[i].incidence;
            for (int j = 0; j < n; j++)
                through += influence[i * n + j] * circulation[j];
            circulation[i] -= through / influence[i * n + i];
        }
}

static void forces(const struct panel *panels, int n, const double *circulation, double *lift, double *moment) {
    double area = 0, force = 0, torque = 0;
    for (int i = 0; i < n; i++) {
        double load = 2 * circulation[i] * (panels[i].outer.y - panels[i].inner.y);
        area += panels[i].area;
        force += load;
        torque -= load * (panels[i].inner.x + panels[i].outer.x) / 2;
    }
    *lift = force / area;
    *moment = torque / area;
}

int main(int argc, char **argv) {
    enum { ANGLES = 4 };
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int strips = span_panels, rows = chord_panels, sweeps = sweep_count, n = strips * rows;
    struct panel *panels = malloc(n * sizeof *panels);
    double *influence = malloc(n * n * sizeof *influence);
    double *circulation = malloc(n * sizeof *circulation);
    lay_out(panels, strips, rows);

    unsigned long long sum = 0;
    double lift[ANGLES] = {0}, moment[ANGLES] = {0};
    for (int r = 0; r < reps; r++) {
        build_influence(panels, n, influence);
        for (int i = 0; i < n; i++)
            circulation[i] = 0;
        for (int a = 0; a < ANGLES; a++) {
            solve(influence, panels, n, 2.5 * a * PI / 180, sweeps, circulation);
            forces(panels, n, circulation, &lift[a], &moment[a]);
            sum = sum * 1000003 + (long long)floor(1000 * (lift[a] - moment[a]));
        }
    }
    for (int a = 0; a < ANGLES; a++)
        printf("angle %.1f lift %.3f moment %.3f\n", 2.5 * a, lift[a], moment[a]);
    printf("%llu\n", sum);
    free(panels);
    free(influence);
    free(circulation);
    return 0;
}
