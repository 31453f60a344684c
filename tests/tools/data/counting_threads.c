/* Threads count through each atomic operation at each width. Prints each count that has lost an update. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

enum { THREADS = 4, ROUNDS = 6001, TOTAL = THREADS * ROUNDS, BOUND = 100 };
#define RELAXED __ATOMIC_RELAXED
#define SEQ_CST __ATOMIC_SEQ_CST

static pthread_barrier_t start;
static void expect(int holds, const char *type, const char *what) {
    if (!holds) printf("%s %s\n", type, what);
}

/* The narrow counters share words, so a wide store would lose a neighbour's update. */
#define COUNTERS(name, U, S)                                                                                  \
    static struct { U up, down, parity, token, owned, toggle, weak, strong, umax, umin; S smax, smin; } name = \
        {.umin = -1, .smax = -BOUND / 2, .smin = BOUND / 2};                                                  \
    static struct { U taken; long zeros, wins, strays; } name##_seen[THREADS];                                \
    static void name##_round(int thread, int round) {                                                         \
        __auto_type seen = &name##_seen[thread];                                                              \
        U bit = (U)0x80 << (8 * sizeof(U) - 8) >> thread, old;                                                \
        __atomic_fetch_add(&name.up, 3, RELAXED);                                                             \
        __atomic_fetch_sub(&name.down, 5, __ATOMIC_RELEASE);                                                  \
        seen->strays += !(__atomic_fetch_xor(&name.parity, bit, __ATOMIC_ACQUIRE) & bit) != !(round & 1);     \
        seen->taken += __atomic_exchange_n(&name.token, round, __ATOMIC_ACQ_REL);                             \
        seen->strays += (__atomic_fetch_or(&name.owned, bit, SEQ_CST) & bit) != 0;                            \
        seen->strays += (__atomic_fetch_and(&name.owned, ~bit, SEQ_CST) & bit) == 0;                          \
        seen->zeros += __atomic_fetch_nand(&name.toggle, -1, RELAXED) == 0;                                   \
        old = __atomic_load_n(&name.weak, __ATOMIC_ACQUIRE);                                                  \
        while (!__atomic_compare_exchange_n(&name.weak, &old, old + 1, 1, __ATOMIC_RELEASE, RELAXED)) {}      \
        while (!__atomic_compare_exchange_n(&name.strong, &old, old - 1, 0, SEQ_CST, SEQ_CST)) {}             \
        /* Just one thread takes each of these a step further. */                                             \
        old = __atomic_load_n(&name.umax, RELAXED);                                                           \
        seen->wins += old < BOUND && __atomic_fetch_max(&name.umax, old + 1, RELAXED) == old;                 \
        old = __atomic_load_n(&name.umin, SEQ_CST);                                                           \
        seen->wins += (U)~old < BOUND && __atomic_fetch_min(&name.umin, old - 1, SEQ_CST) == old;             \
        S now = __atomic_load_n(&name.smax, RELAXED);                                                         \
        seen->wins += now < BOUND / 2 && __atomic_fetch_max(&name.smax, now + 1, RELAXED) == now;             \
        now = __atomic_load_n(&name.smin, RELAXED);                                                           \
        seen->wins += now > -BOUND / 2 && __atomic_fetch_min(&name.smin, now - 1, RELAXED) == now;            \
    }                                                                                                         \
    static void name##_check(void) {                                                                          \
        U taken = name.token;                                                                                 \
        long zeros = 0, wins = 0, strays = 0;                                                                 \
        for (__auto_type seen = name##_seen; seen < name##_seen + THREADS; seen++)                            \
            taken += seen->taken, zeros += seen->zeros, wins += seen->wins, strays += seen->strays;           \
        expect(name.up == (U)(3 * TOTAL), #name, "add");                                                      \
        expect(name.down == (U)(-5 * TOTAL), #name, "sub");                                                   \
        expect(taken == (U)((long)TOTAL * (ROUNDS - 1) / 2), #name, "exchange");                              \
        expect(strays == 0 && name.owned == 0, #name, "xor, or, and");                                        \
        expect(zeros == TOTAL / 2, #name, "nand");                                                            \
        expect(name.weak == (U)TOTAL && name.strong == (U)-TOTAL, #name, "compare_exchange");                 \
        expect(wins == 4 * BOUND, #name, "min, max");                                                         \
    }

COUNTERS(i8, uint8_t, int8_t)
COUNTERS(i16, uint16_t, int16_t)
COUNTERS(i32, uint32_t, int32_t)
COUNTERS(i64, uint64_t, int64_t)
COUNTERS(i128, unsigned __int128, __int128)

static float rising;
static double falling;
static long guarded;
static char lock;

/* LLVM infers that these touch only their argument. */
__attribute__((noinline)) void take(char *lock) {
    while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE)) {}
}
__attribute__((noinline)) void give(char *lock) { __atomic_store_n(lock, 0, __ATOMIC_RELEASE); }

static void *work(void *argument) {
    int thread = (long)argument;
    pthread_barrier_wait(&start);
    for (int round = 0; round < ROUNDS; round++) {
        i8_round(thread, round), i16_round(thread, round), i32_round(thread, round);
        i64_round(thread, round), i128_round(thread, round);
        __atomic_fetch_add(&rising, 1, RELAXED);
        __atomic_fetch_sub(&falling, 0.5, SEQ_CST);
    }
    for (int round = 0; round < ROUNDS; round++) {
        take(&lock);
        __atomic_signal_fence(SEQ_CST);
        guarded++;
        __atomic_thread_fence(SEQ_CST);
        give(&lock);
    }
    return 0;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&start, 0, THREADS);
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], 0, work, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], 0);
    i8_check(), i16_check(), i32_check(), i64_check(), i128_check();
    expect(rising == TOTAL && falling == -0.5 * TOTAL, "float", "add, sub");
    expect(guarded == TOTAL, "long", "under a lock");
    puts("counted");
}
