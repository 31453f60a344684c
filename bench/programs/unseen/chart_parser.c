/* CYK chart parsing: the cheapest derivation of each sentence under a weighted context-free grammar. */
#include <stdio.h>
#include <stdlib.h>

enum { NO_PARSE = 1 << 28 };

struct rule {
    unsigned char parent, left, right;
    short cost;
};

struct grammar {
    int symbol_count, rule_count;
    struct rule *rules;
};

static volatile int symbol_count = 12, rule_count = 40, sentence_length = 17, sentence_count = 3;
static unsigned seed = 6067;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
int parse(const struct grammar *g, const unsigned char *words, int n, int *chart) {
    int symbols = g->symbol_count;
    for (int i = 0; i < n; i++)
        for (int s = 0; s < symbols; s++)
            chart[(i * n + i) * symbols + s] = s == words[i] % symbols || s == words[i] / symbols ? s : NO_PARSE;
    for (int span = 2; span <= n; span++) {
        for (int first = 0; first + span <= n; first++) {
            int last = first + span - 1;
            int *whole = chart + (first * n + last) * symbols;
            for (int s = 0; s < symbols; s++)
                whole[s] = NO_PARSE;
            for (int split = first; split < last; split++) {
                const int *left = chart + (first * n + split) * symbols;
                const int *right = chart + ((split + 1) * n + last) * symbols;
                for (int k = 0; k < g->rule_count; k++) {
                    const struct rule *r = &g->rules[k];
                    if (left[r->left] == NO_PARSE || right[r->right] == NO_PARSE)
                        continue;
                    int cost = left[r->left] + right[r->right] + r->cost;
                    if (cost < whole[r->parent])
                        whole[r->parent] = cost;
                }
            }
        }
    }
    return chart[(n - 1) * symbols];
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int symbols = symbol_count, rules = rule_count, n = sentence_length, sentences = sentence_count;
    struct grammar g = {symbols, rules, malloc(sizeof(struct rule) * rules)};
    unsigned char *words = malloc(n);
    int *chart = calloc(n * n * symbols, sizeof(int));
    for (int k = 0; k < rules; k++) {
        g.rules[k].parent = (unsigned char)(k % symbols);
        g.rules[k].left = (unsigned char)(next_random() % symbols);
        g.rules[k].right = (unsigned char)(next_random() % symbols);
        g.rules[k].cost = (short)(1 + next_random() % 90);
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int s = 0; s < sentences; s++) {
            for (int i = 0; i < n; i++)
                words[i] = (unsigned char)(next_random() % (symbols * symbols));
            sum = sum * 1000003 + parse(&g, words, n, chart);
            for (int i = 0; i < n * symbols; i++)
                sum = sum * 1000003 + chart[i];
        }
    }
    printf("%llu\n", sum);
    free(g.rules);
    free(words);
    free(chart);
    return 0;
}
