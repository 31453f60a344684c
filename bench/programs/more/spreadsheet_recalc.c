/* Recalculates a sheet of formulas, parsing each by recursive descent when its value is first needed. */
#include <stdio.h>
#include <stdlib.h>

#define COLUMNS 12
#define MAX_ROWS 400
#define MODULUS 1000000

struct cell {
    char formula[48];
    long long value;
    int known;
};

static struct cell sheet[MAX_ROWS][COLUMNS];

static volatile int row_count = 300;
static unsigned seed = 1193;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static long long expression(const char **p);

static long long value_of(int row, int col) {
    struct cell *c = &sheet[row][col];
    if (!c->known) {
        const char *p = c->formula;
        c->value = expression(&p) % MODULUS;
        c->known = 1;
    }
    return c->value;
}

static int number(const char **p) {
    int n = 0;
    while (**p >= '0' && **p <= '9')
        n = n * 10 + (*(*p)++ - '0');
    return n;
}

static long long factor(const char **p) {
    if (**p == '(') {
        ++*p;
        long long v = expression(p);
        ++*p;
        return v;
    }
    if (**p < 'A' || **p > 'Z')
        return number(p);
    int col = *(*p)++ - 'A';
    int first = number(p), last = first;
    if (**p == ':') { /* a range stands for its sum */
        ++*p;
        last = number(p);
    }
    long long total = 0;
    for (int row = first; row <= last; row++)
        total += value_of(row, col);
    return total;
}

static long long term(const char **p) {
    long long v = factor(p);
    while (**p == '*' || **p == '/') {
        char op = *(*p)++;
        long long rhs = factor(p);
        v = op == '*' ? v * rhs : rhs ? v / rhs : 0;
    }
    return v;
}

static long long expression(const char **p) {
    long long v = term(p);
    while (**p == '+' || **p == '-') {
        char op = *(*p)++;
        long long rhs = term(p);
        v = op == '+' ? v + rhs : v - rhs;
    }
    return v;
}

__attribute__((noinline))
unsigned long long recalculate(int rows) {
    unsigned long long sum = 0;
    for (int row = 0; row < rows; row++)
        for (int col = 0; col < COLUMNS; col++)
            sheet[row][col].known = 0;
    for (int row = rows - 1; row >= 0; row--)
        for (int col = 0; col < COLUMNS; col++)
            sum = sum * 1000003 + value_of(row, col);
    return sum;
}

static void invent(char *s, size_t size, int row) {
    int a = 'A' + next_random() % COLUMNS, b = 'A' + next_random() % COLUMNS;
    int k = 1 + next_random() % 999;
    if (row < 10 || next_random() % 5 == 0) {
        snprintf(s, size, "%d", k);
        return;
    }
    int near = row - 1 - next_random() % 10, far = next_random() % row;
    switch (next_random() % 4) {
    case 0: snprintf(s, size, "%c%d+%c%d-%d", a, near, b, far, k); break;
    case 1: snprintf(s, size, "(%c%d-%c%d)*%d/100", a, near, b, far, k); break;
    case 2: snprintf(s, size, "%c%d:%d/%d", a, near, row - 1, row - near); break;
    default: snprintf(s, size, "%c%d*%c%d+%d", a, near, b, far, k);
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int rows = row_count;
    for (int row = 0; row < rows; row++)
        for (int col = 0; col < COLUMNS; col++)
            invent(sheet[row][col].formula, sizeof sheet[row][col].formula, row);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++)
        sum = sum * 1000003 + recalculate(rows);
    printf("%llu\n", sum);
    return 0;
}
