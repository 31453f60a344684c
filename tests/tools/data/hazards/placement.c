/* Alignments and sections that the source asks for. */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

int plain(int x) {
    return x;
}

__attribute__((aligned(256))) int aligned(int x) {
    return x + 1;
}

int (*volatile function)(int) = aligned;

struct __attribute__((aligned(32))) Wide {
    long parts[4];
};

__attribute__((noinline)) long after_skipping(int count, ...) {
    va_list rest;
    va_start(rest, count);
    while (count--)
        va_arg(rest, long);
    struct Wide wide = va_arg(rest, struct Wide);
    va_end(rest);
    return wide.parts[0] * 10 + wide.parts[3];
}

/* Only one member of this set needs the loader to write it. */
struct Entry {
    int value;
    const char *name;
};
static const struct Entry unnamed __attribute__((section("set"), used)) = {1, 0};
static const struct Entry named __attribute__((section("set"), used)) = {2, "b"};
extern const struct Entry __start_set[], __stop_set[];

int main(void) {
    struct Wide wide = {{1, 2, 3, 4}};
    int sum = 0;
    for (const struct Entry *entry = __start_set; entry < __stop_set; entry++)
        sum += entry->value + (entry->name ? entry->name[0] : 0);
    printf("%d %d\n", (int)((uintptr_t)function % 256), sum);
    printf("%ld\n", after_skipping(6, 0L, 0L, 0L, 0L, 0L, 0L, wide));
    printf("%ld\n", after_skipping(8, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, wide));
}
