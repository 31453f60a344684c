/* Breaks a text into lines with the least total squared slack, then pads the lines to full width. */
#include <stdio.h>
#include <stdlib.h>

#define MAX_WORDS 4096

static const char *word[MAX_WORDS];
static int length[MAX_WORDS], badness[MAX_WORDS + 1], next_line[MAX_WORDS], words;

static volatile int word_count = 2000, narrowest = 32, widest = 80;
static unsigned seed = 1459;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void choose_breaks(const char *text, int width) {
    for (words = 0; *text; words++) {
        word[words] = text;
        while (*text && *text != ' ')
            text++;
        length[words] = (int)(text - word[words]);
        while (*text == ' ')
            text++;
    }
    badness[words] = 0;
    for (int i = words - 1; i >= 0; i--) {
        int used = -1;
        for (int j = i; j < words; j++) {
            used += length[j] + 1;
            if (used > width)
                break;
            int cost = j == words - 1 ? 0 : (width - used) * (width - used) + badness[j + 1];
            if (j == i || cost < badness[i]) {
                badness[i] = cost;
                next_line[i] = j + 1;
            }
        }
    }
}

__attribute__((noinline))
char *justify(char *out, int width) {
    for (int first = 0; first < words; first = next_line[first]) {
        int end = next_line[first], spare = width;
        for (int i = first; i < end; i++)
            spare -= length[i];
        for (int i = first; i < end; i++) {
            for (int k = 0; k < length[i]; k++)
                *out++ = word[i][k];
            for (int gap = i + 1 < end ? spare / (end - 1 - i) : 0; gap > 0; gap--, spare--)
                *out++ = ' ';
        }
        *out++ = '\n';
    }
    return out;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = word_count, low = narrowest, high = widest;
    char text[n * 11 + 1], page[n * 24], *p = text;
    for (int i = 0; i < n; i++, *p++ = ' ')
        for (int k = 1 + next_random() % 10; k > 0; k--)
            *p++ = (char)('a' + next_random() % 26);
    *p = '\0';
    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int width = low; width <= high; width += 24) {
            choose_breaks(text, width);
            for (const char *c = page, *end = justify(page, width); c < end; c++)
                sum = sum * 1000003 + (unsigned char)*c;
        }
    }
    printf("%llu\n", sum);
    return 0;
}
