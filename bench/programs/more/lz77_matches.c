/* Greedy LZ77 parsing of a text, finding the longest match in a sliding window through hash chains. */
#include <stdio.h>
#include <stdlib.h>

enum { HASH_SIZE = 1024, WINDOW = 4096, MIN_MATCH = 3, MAX_MATCH = 64 };

struct token { unsigned short distance, value; };

static int head[HASH_SIZE], previous[WINDOW];
static volatile int text_length = 16000, chain_limit = 12;
static unsigned seed = 3571;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static unsigned hash(const unsigned char *p) {
    return (p[0] * 961u + p[1] * 31u + p[2]) % HASH_SIZE;
}

__attribute__((noinline))
int parse(const unsigned char *text, int n, int max_chain, struct token *tokens) {
    int count = 0, pos = 0;
    for (int i = 0; i < HASH_SIZE; i++)
        head[i] = -1;
    while (pos < n) {
        int best = 0, from = 0, tries = max_chain;
        int candidate = pos + MIN_MATCH <= n ? head[hash(text + pos)] : -1;
        while (candidate >= 0 && pos - candidate < WINDOW && tries-- > 0) {
            int length = 0;
            while (length < MAX_MATCH && pos + length < n && text[candidate + length] == text[pos + length])
                length++;
            if (length > best) {
                best = length;
                from = candidate;
                if (best == MAX_MATCH)
                    break;
            }
            candidate = previous[candidate % WINDOW];
        }
        if (best >= MIN_MATCH) {
            tokens[count++] = (struct token){pos - from, best};
        } else {
            tokens[count++] = (struct token){0, text[pos]};
            best = 1;
        }
        for (; best > 0; best--, pos++) {
            if (pos + MIN_MATCH <= n) {
                unsigned h = hash(text + pos);
                previous[pos % WINDOW] = head[h];
                head[h] = pos;
            }
        }
    }
    return count;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = text_length;
    unsigned char words[120][10], text[n];
    struct token tokens[n];
    for (int w = 0; w < 120; w++)
        for (int i = 0; i < 10; i++)
            words[w][i] = (unsigned char)(i < 2 + w % 8 ? 'a' + next_random() % 16 : ' ');
    for (int i = 0; i < n;)
        for (int w = next_random() % 120, k = 0; k <= 2 + w % 8 && i < n; k++)
            text[i++] = words[w][k];

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        int count = parse(text, n, chain_limit, tokens);
        for (int i = 0; i < count; i++)
            sum = sum * 1000003 + tokens[i].distance * 256 + tokens[i].value;
    }
    printf("%llu\n", sum);
    return 0;
}
