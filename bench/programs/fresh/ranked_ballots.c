/* Counts ranked ballots twice: by single transferable vote in fixed point, and by head-to-head wins. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CANDIDATES = 20, WHOLE_VOTE = 100000 };
enum status { HOPEFUL, ELECTED, EXCLUDED };

struct ballot {
    uint8_t length, current;
    uint8_t choice[MAX_CANDIDATES];
    int32_t value;
};

struct election {
    int candidates, seats, ballot_count;
    struct ballot *ballots;
    enum status status[MAX_CANDIDATES];
    int64_t votes[MAX_CANDIDATES], exhausted;
};

static volatile int voter_count = 2600, candidate_count = 14, seat_count = 5;
static unsigned seed = 1918;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static void cast(struct ballot *b, int candidates) {
    int appeal[MAX_CANDIDATES], leaning = next_random() % candidates;
    for (int c = 0; c < candidates; c++)
        appeal[c] = 1000 + next_random() % 200 - 18 * abs(c - leaning) + c * 7 % 5 * 20;
    b->length = (uint8_t)(2 + next_random() % (candidates - 1));
    for (int k = 0; k < b->length; k++) {
        int best = 0;
        for (int c = 1; c < candidates; c++)
            if (appeal[c] > appeal[best])
                best = c;
        b->choice[k] = (uint8_t)best;
        appeal[best] = 0;
    }
}

/* Passes a candidate's ballots on to their next choices at kept / held of their value. */
static void transfer(struct election *e, int from, int64_t kept, int64_t held) {
    for (int i = 0; i < e->ballot_count; i++) {
        struct ballot *b = &e->ballots[i];
        if (b->current == b->length || b->choice[b->current] != from)
            continue;
        b->value = (int32_t)(b->value * kept / held);
        while (b->current < b->length && e->status[b->choice[b->current]] != HOPEFUL)
            b->current++;
        if (b->current < b->length)
            e->votes[b->choice[b->current]] += b->value;
        else
            e->exhausted += b->value;
    }
}

static void count_transferable(struct election *e, int *winners) {
    int64_t quota = (int64_t)(e->ballot_count / (e->seats + 1) + 1) * WHOLE_VOTE;
    e->exhausted = 0;
    for (int c = 0; c < e->candidates; c++) {
        e->status[c] = HOPEFUL;
        e->votes[c] = 0;
    }
    for (int i = 0; i < e->ballot_count; i++) {
        e->ballots[i].current = 0;
        e->ballots[i].value = WHOLE_VOTE;
        e->votes[e->ballots[i].choice[0]] += WHOLE_VOTE;
    }
    for (int filled = 0, standing = e->candidates; filled < e->seats; standing--) {
        int top = -1, bottom = -1;
        for (int c = 0; c < e->candidates; c++) {
            if (e->status[c] != HOPEFUL)
                continue;
            if (top < 0 || e->votes[c] > e->votes[top])
                top = c;
            if (bottom < 0 || e->votes[c] <= e->votes[bottom])
                bottom = c;
        }
        if (e->votes[top] >= quota || standing == e->seats - filled) {
            e->status[top] = ELECTED;
            winners[filled++] = top;
            if (e->votes[top] > quota)
                transfer(e, top, e->votes[top] - quota, e->votes[top]);
        } else {
            e->status[bottom] = EXCLUDED;
            transfer(e, bottom, 1, 1);
        }
    }
}

static void count_pairs(const struct election *e, int prefer[][MAX_CANDIDATES]) {
    memset(prefer, 0, e->candidates * sizeof *prefer);
    for (int i = 0; i < e->ballot_count; i++) {
        const struct ballot *b = &e->ballots[i];
        int rank[MAX_CANDIDATES];
        for (int c = 0; c < e->candidates; c++)
            rank[c] = e->candidates;
        for (int k = 0; k < b->length; k++)
            rank[b->choice[k]] = k;
        for (int x = 0; x < e->candidates; x++)
            for (int y = 0; y < e->candidates; y++)
                prefer[x][y] += rank[x] < rank[y];
    }
}

static int worst_defeat(int prefer[][MAX_CANDIDATES], int candidates, int who) {
    int worst = 0;
    for (int c = 0; c < candidates; c++)
        if (prefer[c][who] - prefer[who][c] > worst)
            worst = prefer[c][who] - prefer[who][c];
    return worst;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    struct election e = {.candidates = candidate_count, .seats = seat_count, .ballot_count = voter_count};
    e.ballots = calloc(e.ballot_count, sizeof *e.ballots);
    for (int i = 0; i < e.ballot_count; i++)
        cast(&e.ballots[i], e.candidates);

    unsigned long long sum = 0;
    int winners[MAX_CANDIDATES] = {0}, prefer[MAX_CANDIDATES][MAX_CANDIDATES];
    for (int r = 0; r < reps; r++) {
        count_transferable(&e, winners);
        count_pairs(&e, prefer);
        for (int c = 0; c < e.candidates; c++)
            sum = sum * 1000003 + e.votes[c] + worst_defeat(prefer, e.candidates, c);
    }
    printf("elected");
    for (int s = 0; s < e.seats; s++)
        printf(" %d", winners[s]);
    printf("\nexhausted %lld\n%llu\n", (long long)e.exhausted, sum);
    free(e.ballots);
    return 0;
}
