/* Matches file names against shell-style patterns with stars, question marks and character ranges. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const patterns[] = {"*.c", "*ab*.[ch]", "[a-c]*/*.txt", "*/*/*", "??d*e?.*", "*[e-f][a-b]*c*.o"};
static const char *const suffixes[] = {".c", ".h", ".o", ".txt", ".json"};

static volatile size_t name_count = 900, pattern_count = 6;
static unsigned seed = 7741;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
bool matches(const char *pattern, const char *name) {
    const char *after_star = NULL, *retry = NULL;
    while (*name != '\0') {
        bool ok = false;
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = name;
            continue;
        }
        if (*pattern == '[') {
            for (pattern++; *pattern != ']'; pattern++) {
                char low = *pattern;
                if (pattern[1] == '-')
                    pattern += 2;
                if (*name >= low && *name <= *pattern)
                    ok = true;
            }
        } else {
            ok = *pattern == '?' || *pattern == *name;
        }
        if (ok) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    while (*pattern == '*')
        pattern++;
    return *pattern == '\0';
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t n = name_count, count = pattern_count;
    char (*names)[40] = malloc(n * sizeof *names);
    for (size_t i = 0; i < n; i++) {
        int length = 6 + next_random() % 24;
        for (int k = 0; k < length; k++)
            names[i][k] = next_random() % 12 == 0 ? '/' : (char)('a' + next_random() % 6);
        strcpy(names[i] + length, suffixes[next_random() % 5]);
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++)
        for (size_t i = 0; i < n; i++)
            for (size_t k = 0; k < count; k++)
                sum = sum * 1000003 + matches(patterns[k], names[i]);
    printf("%llu\n", sum);
    free(names);
    return 0;
}
