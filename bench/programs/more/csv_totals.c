/* Parses comma-separated text with quoted labels and decimal numbers, keeping totals for each column. */
#include <stdio.h>
#include <stdlib.h>

#define COLUMNS 6

struct column { unsigned numbers, letters; double total; };

static volatile int row_count = 1700;
static unsigned seed = 9348;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
int parse(const char *p, struct column *columns, char separator) {
    int rows = 0, field = 0;
    for (; *p; p++) {
        struct column *c = &columns[field];
        if (*p == '"') {
            for (p++; *p && *p != '"'; p++)
                c->letters++;
            if (*p++ != '"')
                return -1;
        } else if (*p != separator && *p != '\n') {
            double value = 0.0, divisor = *p == '-' ? -1.0 : 1.0;
            if (*p == '-')
                p++;
            while (*p >= '0' && *p <= '9')
                value = value * 10.0 + (*p++ - '0');
            if (*p == '.')
                for (p++; *p >= '0' && *p <= '9'; divisor *= 10.0)
                    value = value * 10.0 + (*p++ - '0');
            c->total += value / divisor;
            c->numbers++;
        }
        if (*p == '\n') {
            rows++;
            field = 0;
        } else if (*p != separator || ++field == COLUMNS) {
            return -1;
        }
    }
    return rows;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int rows = row_count;
    char text[rows * COLUMNS * 20 + 1], *p = text;
    for (int i = 0; i < rows * COLUMNS; i++) {
        int column = i % COLUMNS, length = 1 + next_random() % 7;
        if (column == 0) {
            *p++ = '"';
            for (int k = 0; k < 2 * length; k++)
                *p++ = "abcdefghijklmn ,"[next_random() % 16];
            *p++ = '"';
        } else if (next_random() % 12 != 0) {
            if (next_random() % 4 == 0)
                *p++ = '-';
            for (int k = 0; k < length + column % 2 * 3; k++)
                *p++ = (char)(k == length ? '.' : '0' + next_random() % 10);
        }
        *p++ = column == COLUMNS - 1 ? '\n' : ',';
    }
    *p = '\0';

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct column columns[COLUMNS] = {{0, 0, 0.0}};
        sum += parse(text, columns, ',');
        for (struct column *c = columns; c < columns + COLUMNS; c++)
            sum = sum * 1000003 + c->numbers + c->letters + (long long)(c->total * 100.0);
    }
    printf("%llu\n", sum);
    return 0;
}
