/* A copying collector that finds its roots through the stack maps, and wipes every object that it has moved. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

struct stack_map { uintptr_t return_address; uint32_t offset, count; };
extern const struct stack_map __start_loophoist_stack_maps[], __stop_loophoist_stack_maps[];

/* The program sees an object from `next` on. */
struct object { size_t size; void *moved, *next; };
#define HEADER (2 * sizeof(void *))

int poll_flag = 1;
static long moves;

static void *forward(void *reference) {
    if (!reference) return NULL;
    struct object *old = (struct object *)((char *)reference - HEADER);
    if (!old->moved) {
        struct object *copy = memcpy(malloc(HEADER + old->size), old, HEADER + old->size);
        old->moved = &copy->next;
        memset(reference, 0xdb, old->size);
        copy->next = forward(copy->next);
        moves++;
    }
    return old->moved;
}

/* The unwinder gives each frame the stack pointer that it had at its call. */
static _Unwind_Reason_Code scan_frame(struct _Unwind_Context *frame, void *unused) {
    for (const struct stack_map *map = __start_loophoist_stack_maps; map < __stop_loophoist_stack_maps; map++) {
        if (map->return_address != _Unwind_GetIP(frame)) continue;
        void **roots = (void **)(_Unwind_GetCFA(frame) + map->offset);
        for (uint32_t i = 0; i < map->count; i++) roots[i] = forward(roots[i]);
    }
    return _URC_NO_REASON;
}

void collect(void) { _Unwind_Backtrace(scan_frame, NULL); }

long collect_and_add(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) {
    collect();
    return a + b + c + d + e + f + g + h + i + j;
}

void *new_object(size_t size) {
    collect();
    struct object *object = calloc(1, HEADER + size);
    object->size = size;
    return &object->next;
}

long work(long n);

int main(void) {
    long sum = work(4);
    printf("%ld %s\n", sum, moves > 100 ? "moved" : "stayed");
}
