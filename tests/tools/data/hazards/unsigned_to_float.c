/* Unsigned values from 2^63 up must round once, also when their lowest bit alone breaks a tie. */
#include <stdio.h>

static volatile unsigned long long values[] = {
    0, 1, 0x7fffffffffffffff, 0x8000000000000000, 0x8000000000000400, 0x8000000000000401, 0x8000000000000403,
    0x8000000000000c00, 0x8000008000000000, 0x8000008000000001, 0xffffffffffffffff,
};

int main(void) {
    for (unsigned i = 0; i < sizeof values / sizeof *values; i++) {
        unsigned long long value = values[i];
        printf("%a %a %a %llx\n", (double)value, (float)value, (double)(unsigned)value, value);
    }
    return 0;
}
