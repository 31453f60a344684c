/* The likeliest path through a hidden Markov model, in fixed-point log probabilities. */
#include <stdio.h>
#include <stdlib.h>

static volatile int state_count = 22, symbol_count = 16, step_count = 300;

struct Model {
    int states, symbols;
    const int *move, *emit;
};

__attribute__((noinline))
int decode(const struct Model *model, const unsigned char *seen, int steps, int *scores, unsigned char *came_from,
           unsigned char *path) {
    for (int s = 0; s < model->states; s++)
        scores[s] = model->emit[s * model->symbols + seen[0]];
    for (int t = 1; t < steps; t++) {
        for (int s = 0; s < model->states; s++) {
            int best = 0, least = 1 << 30;
            for (int p = 0; p < model->states; p++) {
                int score = scores[(t - 1) * model->states + p] + model->move[p * model->states + s];
                if (score < least) {
                    least = score;
                    best = p;
                }
            }
            scores[t * model->states + s] = least + model->emit[s * model->symbols + seen[t]];
            came_from[t * model->states + s] = (unsigned char)best;
        }
    }
    int state = 0;
    for (int s = 1; s < model->states; s++)
        if (scores[(steps - 1) * model->states + s] < scores[(steps - 1) * model->states + state])
            state = s;
    int score = scores[(steps - 1) * model->states + state];
    for (int t = steps - 1; t > 0; t--) {
        path[t] = (unsigned char)state;
        state = came_from[t * model->states + state];
    }
    path[0] = (unsigned char)state;
    return score;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1, states = state_count, symbols = symbol_count, steps = step_count;
    int *move = malloc(sizeof(int) * states * states), *emit = malloc(sizeof(int) * states * symbols);
    int *scores = malloc(sizeof(int) * states * steps);
    unsigned char *seen = malloc(steps), *came_from = malloc(states * steps), *path = malloc(steps);
    unsigned seed = 7919, sum = 0;
    for (int i = 0; i < states * states; i++)
        move[i] = (seed = seed * 1664525u + 1013904223u) >> 22;
    for (int i = 0; i < states * symbols; i++)
        emit[i] = (seed = seed * 1664525u + 1013904223u) >> 22;
    struct Model model = {states, symbols, move, emit};
    for (int r = 0; r < reps; r++) {
        for (int t = 0; t < steps; t++)
            seen[t] = (unsigned char)(((seed = seed * 1664525u + 1013904223u) >> 16) % symbols);
        sum = sum * 31 + decode(&model, seen, steps, scores, came_from, path);
        for (int t = 0; t < steps; t++)
            sum = sum * 31 + path[t];
    }
    printf("%u\n", sum);
    return 0;
}
