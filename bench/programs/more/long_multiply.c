/* Schoolbook multiplication of large numbers, and their division by a small one. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static volatile int limb_count = 320;
static volatile uint32_t small_divisor = 1000000007;

struct Number {
    uint32_t *limbs;
    int length;
};

__attribute__((noinline))
void multiply(struct Number *product, const struct Number *a, const struct Number *b) {
    product->length = a->length + b->length;
    for (int i = 0; i < product->length; i++)
        product->limbs[i] = 0;
    for (int i = 0; i < a->length; i++) {
        uint64_t carry = 0;
        for (int j = 0; j < b->length; j++) {
            carry += (uint64_t)a->limbs[i] * b->limbs[j] + product->limbs[i + j];
            product->limbs[i + j] = (uint32_t)carry;
            carry >>= 32;
        }
        product->limbs[i + b->length] = (uint32_t)carry;
    }
}

__attribute__((noinline))
uint32_t divide(struct Number *number, uint32_t divisor) {
    uint64_t rest = 0;
    for (int i = number->length - 1; i >= 0; i--) {
        rest = rest << 32 | number->limbs[i];
        number->limbs[i] = (uint32_t)(rest / divisor);
        rest %= divisor;
    }
    return (uint32_t)rest;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1, length = limb_count;
    struct Number a = {malloc(4 * length), length}, b = {malloc(4 * length), length}, product = {malloc(8 * length), 0};
    uint32_t seed = 3331, sum = 0;
    for (int i = 0; i < length; i++) {
        a.limbs[i] = seed = seed * 1664525u + 1013904223u;
        b.limbs[i] = seed = seed * 1664525u + 1013904223u;
    }
    for (int r = 0; r < reps; r++) {
        a.limbs[0] += sum;
        multiply(&product, &a, &b);
        for (int k = 0; k < 8; k++)
            sum = sum * 31 + divide(&product, small_divisor);
    }
    printf("%u\n", sum);
    return 0;
}
