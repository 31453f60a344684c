/* Matches a stream of limit orders by price and then arrival time, with a linked queue at each price level. */
#include <stdio.h>
#include <stdlib.h>

struct order {
    struct order *next;
    int price, quantity;
    unsigned char selling, trader;
};

struct level {
    struct order *first, *last;
};

struct book {
    struct level *levels;
    int level_count, best_bid, best_ask, trades;
    long long cash[32];
};

static volatile int order_count = 8000, level_count = 200;
static unsigned seed = 9203;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
void submit(struct book *b, struct order *o) {
    int *best = o->selling ? &b->best_bid : &b->best_ask;
    int step = o->selling ? -1 : 1;
    while (o->quantity > 0 && (o->selling ? *best >= o->price : *best <= o->price)) {
        struct level *l = &b->levels[*best];
        while (l->first && o->quantity > 0) {
            struct order *resting = l->first;
            int filled = resting->quantity < o->quantity ? resting->quantity : o->quantity;
            long long amount = (long long)filled * resting->price * step;
            b->cash[o->trader] -= amount;
            b->cash[resting->trader] += amount;
            b->trades++;
            o->quantity -= filled;
            resting->quantity -= filled;
            if (resting->quantity == 0)
                l->first = resting->next;
        }
        while (*best >= 0 && *best < b->level_count && !b->levels[*best].first)
            *best += step;
    }
    if (o->quantity == 0)
        return;
    struct level *own = &b->levels[o->price];
    o->next = NULL;
    if (own->first)
        own->last->next = o;
    else
        own->first = o;
    own->last = o;
    if (o->selling && o->price < b->best_ask)
        b->best_ask = o->price;
    if (!o->selling && o->price > b->best_bid)
        b->best_bid = o->price;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int count = order_count, prices = level_count;
    struct order *orders = malloc(sizeof *orders * count);
    struct level *levels = malloc(sizeof *levels * prices);

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        struct book b = {levels, prices, -1, prices, 0, {0}};
        for (int p = 0; p < prices; p++)
            levels[p].first = levels[p].last = NULL;
        for (int i = 0; i < count; i++) {
            int who = next_random();
            orders[i].selling = (unsigned char)(who >> 15);
            orders[i].trader = who >> 8 & 31;
            orders[i].price = prices / 4 + i * (prices / 4) / count + next_random() % (prices / 4);
            orders[i].quantity = 1 + next_random() % 500;
            submit(&b, &orders[i]);
        }
        for (int t = 0; t < 32; t++)
            sum = sum * 1000003 + b.cash[t];
        sum += b.trades;
    }
    printf("%llu\n", sum);
    free(orders);
    free(levels);
    return 0;
}
