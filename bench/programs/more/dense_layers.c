/* Forward passes of a small fully connected neural network with rectified hidden layers. */
#include <stdio.h>
#include <stdlib.h>

struct layer {
    int inputs, outputs, rectify;
    float *weights, *bias;
};

static volatile int widths[4] = {64, 48, 24, 10}, sample_count = 40;
static unsigned seed = 1693;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static float random_float(void) {
    return next_random() / 65536.0f - 0.5f;
}

__attribute__((noinline))
void forward(const struct layer *l, const float *in, float *out, int batch) {
    for (int b = 0; b < batch; b++) {
        for (int o = 0; o < l->outputs; o++) {
            float total = l->bias[o];
            for (int i = 0; i < l->inputs; i++)
                total += l->weights[o * l->inputs + i] * in[b * l->inputs + i];
            if (l->rectify && total < 0.0f)
                total = 0.0f;
            out[b * l->outputs + o] = total;
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int batch = sample_count;
    static float weights[3][64 * 64], bias[3][64], activation[4][64 * 64];
    struct layer net[3];
    for (int k = 0; k < 3; k++) {
        net[k] = (struct layer){widths[k], widths[k + 1], k < 2, weights[k], bias[k]};
        for (int i = 0; i < net[k].inputs * net[k].outputs; i++)
            weights[k][i] = random_float();
        for (int o = 0; o < net[k].outputs; o++)
            bias[k][o] = random_float();
    }
    for (int i = 0; i < batch * net[0].inputs; i++)
        activation[0][i] = random_float();

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int k = 0; k < 3; k++)
            forward(&net[k], activation[k], activation[k + 1], batch);
        for (int i = 0; i < batch * net[2].outputs; i++)
            sum = sum * 1000003 + (int)(activation[3][i] * 65536.0f);
    }
    printf("%llu\n", sum);
    return 0;
}
