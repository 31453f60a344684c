/* The surge that runs down a canal when a lock gate fails: shallow water by finite volumes. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define GRAVITY 9.81

typedef struct {
    int cells;
    double spacing;
    double *bed, *drag;
    double *depth, *flow, *peak;
    double *mass_flux, *momentum_flux;
} Canal;

static volatile int cell_count = 320, step_count = 110;
static unsigned seed = 4177;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static void survey(Canal *c) {
    double level = 0;
    for (int i = 0; i < c->cells; i++) {
        level -= 0.001 + (next_random() % 100 - 50) * 0.0001;
        c->bed[i] = level;
        c->drag[i] = 0.004 + next_random() % 50 * 0.0001;
    }
}

static void fill(Canal *c, int gate, double upper, double lower) {
    for (int i = 0; i < c->cells; i++) {
        c->depth[i] = (i < gate ? upper : lower) - c->bed[i];
        c->flow[i] = 0;
        c->peak[i] = c->depth[i];
    }
}

static double stable_step(const Canal *c) {
    double fastest = 0;
    for (int i = 0; i < c->cells; i++) {
        double speed = fabs(c->flow[i] / c->depth[i]) + sqrt(GRAVITY * c->depth[i]);
        if (speed > fastest)
            fastest = speed;
    }
    return 0.8 * c->spacing / fastest;
}

static double pressure(double depth) {
    return 0.5 * GRAVITY * depth * depth;
}

/* HLL fluxes. Face i lies between cells i - 1 and i; both ends are walls. */
static void compute_fluxes(Canal *c) {
    int n = c->cells;
    for (int i = 1; i < n; i++) {
        double hl = c->depth[i - 1], hr = c->depth[i];
        double ql = c->flow[i - 1], qr = c->flow[i];
        double ul = ql / hl, ur = qr / hr;
        double wave = sqrt(GRAVITY * 0.5 * (hl + hr));
        double slow = 0.5 * (ul + ur) - wave, fast = 0.5 * (ul + ur) + wave;
        double fl = ql * ul + pressure(hl), fr = qr * ur + pressure(hr);
        if (slow >= 0) {
            c->mass_flux[i] = ql;
            c->momentum_flux[i] = fl;
        } else if (fast <= 0) {
            c->mass_flux[i] = qr;
            c->momentum_flux[i] = fr;
        } else {
            c->mass_flux[i] = (fast * ql - slow * qr + slow * fast * (hr - hl)) / (fast - slow);
            c->momentum_flux[i] = (fast * fl - slow * fr + slow * fast * (qr - ql)) / (fast - slow);
        }
    }
    c->mass_flux[0] = c->mass_flux[n] = 0;
    c->momentum_flux[0] = pressure(c->depth[0]);
    c->momentum_flux[n] = pressure(c->depth[n - 1]);
}

static void advance(Canal *c, double dt) {
    for (int i = 0; i < c->cells; i++) {
        c->depth[i] -= dt / c->spacing * (c->mass_flux[i + 1] - c->mass_flux[i]);
        c->flow[i] -= dt / c->spacing * (c->momentum_flux[i + 1] - c->momentum_flux[i]);
        if (c->depth[i] > c->peak[i])
            c->peak[i] = c->depth[i];
    }
    for (int i = 1; i < c->cells - 1; i++) {
        double h = c->depth[i];
        double slope = (c->bed[i + 1] - c->bed[i - 1]) / (2 * c->spacing);
        double q = c->flow[i] - dt * GRAVITY * h * slope;
        c->flow[i] = q / (1 + dt * c->drag[i] * fabs(q) / (h * h));
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = cell_count, steps = step_count;
    Canal c = {.cells = n, .spacing = 5.0};
    double **fields[] = {&c.bed, &c.drag, &c.depth, &c.flow, &c.peak, &c.mass_flux, &c.momentum_flux};
    size_t field_count = sizeof fields / sizeof *fields;
    for (size_t f = 0; f < field_count; f++)
        *fields[f] = calloc(n + 1, sizeof(double));
    survey(&c);

    unsigned long long sum = 0;
    double elapsed = 0, discharge = 0, mean_peak = 0;
    for (int r = 0; r < reps; r++) {
        fill(&c, n / 3, 4.5, 0.4);
        elapsed = discharge = mean_peak = 0;
        for (int s = 0; s < steps; s++) {
            double dt = stable_step(&c);
            compute_fluxes(&c);
            advance(&c, dt);
            discharge += dt * c.mass_flux[n / 2];
            elapsed += dt;
        }
        for (int i = 0; i < n; i++)
            mean_peak += c.peak[i] / n;
        sum = sum * 1000003 + (long long)floor(10 * (elapsed + discharge + mean_peak));
    }
    printf("seconds %.1f discharge %.1f mean peak %.2f\n", elapsed, discharge, mean_peak);
    printf("%llu\n", sum);
    for (size_t f = 0; f < field_count; f++)
        free(*fields[f]);
    return 0;
}
