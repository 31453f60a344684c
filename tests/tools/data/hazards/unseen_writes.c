/* Writes that the optimiser must allow for, though no pointer in the program leads to them. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>

#define DEVICE ((int *)0x10000000)

int rung;

static void ring(int signal) {
    rung = 1;
}

__attribute__((noinline)) void bump(int *counter) {
    *counter += 1;
}

__attribute__((noinline)) int through_constant(int *same) {
    *same = 1;
    bump(DEVICE);
    return *same;
}

int main(void) {
    struct itimerval soon = {.it_value = {.tv_usec = 20000}};
    signal(SIGALRM, ring);
    setitimer(ITIMER_REAL, &soon, 0);
    while (!rung)
        __asm__ volatile("" ::: "memory");
    int *device = mmap(DEVICE, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("%d\n", device == DEVICE ? through_constant(device) : 2);
}
