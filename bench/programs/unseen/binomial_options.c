/* Prices American and European puts and calls by backward induction on a binomial lattice. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct option {
    double spot, strike, rate, volatility, years;
    int is_put, american;
};

static volatile int option_count = 16, step_count = 110;
static unsigned seed = 2741;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static double uniform(double low, double high) {
    return low + (high - low) * next_random() / 65536.0;
}

static double payoff(const struct option *o, double price) {
    double gain = o->is_put ? o->strike - price : price - o->strike;
    return gain > 0 ? gain : 0;
}

__attribute__((noinline))
double fair_value(const struct option *o, int steps, double *price, double *value) {
    double dt = o->years / steps, move = o->volatility * sqrt(dt);
    double up = 1 + move + move * move / 2, down = 1 / up, growth = 1 + o->rate * dt;
    double chance = (growth - down) / (up - down);
    price[0] = o->spot;
    for (int i = 0; i < steps; i++)
        price[0] *= down;
    for (int i = 1; i <= steps; i++)
        price[i] = price[i - 1] * up * up;
    for (int i = 0; i <= steps; i++)
        value[i] = payoff(o, price[i]);
    for (int step = steps - 1; step >= 0; step--) {
        for (int i = 0; i <= step; i++) {
            value[i] = (chance * value[i + 1] + (1 - chance) * value[i]) / growth;
            if (o->american) {
                price[i] *= up;
                double now = payoff(o, price[i]);
                if (now > value[i])
                    value[i] = now;
            }
        }
    }
    return value[0];
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int count = option_count, steps = step_count;
    double *price = malloc(sizeof(double) * (steps + 1)), *value = malloc(sizeof(double) * (steps + 1));

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int k = 0; k < count; k++) {
            struct option o;
            o.spot = uniform(80, 120);
            o.strike = uniform(85, 115);
            o.rate = uniform(0.01, 0.07);
            o.volatility = uniform(0.15, 0.5);
            o.years = uniform(0.25, 2);
            o.is_put = k & 1;
            o.american = k % 3 != 0;
            sum = sum * 1000003 + (long long)(fair_value(&o, steps, price, value) * 10000);
        }
    }
    printf("%llu\n", sum);
    free(price);
    free(value);
    return 0;
}
