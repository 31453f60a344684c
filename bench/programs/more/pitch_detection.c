/* Finds the pitch period of each audio frame from its normalised squared-difference function. */
#include <stdio.h>
#include <stdlib.h>

static volatile size_t frame_length = 200, frame_count = 8, lag_count = 96;
static unsigned seed = 2683;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void difference_function(const float *x, size_t n, float *diff, size_t lags) {
    for (size_t lag = 1; lag < lags; lag++) {
        diff[lag] = 0.0f;
        for (size_t i = 0; i < n; i++) {
            float delta = x[i] - x[i + lag];
            diff[lag] += delta * delta;
        }
    }
}

__attribute__((noinline))
float pick_period(float *diff, size_t lags, float threshold) {
    float running = 0.0f;
    diff[0] = 1.0f;
    for (size_t lag = 1; lag < lags; lag++) {
        running += diff[lag];
        diff[lag] = running > 0.0f ? diff[lag] * lag / running : 1.0f;
    }
    for (size_t lag = 2; lag + 1 < lags; lag++) {
        if (diff[lag] >= threshold)
            continue;
        while (lag + 2 < lags && diff[lag + 1] < diff[lag])
            lag++;
        float curve = diff[lag - 1] - 2.0f * diff[lag] + diff[lag + 1];
        return curve > 1e-6f ? lag + 0.5f * (diff[lag - 1] - diff[lag + 1]) / curve : (float)lag;
    }
    return 0.0f;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t n = frame_length, frames = frame_count, lags = lag_count, total = n * frames + lags;
    float *signal = malloc(total * sizeof *signal), *diff = malloc(lags * sizeof *diff);
    float phase = 0.0f;
    for (size_t i = 0; i < total; i++) {
        float noise = (next_random() - 32768) / 32768.0f;
        phase += 1.0f / (28 + 7 * (i / n));
        if (phase >= 1.0f)
            phase -= 1.0f;
        signal[i] = i / n == 5 ? noise : 8.0f * phase * (1.0f - phase) - 1.3f + 0.1f * noise;
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (size_t f = 0; f < frames; f++) {
            difference_function(signal + f * n, n, diff, lags);
            sum = sum * 1000003 + (long long)(pick_period(diff, lags, 0.2f) * 4096.0f);
            for (size_t lag = 0; lag < lags; lag++)
                sum = sum * 1000003 + (long long)(diff[lag] * 65536.0f);
        }
    }
    printf("%llu\n", sum);
    free(signal);
    free(diff);
    return 0;
}
