/* Topological order of a task graph held in linked lists, then the earliest and latest start of each task. */
#include <stdio.h>
#include <stdlib.h>

struct edge {
    struct task *to;
    struct edge *next;
};

struct task {
    struct edge *successors;
    int waiting;
    long duration, earliest, latest;
};

static volatile size_t task_count = 4000, edge_count = 24000;
static unsigned seed = 5821;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
long schedule(struct task *tasks, size_t n, struct task **order) {
    size_t ready = 0;
    long finish = 0;
    for (size_t i = 0; i < n; i++)
        tasks[i].earliest = 0;
    for (size_t i = 0; i < n; i++)
        for (struct edge *e = tasks[i].successors; e != NULL; e = e->next)
            e->to->waiting++;
    for (size_t i = 0; i < n; i++)
        if (tasks[i].waiting == 0)
            order[ready++] = &tasks[i];
    for (size_t i = 0; i < ready; i++) {
        struct task *t = order[i];
        for (struct edge *e = t->successors; e != NULL; e = e->next) {
            if (e->to->earliest < t->earliest + t->duration)
                e->to->earliest = t->earliest + t->duration;
            if (--e->to->waiting == 0)
                order[ready++] = e->to;
        }
        if (finish < t->earliest + t->duration)
            finish = t->earliest + t->duration;
    }
    for (size_t i = ready; i-- > 0;) {
        struct task *t = order[i];
        t->latest = finish - t->duration;
        for (struct edge *e = t->successors; e != NULL; e = e->next)
            if (t->latest > e->to->latest - t->duration)
                t->latest = e->to->latest - t->duration;
    }
    return finish;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    size_t n = task_count, m = edge_count;
    struct task *tasks = malloc(n * sizeof *tasks), *order[n];
    struct edge *edges = malloc(m * sizeof *edges);
    for (size_t i = 0; i < n; i++)
        tasks[i] = (struct task){.duration = 1 + next_random() % 50};
    for (size_t k = 0; k < m; k++) {
        size_t from = next_random() % (n - 1), to = from + 1 + next_random() % (n - 1 - from);
        edges[k] = (struct edge){&tasks[to], tasks[from].successors};
        tasks[from].successors = &edges[k];
    }
    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        sum += schedule(tasks, n, order);
        for (size_t i = 0; i < n; i++)
            sum = (sum * 1000003 + order[i]->earliest) * 1000003 + order[i]->latest;
    }
    printf("%llu\n", sum);
    free(tasks);
    free(edges);
    return 0;
}
