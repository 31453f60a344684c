/* Kalman filter that follows position and velocity in space from noisy fixes, rejecting outliers. */
#include <stdio.h>
#include <stdlib.h>

enum { AXES = 3, STATES = 6 };

struct filter {
    double state[STATES], covariance[STATES][STATES], transition[STATES][STATES];
    double process_noise, sensor_noise, gate;
};

static volatile int fix_count = 300;
static unsigned seed = 5581;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void predict(struct filter *f) {
    double moved[STATES], product[STATES][STATES];
    for (int i = 0; i < STATES; i++) {
        moved[i] = 0;
        for (int j = 0; j < STATES; j++) {
            moved[i] += f->transition[i][j] * f->state[j];
            product[i][j] = 0;
            for (int k = 0; k < STATES; k++)
                product[i][j] += f->transition[i][k] * f->covariance[k][j];
        }
    }
    for (int i = 0; i < STATES; i++) {
        f->state[i] = moved[i];
        for (int j = 0; j <= i; j++) {
            double c = i == j ? f->process_noise : 0;
            for (int k = 0; k < STATES; k++)
                c += product[i][k] * f->transition[j][k];
            f->covariance[i][j] = f->covariance[j][i] = c;
        }
    }
}

__attribute__((noinline))
int correct(struct filter *f, const double *fix) {
    int rejected = 0;
    for (int a = 0; a < AXES; a++) {
        double error = fix[a] - f->state[a], variance = f->covariance[a][a] + f->sensor_noise, row[STATES];
        if (error * error > f->gate * variance) {
            rejected++;
            continue;
        }
        for (int j = 0; j < STATES; j++)
            row[j] = f->covariance[a][j];
        for (int i = 0; i < STATES; i++) {
            double gain = row[i] / variance;
            f->state[i] += gain * error;
            for (int j = 0; j < STATES; j++)
                f->covariance[i][j] -= gain * row[j];
        }
    }
    return rejected;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int fixes = fix_count;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct filter f = {{0}, {{0}}, {{0}}, 0.01, 0.4, 16};
        for (int i = 0; i < STATES; i++) {
            f.covariance[i][i] = 25;
            f.transition[i][i] = 1;
            if (i < AXES)
                f.transition[i][i + AXES] = 0.1;
        }
        for (int t = 0; t < fixes; t++) {
            double fix[AXES];
            for (int a = 0; a < AXES; a++) {
                double noise = (next_random() - 32768) / 32768.0;
                fix[a] = 0.2 * t * (a + 1) - 0.0004 * t * t + (next_random() < 2500 ? 30 * noise : noise);
            }
            predict(&f);
            sum = sum * 1000003 + correct(&f, fix);
            sum += (long long)(f.state[t % STATES] * 1000);
        }
    }
    printf("%llu\n", sum);
    return 0;
}
