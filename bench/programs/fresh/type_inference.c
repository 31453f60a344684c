/* Infers the types of small functional programs by unification, and counts those that have none. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_DEPTH = 6, MAX_TYPES = 4096 };

typedef struct expr {
    enum { NUMBER, NAME, LAMBDA, APPLY, TUPLE, FIRST, ADD, LET } kind;
    int name;
    struct expr *a, *b;
} Expr;

typedef struct type {
    enum { UNKNOWN, INTEGER, FUNCTION, PAIR } kind;
    struct type *same_as, *left, *right;
} Type;

typedef struct scope {
    int name;
    Type *type;
    const struct scope *outer;
} Scope;

typedef struct {
    Type types[MAX_TYPES];
    int used, errors;
} Checker;

static volatile int program_count = 1100;
static unsigned seed = 1978;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static Expr *random_expr(int depth, int names) {
    static const int inner[] = {LAMBDA, LAMBDA, LAMBDA, APPLY, TUPLE, TUPLE, TUPLE, FIRST, ADD, LET, LET, LET};
    Expr *e = calloc(1, sizeof *e);
    if (depth == 0 || (depth < MAX_DEPTH - 1 && next_random() % 6 == 0)) {
        e->kind = names && next_random() % 5 ? NAME : NUMBER;
        e->name = names ? next_random() % names : 0;
        return e;
    }
    e->kind = inner[next_random() % 12];
    e->name = names;
    bool wants_leaf = e->kind == APPLY || e->kind == FIRST || e->kind == ADD;
    e->a = random_expr(wants_leaf ? 0 : depth - 1, names + (e->kind == LAMBDA));
    if (e->kind != LAMBDA && e->kind != FIRST)
        e->b = random_expr(e->kind == ADD ? 0 : depth - 1, names + (e->kind == LET));
    return e;
}

static void free_expr(Expr *e) {
    if (!e)
        return;
    free_expr(e->a);
    free_expr(e->b);
    free(e);
}

static Type *make(Checker *c, int kind, Type *left, Type *right) {
    if (c->used == MAX_TYPES) {
        fputs("too many types\n", stderr);
        exit(1);
    }
    c->types[c->used] = (Type){kind, NULL, left, right};
    return &c->types[c->used++];
}

static Type *resolve(Type *t) {
    if (!t->same_as)
        return t;
    return t->same_as = resolve(t->same_as);
}

static bool occurs(const Type *unknown, Type *t) {
    t = resolve(t);
    return t == unknown || (t->left && (occurs(unknown, t->left) || occurs(unknown, t->right)));
}

static bool unify(Type *a, Type *b) {
    a = resolve(a);
    b = resolve(b);
    if (a == b)
        return true;
    if (a->kind == UNKNOWN) {
        if (occurs(a, b))
            return false;
        a->same_as = b;
        return true;
    }
    if (b->kind == UNKNOWN)
        return unify(b, a);
    if (a->kind != b->kind)
        return false;
    return a->kind == INTEGER || (unify(a->left, b->left) && unify(a->right, b->right));
}

static void expect(Checker *c, Type *found, Type *wanted) {
    if (!unify(found, wanted))
        c->errors++;
}

static Type *infer(Checker *c, const Expr *e, const Scope *scope) {
    switch (e->kind) {
    case NUMBER:
        return make(c, INTEGER, NULL, NULL);
    case NAME:
        for (; scope; scope = scope->outer)
            if (scope->name == e->name)
                return scope->type;
        break;
    case LAMBDA: {
        Scope inner = {e->name, make(c, UNKNOWN, NULL, NULL), scope};
        return make(c, FUNCTION, inner.type, infer(c, e->a, &inner));
    }
    case APPLY: {
        Type *callee = infer(c, e->a, scope), *argument = infer(c, e->b, scope);
        Type *result = make(c, UNKNOWN, NULL, NULL);
        expect(c, callee, make(c, FUNCTION, argument, result));
        return result;
    }
    case TUPLE: {
        Type *left = infer(c, e->a, scope);
        return make(c, PAIR, left, infer(c, e->b, scope));
    }
    case FIRST: {
        Type *whole = infer(c, e->a, scope), *part = make(c, UNKNOWN, NULL, NULL);
        expect(c, whole, make(c, PAIR, part, make(c, UNKNOWN, NULL, NULL)));
        return part;
    }
    case ADD: {
        Type *integer = make(c, INTEGER, NULL, NULL);
        expect(c, infer(c, e->a, scope), integer);
        expect(c, infer(c, e->b, scope), integer);
        return integer;
    }
    case LET: {
        Scope inner = {e->name, infer(c, e->a, scope), scope};
        return infer(c, e->b, &inner);
    }
    }
    c->errors++;
    return make(c, UNKNOWN, NULL, NULL);
}

static unsigned fingerprint(const Checker *c, Type *t) {
    t = resolve(t);
    if (t->kind == UNKNOWN)
        return 7 + (unsigned)(t - c->types);
    if (t->kind == INTEGER)
        return 1;
    unsigned left = fingerprint(c, t->left);
    return (left * 31 + fingerprint(c, t->right)) * 17 + t->kind;
}

int main(int argc, char **argv) {
    static Checker checker;
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = program_count;
    Expr **programs = malloc(n * sizeof *programs);
    for (int i = 0; i < n; i++)
        programs[i] = random_expr(MAX_DEPTH, 0);

    unsigned long long sum = 0;
    int rejected = 0;
    for (int r = 0; r < reps; r++) {
        rejected = 0;
        for (int i = 0; i < n; i++) {
            checker.used = checker.errors = 0;
            Type *t = infer(&checker, programs[i], NULL);
            rejected += checker.errors > 0;
            sum = sum * 1000003 + fingerprint(&checker, t) + checker.errors;
        }
    }
    printf("programs %d rejected %d\n", n, rejected);
    printf("%llu\n", sum);
    for (int i = 0; i < n; i++)
        free_expr(programs[i]);
    free(programs);
    return 0;
}
