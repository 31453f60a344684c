/* Calls compiled functions on the inputs that standard input describes, and writes how each call ended.
   `batch.rs` writes the input and reads the output. Both are 64-bit words, and the bytes of objects. */
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

typedef uint64_t word;
enum { PAGE = 4096, MARGIN = 32, FILLER = 0x5a, MOST_OBJECTS = 1024, SECONDS = 1 };
enum { RETURNED, ENDED, SIGNALLED, CLOBBERED, STRAYED, SKIPPED };
enum { BUFFER, DATUM, THREAD_LOCAL, UNGUARDED };

struct request { word function, integers[16]; double floats[8]; word objects; };
struct object { word kind, place, size, has_bytes; };
struct reply { word status, signal, detail, result, trace; };
/* A datum's pages, which have a guard page on each side. */
struct guarded { char *start, *end; word is_constant; };

extern void *const loophoist_addresses[];
extern const struct guarded loophoist_guarded[];

static struct reply reply;
static sigjmp_buf escape;
static char heap[1 << 20];
static size_t heap_used;

static void require(int holds, const char *action) {
    if (!holds) {
        perror(action);
        exit(2);
    }
}

static word mix(word hash, word more) {
    word mixed = (hash ^ more) * 0x9e3779b97f4a7c15;
    return mixed ^ mixed >> 29;
}

/* The twin of `compare/portable.rs`. */
word mock(uint32_t, char *, word, word, word, word, word, word, word, word, word, word) __asm__("loophoist.mock");
word mock(uint32_t descriptor, char *target, word a, word b, word c, word d, word e, word f, word g, word h, word i, word j) {
    enum { COUNT = 0xf, IS_OBSERVABLE = 0x10, ENDS = 0x20, ENDS_AT_ZERO = 0x40 };
    word inputs[] = {a, b, c, d, e, f, g, h, i, j}, hash = mix(0, descriptor), count = descriptor & COUNT;
    for (word index = 0; index < count; index++)
        hash = mix(hash, inputs[index]);
    if (descriptor & IS_OBSERVABLE)
        reply.trace = mix(reply.trace, hash);
    if (descriptor & ENDS || (descriptor & ENDS_AT_ZERO && count > 0 && a == 0)) {
        reply.status = ENDED;
        siglongjmp(escape, 1);
    }
    if (target)
        *target = hash & 15;
    return hash << 32 | (uint32_t)(hash % 251 - 25);
}

/* A collector that never collects. */
void *new_object(uint32_t, uint32_t) __asm__("loophoist.new");
void *new_object(uint32_t references, uint32_t bytes) {
    size_t size = (references * sizeof(void *) + bytes + 15) & -16;
    if (size > sizeof heap - heap_used)
        return NULL;
    heap_used += size;
    return memset(heap + heap_used - size, 0, size);
}

static void on_signal(int signal, siginfo_t *info, void *context) {
    (void)context;
    reply.status = SIGNALLED;
    reply.signal = signal;
    reply.detail = (word)info->si_addr;
    siglongjmp(escape, 1);
}

static void catch_signals(void) {
    static char stack[1 << 17];
    require(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0, "set a stack for signals");
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGVTALRM};
    for (size_t index = 0; index < sizeof signals / sizeof *signals; index++)
        require(sigaction(signals[index], &action, NULL) == 0, "catch a signal");
}

/* On all three machines, integers and floats each take their own registers in turn, and then integers go on the
   stack, so one type serves for every function. The values that live across the call fill the preserved registers. */
#define EACH(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11)
#define HOLD(n) word integer##n = held_integers[n]; double float##n = held_floats[n];
#define IS_KEPT(n) &(integer##n == held_integers[n]) & (float##n == held_floats[n])
#define NUMBER(n) 0x1234567890abcd00 + n * 0x1001,
static volatile word held_integers[] = {EACH(NUMBER)};
static volatile double held_floats[] = {EACH(NUMBER)};

__attribute__((noinline)) static void call(const struct request *request) {
    word (*function)(word, word, word, word, word, word, word, word, word, word, word, word, word, word, word, word,
                     double, double, double, double, double, double, double, double) = loophoist_addresses[request->function];
    const word *i = request->integers;
    const double *f = request->floats;
    EACH(HOLD)
    reply.result = function(i[0], i[1], i[2], i[3], i[4], i[5], i[6], i[7], i[8], i[9], i[10], i[11], i[12], i[13], i[14], i[15],
                            f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7]);
    reply.status = (1 EACH(IS_KEPT)) ? RETURNED : CLOBBERED;
}

/* A buffer has the address that it had in the interpreter, where nothing lies next to it. */
static char *open_object(const struct object *object) {
    if (object->kind == DATUM || object->kind == UNGUARDED)
        return loophoist_addresses[object->place];
    if (object->kind == THREAD_LOCAL)
        return ((char *(*)(void))loophoist_addresses[object->place])();
    char *start = (char *)object->place;
    char *found = mmap(start - PAGE, object->size + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(found == start - PAGE && mprotect(start, object->size, PROT_READ | PROT_WRITE) == 0, "map a buffer");
    return start;
}

/* Whether a byte near a datum, but on its pages, has been written. It is put right for the next run. */
static int has_strays(char *start, size_t size) {
    int strays = 0;
    for (char *byte = start; (word)byte % PAGE != 0 && byte > start - MARGIN; *byte = FILLER)
        strays |= *--byte != FILLER;
    for (char *byte = start + size; (word)byte % PAGE != 0 && byte < start + size + MARGIN; *byte++ = FILLER)
        strays |= *byte != FILLER;
    return strays;
}

static void serve(const struct request *request) {
    static struct object objects[MOST_OBJECTS];
    static char *starts[MOST_OBJECTS];
    static word crashed = -1;
    require(request->objects <= MOST_OBJECTS, "hold all the objects");
    for (word index = 0; index < request->objects; index++) {
        struct object *object = &objects[index];
        require(fread(object, sizeof *object, 1, stdin) == 1, "read an object");
        starts[index] = open_object(object);
        require(!object->has_bytes || fread(starts[index], 1, object->size, stdin) == object->size, "read an object");
    }
    reply = (struct reply){.status = SKIPPED, .detail = (word)loophoist_addresses[request->function]};
    heap_used = 0;
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {.tv_sec = SECONDS}}, NULL);
    /* A function that has hung once is not given the time to do so again. */
    if (request->function != crashed)
        if (sigsetjmp(escape, 0) == 0)
            call(request);
    if (reply.signal == SIGVTALRM)
        crashed = request->function;
    for (word index = 0; index < request->objects; index++)
        if (objects[index].kind == DATUM && has_strays(starts[index], objects[index].size))
            reply.status = STRAYED, reply.detail = index;
    fwrite(&reply, sizeof reply, 1, stdout);
    for (word index = 0; index < request->objects; index++) {
        fwrite(starts[index], 1, objects[index].size, stdout);
        if (objects[index].kind == BUFFER)
            munmap(starts[index] - PAGE, objects[index].size + 2 * PAGE);
    }
    /* If the next call kills the process, the output shows which it was. */
    require(fflush(stdout) == 0, "write a reply");
}

int main(void) {
    static char buffers[2][1 << 16];
    setvbuf(stdin, buffers[0], _IOFBF, sizeof buffers[0]);
    setvbuf(stdout, buffers[1], _IOFBF, sizeof buffers[1]);
    catch_signals();
    for (const struct guarded *datum = loophoist_guarded; datum->start; datum++) {
        require(mprotect(datum->start - PAGE, PAGE, PROT_NONE) == 0, "protect a page of 4,096 bytes");
        require(mprotect(datum->end, PAGE, PROT_NONE) == 0, "protect a page");
        require(!datum->is_constant || mprotect(datum->start, datum->end - datum->start, PROT_READ) == 0, "protect a datum");
    }
    for (struct request request; fread(&request, sizeof request, 1, stdin) == 1;)
        serve(&request);
    return 0;
}
