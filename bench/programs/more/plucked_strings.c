/* Karplus-Strong synthesis of a strummed chord, panned to stereo and clipped to 16-bit samples. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK 128

typedef struct {
    float line[256];
    unsigned period, position;
    float decay, pan;
} Voice;

static volatile unsigned voice_count = 6, block_count = 64;
static unsigned seed = 6053;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void render_voice(Voice *v, float *mix, unsigned frames) {
    while (frames--) {
        unsigned next = (v->position + 1) % v->period;
        float sample = v->line[v->position];
        v->line[v->position] = v->decay * 0.5f * (sample + v->line[next]);
        v->position = next;
        *mix++ += sample * (1.0f - v->pan);
        *mix++ += sample * v->pan;
    }
}

__attribute__((noinline))
void to_pcm(const float *mix, short *out, unsigned count, float gain, unsigned *clipped) {
    for (unsigned i = 0; i < count; i++) {
        float s = mix[i] * gain * 32767.0f;
        if (s > 32767.0f || s < -32768.0f) {
            s = s > 0.0f ? 32767.0f : -32768.0f;
            ++*clipped;
        }
        out[i] = (short)s;
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    unsigned count = voice_count, blocks = block_count;
    Voice plucked[count], voices[count];
    for (unsigned k = 0; k < count; k++) {
        plucked[k] = (Voice){.period = 720 / (k + 3), .decay = 0.996f - 0.002f * k, .pan = (k + 0.5f) / count};
        for (unsigned i = 0; i < plucked[k].period; i++)
            plucked[k].line[i] = (next_random() - 32768) / 32768.0f;
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        unsigned clipped = 0;
        memcpy(voices, plucked, sizeof voices);
        for (unsigned b = 0; b < blocks; b++) {
            float mix[2 * BLOCK] = {0};
            short pcm[2 * BLOCK];
            for (unsigned k = 0; k < count && 2 * k <= b; k++)
                render_voice(&voices[k], mix, BLOCK);
            to_pcm(mix, pcm, 2 * BLOCK, 8.0f / count, &clipped);
            for (unsigned i = 0; i < 2 * BLOCK; i++)
                sum = sum * 1000003 + pcm[i];
        }
        sum += clipped;
    }
    printf("%llu\n", sum);
    return 0;
}
