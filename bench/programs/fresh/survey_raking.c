/* Weights an opinion poll to match census shares by raking, with jackknife errors for its estimates. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { TRAITS = 4, MAX_LEVELS = 12, QUESTIONS = 8, GROUPS = 5 };

struct respondent {
    unsigned char level[TRAITS];
    int group;
    double design_weight;
    float answer[QUESTIONS];
};

struct margin {
    int levels;
    double share[MAX_LEVELS];
};

static volatile int respondent_count = 1100, round_count = 6;
static unsigned seed = 31337;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static void make_census(struct margin *census) {
    static const int levels[TRAITS] = {2, 7, 12, 5};
    for (int t = 0; t < TRAITS; t++) {
        double total = 0;
        census[t].levels = levels[t];
        for (int l = 0; l < levels[t]; l++) {
            census[t].share[l] = 40 + next_random() % 60;
            total += census[t].share[l];
        }
        for (int l = 0; l < levels[t]; l++)
            census[t].share[l] /= total;
    }
}

static void interview(struct respondent *p, int index, const struct margin *census) {
    for (int t = 0; t < TRAITS; t++)
        p->level[t] = (unsigned char)(next_random() % census[t].levels);
    p->group = index % GROUPS;
    p->design_weight = 0.5 + next_random() % 128 / 64.0;
    for (int q = 0; q < QUESTIONS; q++)
        p->answer[q] = (float)(next_random() % 60 + 3 * p->level[q % TRAITS]);
}

static void match_margin(const struct respondent *people, double *weight, int n, int trait,
                         const struct margin *target) {
    double seen[MAX_LEVELS] = {0}, factor[MAX_LEVELS];
    for (int i = 0; i < n; i++)
        seen[people[i].level[trait]] += weight[i];
    for (int l = 0; l < target->levels; l++)
        factor[l] = seen[l] > 0 ? target->share[l] * n / seen[l] : 1;
    for (int i = 0; i < n; i++)
        weight[i] *= factor[people[i].level[trait]];
}

static void trim(double *weight, int n, double cap) {
    double total = 0;
    for (int i = 0; i < n; i++) {
        if (weight[i] > cap)
            weight[i] = cap;
        total += weight[i];
    }
    for (int i = 0; i < n; i++)
        weight[i] *= n / total;
}

static void rake(const struct respondent *people, double *weight, int n, const struct margin *census,
                 int left_out, int rounds) {
    for (int i = 0; i < n; i++)
        weight[i] = people[i].group == left_out ? 0 : people[i].design_weight;
    for (int round = 0; round < rounds; round++) {
        for (int t = 0; t < TRAITS; t++)
            match_margin(people, weight, n, t, &census[t]);
        trim(weight, n, 3.0);
    }
}

/* Fills in the weighted mean of each answer and returns the effective size of the sample. */
static double estimate(const struct respondent *people, const double *weight, int n, double *mean) {
    double total = 0, squares = 0;
    for (int q = 0; q < QUESTIONS; q++)
        mean[q] = 0;
    for (int i = 0; i < n; i++) {
        total += weight[i];
        squares += weight[i] * weight[i];
        for (int q = 0; q < QUESTIONS; q++)
            mean[q] += weight[i] * people[i].answer[q];
    }
    for (int q = 0; q < QUESTIONS; q++)
        mean[q] /= total;
    return total * total / squares;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = respondent_count, rounds = round_count;
    struct margin census[TRAITS];
    struct respondent *people = malloc(n * sizeof *people);
    double *weight = malloc(n * sizeof *weight);
    make_census(census);
    for (int i = 0; i < n; i++)
        interview(&people[i], i, census);

    unsigned long long sum = 0;
    double mean[QUESTIONS] = {0}, error[QUESTIONS] = {0}, effective = 0;
    for (int r = 0; r < reps; r++) {
        double replicate[QUESTIONS], spread[QUESTIONS] = {0};
        rake(people, weight, n, census, -1, rounds);
        effective = estimate(people, weight, n, mean);
        for (int g = 0; g < GROUPS; g++) {
            rake(people, weight, n, census, g, rounds);
            estimate(people, weight, n, replicate);
            for (int q = 0; q < QUESTIONS; q++)
                spread[q] += (replicate[q] - mean[q]) * (replicate[q] - mean[q]);
        }
        for (int q = 0; q < QUESTIONS; q++) {
            error[q] = sqrt(spread[q] * (GROUPS - 1) / GROUPS);
            sum = sum * 1000003 + (long long)floor(100 * (mean[q] + error[q]));
        }
    }
    printf("effective size %.1f first answer %.2f error %.2f\n", effective, mean[0], error[0]);
    printf("%llu\n", sum);
    free(people);
    free(weight);
    return 0;
}
