/* A function that may return again from setjmp must keep its frame to the end. */
#include <setjmp.h>
#include <stdio.h>

static jmp_buf again;
int retries, a, b, c;
volatile long one = 1, two = 2, three = 3;

__attribute__((noinline)) void attempt(void) {
    volatile long scratch[16];
    for (int i = 0; i < 16; i++)
        scratch[i] = 0;
    if (retries == 0)
        longjmp(again, 1);
}

__attribute__((noinline)) void run(int x, int y, int z) {
    /* The arguments live across a call, so the frame holds the caller's registers. */
    fflush(stdout);
    a = x, b = y, c = z;
    if (setjmp(again))
        retries++;
    attempt();
}

int main(void) {
    long x = one, y = two, z = three;
    run(0, 0, 0);
    printf("%ld %ld %ld\n", x, y, z);
}
