/* Builds a trie of typed words and suggests the most frequent completion of each prefix. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORD_SIZE 16

struct node {
    struct node *child, *sibling;
    unsigned uses;
    char letter;
};

struct trie {
    struct node root, *pool;
    size_t used;
};

struct suggestion {
    unsigned uses;
    char word[WORD_SIZE];
};

static volatile int word_count = 3000, prefix_count = 500;
static unsigned seed = 6094;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void learn(struct trie *t, const char *word) {
    struct node *n = &t->root;
    for (; *word; word++) {
        struct node **link = &n->child;
        while (*link && (*link)->letter < *word)
            link = &(*link)->sibling;
        if (!*link || (*link)->letter != *word) {
            struct node *fresh = &t->pool[t->used++];
            *fresh = (struct node){NULL, *link, 0, *word};
            *link = fresh;
        }
        n = *link;
    }
    n->uses++;
}

static void explore(const struct node *n, char *path, size_t depth, struct suggestion *best) {
    if (n->uses > best->uses) {
        best->uses = n->uses;
        memcpy(best->word, path, depth);
        best->word[depth] = '\0';
    }
    for (const struct node *c = n->child; c; c = c->sibling) {
        path[depth] = c->letter;
        explore(c, path, depth + 1, best);
    }
}

__attribute__((noinline))
struct suggestion complete(const struct trie *t, const char *typed, size_t limit) {
    struct suggestion best = {0, ""};
    char path[WORD_SIZE];
    const struct node *n = &t->root;
    size_t depth;
    for (depth = 0; depth < limit && typed[depth]; depth++) {
        for (n = n->child; n && n->letter != typed[depth]; n = n->sibling)
            ;
        if (!n)
            return best;
        path[depth] = n->letter;
    }
    explore(n, path, depth, &best);
    return best;
}

int main(int argc, char **argv) {
    static const char *const syllables[] = {
        "re", "con", "ter", "in", "al", "de", "ing", "pro", "ma", "ti",
        "com", "er", "sta", "lo", "ex", "ver", "un", "ca", "ment", "so",
    };
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t n = word_count, prefixes = prefix_count;
    char (*words)[WORD_SIZE] = calloc(n + prefixes, WORD_SIZE);
    struct trie t = {.pool = malloc(n * WORD_SIZE * sizeof(struct node))};
    for (size_t i = 0; i < n + prefixes; i++)
        for (int k = next_random() % 4 ? 3 : 2; k > 0; k--)
            strcat(words[i], syllables[next_random() % 20]);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        t.root.child = NULL;
        t.used = 0;
        for (size_t i = 0; i < n; i++)
            learn(&t, words[i]);
        for (size_t i = 0; i < prefixes; i++) {
            struct suggestion s = complete(&t, words[n + i], 3 + i % 4);
            sum = sum * 1000003 + s.uses;
            for (const char *p = s.word; *p; p++)
                sum = sum * 1000003 + (unsigned char)*p;
        }
        sum = sum * 1000003 + t.used;
    }
    printf("%llu\n", sum);
    free(words);
    free(t.pool);
    return 0;
}
