/* A suffix array by prefix doubling, and the common prefix lengths that reveal repeated passages. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CAPACITY 8192

static unsigned char text[CAPACITY];
static int suffix[CAPACITY], rank[CAPACITY], scratch[CAPACITY], bucket[CAPACITY], common[CAPACITY];

static volatile int text_length = 6000;
static unsigned seed = 7730;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

/* Stable sort of the positions in scratch by rank, into suffix. */
static void sort_by_rank(int n, int classes) {
    int i;
    memset(bucket, 0, classes * sizeof bucket[0]);
    for (i = 0; i < n; i++)
        bucket[rank[i]]++;
    for (i = 1; i < classes; i++)
        bucket[i] += bucket[i - 1];
    for (i = n - 1; i >= 0; i--)
        suffix[--bucket[rank[scratch[i]]]] = scratch[i];
}

static int rank_at(int i, int n) {
    return i < n ? rank[i] : -1;
}

__attribute__((noinline))
void build(const unsigned char *s, int n) {
    int i, k, classes = 256;
    for (i = 0; i < n; i++) {
        rank[i] = s[i];
        scratch[i] = i;
    }
    sort_by_rank(n, classes);
    for (k = 1; k < n; k *= 2) {
        int used = 0;
        for (i = n - k; i < n; i++)
            scratch[used++] = i;
        for (i = 0; i < n; i++)
            if (suffix[i] >= k)
                scratch[used++] = suffix[i] - k;
        sort_by_rank(n, classes);

        scratch[suffix[0]] = 0;
        classes = 1;
        for (i = 1; i < n; i++) {
            int a = suffix[i - 1], b = suffix[i];
            if (rank[a] != rank[b] || rank_at(a + k, n) != rank_at(b + k, n))
                classes++;
            scratch[b] = classes - 1;
        }
        memcpy(rank, scratch, n * sizeof rank[0]);
        if (classes == n)
            break;
    }
}

__attribute__((noinline))
int longest_repeat(const unsigned char *s, int n) {
    int i, h = 0, longest = 0;
    for (i = 0; i < n; i++) {
        if (rank[i] == 0) {
            common[0] = h = 0;
            continue;
        }
        int j = suffix[rank[i] - 1];
        while (i + h < n && j + h < n && s[i + h] == s[j + h])
            h++;
        common[rank[i]] = h;
        if (h > longest)
            longest = h;
        if (h > 0)
            h--;
    }
    return longest;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = text_length, i = 0;
    while (i < n) {
        if (i > 100 && next_random() % 16 == 0) {
            int from = next_random() % (i - 30);
            for (int len = 4 + next_random() % 24; len > 0 && i < n; len--)
                text[i++] = text[from++];
        } else {
            text[i++] = "eeettaaooinshrdlu   "[next_random() % 20];
        }
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        build(text, n);
        sum = sum * 1000003 + longest_repeat(text, n);
        for (i = 0; i < n; i++)
            sum = sum * 1000003 + suffix[i] * 64 + common[i];
    }
    printf("%llu\n", sum);
    return 0;
}
