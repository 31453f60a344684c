/* Bottom-up merge sort of integers that also counts the inversions of the input. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile int element_count = 7000;
static unsigned seed = 8884;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int min(int a, int b) {
    return a < b ? a : b;
}

__attribute__((noinline))
void merge_sort(int *a, int *scratch, int n, long long *inversions) {
    int *from = a, *to = scratch;
    for (int width = 1; width < n; width *= 2) {
        for (int low = 0; low < n; low += 2 * width) {
            int mid = min(low + width, n), high = min(low + 2 * width, n);
            int i = low, j = mid, k = low;
            while (i < mid && j < high) {
                if (from[i] <= from[j]) {
                    to[k++] = from[i++];
                } else {
                    to[k++] = from[j++];
                    *inversions += mid - i;
                }
            }
            while (i < mid)
                to[k++] = from[i++];
            while (j < high)
                to[k++] = from[j++];
        }
        int *t = from;
        from = to;
        to = t;
    }
    if (from != a)
        for (int i = 0; i < n; i++)
            a[i] = from[i];
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = element_count;
    int *input = malloc(n * sizeof(int)), *work = malloc(n * sizeof(int)), *scratch = malloc(n * sizeof(int));
    for (int i = 0; i < n; i++)
        input[i] = next_random() - 20000;

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        long long inversions = 0;
        memcpy(work, input, n * sizeof(int));
        merge_sort(work, scratch, n, &inversions);
        for (int i = 0; i < n; i++)
            sum = sum * 1000003 + work[i];
        sum += inversions;
    }
    printf("%llu\n", sum);
    free(input);
    free(work);
    free(scratch);
    return 0;
}
