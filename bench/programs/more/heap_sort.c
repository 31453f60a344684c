/* Heap sort of records by priority, with ties broken by their arrival number. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int priority;
    unsigned arrival;
} job;

static volatile size_t job_count = 5000;
static unsigned seed = 8592;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int before(const job *a, const job *b) {
    if (a->priority != b->priority)
        return a->priority < b->priority;
    return a->arrival < b->arrival;
}

static void swap(job *a, job *b) {
    job t = *a;
    *a = *b;
    *b = t;
}

static void sift_down(job *heap, size_t root, size_t size) {
    size_t child;
    while ((child = 2 * root + 1) < size) {
        if (child + 1 < size && before(&heap[child], &heap[child + 1]))
            child++;
        if (!before(&heap[root], &heap[child]))
            break;
        swap(&heap[root], &heap[child]);
        root = child;
    }
}

__attribute__((noinline))
void heap_sort(job *jobs, size_t n) {
    for (size_t i = n / 2; i-- > 0;)
        sift_down(jobs, i, n);
    while (n > 1) {
        swap(&jobs[0], &jobs[--n]);
        sift_down(jobs, 0, n);
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t n = job_count;
    job *input = malloc(n * sizeof *input), *work = malloc(n * sizeof *work);
    for (size_t i = 0; i < n; i++) {
        input[i].priority = next_random() % 1000 - 500;
        input[i].arrival = (unsigned)i;
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        memcpy(work, input, n * sizeof *work);
        heap_sort(work, n);
        for (size_t i = 0; i < n; i++)
            sum = (sum * 1000003 + work[i].priority) * 31 + work[i].arrival;
    }
    printf("%llu\n", sum);
    free(input);
    free(work);
    return 0;
}
