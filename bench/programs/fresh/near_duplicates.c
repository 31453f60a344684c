/* Finds news articles that are near copies of one another by MinHash signatures over word triples. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HASHES = 32, BAND = 4, MAX_WORDS = 128, MAX_TEXT = 1280, VOCABULARY = 400 };

struct article {
    char text[MAX_TEXT];
    uint32_t signature[HASHES];
    uint32_t band_key[HASHES / BAND];
};

struct hash_family {
    uint32_t multiplier[HASHES], offset[HASHES];
};

static volatile int article_count = 180;
static unsigned seed = 60013;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static uint32_t random_word(void) {
    uint32_t high = (uint32_t)next_random();
    return high << 16 | (uint32_t)next_random();
}

static void write_article(char *text, char words[][8]) {
    int count = 60 + next_random() % 60, capital = 1;
    for (int i = 0; i < count; i++) {
        const char *word = words[next_random() % VOCABULARY];
        strcpy(text, word);
        if (capital)
            *text += 'A' - 'a';
        text += strlen(word);
        capital = next_random() % 9 == 0;
        if (capital)
            *text++ = '.';
        *text++ = ' ';
    }
    *text = '\0';
}

static void reprint(char *text, const char *original) {
    int length = (int)strlen(original);
    strcpy(text, original);
    for (int slips = next_random() % 9; slips > 0; slips--) {
        int at = next_random() % length;
        text[at] = (char)('a' + next_random() % 26);
    }
}

static int hash_words(const char *text, uint32_t *out) {
    int count = 0, in_word = 0;
    uint32_t hash = 0;
    for (; *text && count < MAX_WORDS; text++) {
        unsigned char c = (unsigned char)*text;
        if (c >= 'A' && c <= 'Z')
            c += 'a' - 'A';
        if (c >= 'a' && c <= 'z') {
            hash = ((in_word ? hash : 2166136261u) ^ c) * 16777619u;
            in_word = 1;
        } else if (in_word) {
            out[count++] = hash;
            in_word = 0;
        }
    }
    if (in_word)
        out[count++] = hash;
    return count;
}

static void sign(struct article *a, const struct hash_family *family) {
    uint32_t words[MAX_WORDS];
    int count = hash_words(a->text, words);
    for (int h = 0; h < HASHES; h++)
        a->signature[h] = UINT32_MAX;
    for (int i = 0; i + 2 < count; i++) {
        uint32_t shingle = (words[i] * 31 + words[i + 1]) * 31 + words[i + 2];
        for (int h = 0; h < HASHES; h++) {
            uint32_t value = shingle * family->multiplier[h] + family->offset[h];
            value ^= value >> 15;
            if (value < a->signature[h])
                a->signature[h] = value;
        }
    }
    for (int b = 0; b < HASHES / BAND; b++) {
        a->band_key[b] = 0;
        for (int k = 0; k < BAND; k++)
            a->band_key[b] = a->band_key[b] * 0x9e3779b1u + a->signature[b * BAND + k];
    }
}

static int share_a_band(const struct article *a, const struct article *b) {
    for (int i = 0; i < HASHES / BAND; i++)
        if (a->band_key[i] == b->band_key[i])
            return 1;
    return 0;
}

static int agreement(const struct article *a, const struct article *b) {
    int same = 0;
    for (int h = 0; h < HASHES; h++)
        same += a->signature[h] == b->signature[h];
    return same;
}

static int closest_earlier(const struct article *articles, int index) {
    int best = -1, best_score = HASHES / 2;
    for (int j = 0; j < index; j++) {
        if (!share_a_band(&articles[index], &articles[j]))
            continue;
        int score = agreement(&articles[index], &articles[j]);
        if (score > best_score) {
            best_score = score;
            best = j;
        }
    }
    return best;
}

int main(int argc, char **argv) {
    static char words[VOCABULARY][8];
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = article_count;
    struct article *articles = calloc(n, sizeof *articles);
    struct hash_family family;
    for (int h = 0; h < HASHES; h++) {
        family.multiplier[h] = random_word() | 1;
        family.offset[h] = random_word();
    }
    for (int w = 0; w < VOCABULARY; w++)
        for (int k = 0, length = 2 + next_random() % 6; k < length; k++)
            words[w][k] = (char)('a' + next_random() % 26);
    for (int i = 0; i < n; i++) {
        if (i > 5 && next_random() % 3 == 0)
            reprint(articles[i].text, articles[next_random() % i].text);
        else
            write_article(articles[i].text, words);
    }

    unsigned long long sum = 0;
    int copies = 0;
    for (int r = 0; r < reps; r++) {
        copies = 0;
        for (int i = 0; i < n; i++) {
            sign(&articles[i], &family);
            int original = closest_earlier(articles, i);
            copies += original >= 0;
            sum = sum * 1000003 + articles[i].band_key[i % (HASHES / BAND)] + (original + 1);
        }
    }
    printf("articles %d copies %d\n", n, copies);
    printf("%llu\n", sum);
    free(articles);
    return 0;
}
