/* A car configurator: compiles rules about options into a binary decision diagram and counts valid builds. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUCKETS = 4096, MEMO_SIZE = 2048, MAX_NODES = 40000 };
enum op { AND, OR, XOR };

typedef struct node {
    int option;
    unsigned id;
    struct node *without, *with, *next;
    int64_t builds;
} Node;

typedef struct {
    const Node *a, *b;
    enum op op;
    Node *result;
} Memo;

typedef struct {
    Node *nodes, *no, *yes;
    unsigned used;
    Node *bucket[BUCKETS];
    Memo memo[MEMO_SIZE];
} Diagram;

typedef struct {
    enum { REQUIRES, EXCLUDES, NEEDS_EITHER, EXACTLY_ONE } kind;
    int option[3];
} Rule;

static volatile int option_count = 60, rule_count = 50;
static unsigned seed = 1986;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static void reset(Diagram *d, int options) {
    for (int i = 0; i < BUCKETS; i++)
        d->bucket[i] = NULL;
    for (int i = 0; i < MEMO_SIZE; i++)
        d->memo[i].a = NULL;
    d->no = &d->nodes[0];
    d->yes = &d->nodes[1];
    *d->no = (Node){.option = options, .id = 0, .builds = 0};
    *d->yes = (Node){.option = options, .id = 1, .builds = 1};
    d->used = 2;
}

static unsigned mix(unsigned a, unsigned b, unsigned c) {
    unsigned h = a * 12582917u + b * 4256249u + c * 741457u;
    return h ^ h >> 13;
}

static Node *decision(Diagram *d, int option, Node *without, Node *with) {
    if (without == with)
        return with;
    Node **head = &d->bucket[mix(option, without->id, with->id) % BUCKETS];
    for (Node *n = *head; n; n = n->next)
        if (n->option == option && n->without == without && n->with == with)
            return n;
    if (d->used == MAX_NODES) {
        fputs("diagram too large\n", stderr);
        exit(1);
    }
    Node *n = &d->nodes[d->used];
    *n = (Node){option, d->used, without, with, *head, -1};
    d->used++;
    return *head = n;
}

static Node *combine(Diagram *d, enum op op, Node *a, Node *b) {
    if (a->id > b->id) {
        Node *t = a;
        a = b;
        b = t;
    }
    if (a == b)
        return op == XOR ? d->no : a;
    if (a == d->no)
        return op == AND ? a : b;
    if (a == d->yes && op != XOR)
        return op == AND ? b : a;
    Memo *m = &d->memo[mix(op, a->id, b->id) % MEMO_SIZE];
    if (m->a == a && m->b == b && m->op == op)
        return m->result;
    int top = a->option < b->option ? a->option : b->option;
    Node *without = combine(d, op, a->option == top ? a->without : a, b->option == top ? b->without : b);
    Node *with = combine(d, op, a->option == top ? a->with : a, b->option == top ? b->with : b);
    *m = (Memo){a, b, op, decision(d, top, without, with)};
    return m->result;
}

static Node *negate(Diagram *d, Node *a) {
    return combine(d, XOR, a, d->yes);
}

static Node *compile_rule(Diagram *d, const Rule *rule) {
    Node *x[3];
    for (int k = 0; k < 3; k++)
        x[k] = decision(d, rule->option[k], d->no, d->yes);
    switch (rule->kind) {
    case REQUIRES:
        return combine(d, OR, negate(d, x[0]), x[1]);
    case EXCLUDES:
        return negate(d, combine(d, AND, x[0], x[2]));
    case NEEDS_EITHER:
        return combine(d, OR, combine(d, OR, negate(d, x[0]), x[1]), x[2]);
    default: {
        Node *odd = combine(d, XOR, combine(d, XOR, x[0], x[1]), x[2]);
        return combine(d, AND, odd, negate(d, combine(d, AND, x[0], x[1])));
    }
    }
}

/* Ways to choose the options from this node's onwards. */
static int64_t count_below(Node *n) {
    if (n->builds < 0) {
        int64_t without = count_below(n->without) << (n->without->option - n->option - 1);
        int64_t with = count_below(n->with) << (n->with->option - n->option - 1);
        n->builds = without + with;
    }
    return n->builds;
}

static int64_t count_builds(Node *n) {
    return count_below(n) << n->option;
}

int main(int argc, char **argv) {
    static Diagram d;
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int options = option_count, n = rule_count;
    Rule *rules = malloc(n * sizeof *rules);
    d.nodes = malloc(MAX_NODES * sizeof *d.nodes);
    for (int i = 0; i < n; i++) {
        rules[i].kind = next_random() % 7 % 4;
        rules[i].option[0] = next_random() % options;
        for (int k = 1; k < 3; k++)
            rules[i].option[k] = (rules[i].option[k - 1] + 1 + next_random() % 3) % options;
    }

    unsigned long long sum = 0;
    int64_t builds = 0;
    for (int r = 0; r < reps; r++) {
        reset(&d, options);
        Node *valid = d.yes;
        for (int i = 0; i < n; i++)
            valid = combine(&d, AND, valid, compile_rule(&d, &rules[i]));
        builds = count_builds(valid);
        for (int o = 0; o < options; o += 6) {
            Node *chosen = decision(&d, o, d.no, d.yes);
            sum = sum * 1000003 + count_builds(combine(&d, AND, valid, chosen));
        }
    }
    printf("builds %lld nodes %u\n", (long long)builds, d.used);
    printf("%llu\n", sum);
    free(rules);
    free(d.nodes);
    return 0;
}
