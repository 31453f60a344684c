// Whatever makes the backend write instructions of its own, for the comparison of encodings. It is never run.
#include <stdarg.h>
#include <stdatomic.h>

extern void use(void *);
extern int elsewhere;
extern __thread int far_thread;
__thread int own_thread;
static __thread long local_thread[4];

long thread_local_data(int i) { return far_thread + own_thread++ + ++local_thread[i] + elsewhere; }
long *thread_local_element(void) { return &local_thread[3]; }
void *thread_pointer(void) { return __builtin_thread_pointer(); }

void large_frame(void) { char bytes[100000]; use(bytes); }
void aligned_frame(int n) { _Alignas(64) char fixed[64]; char grown[n]; use(fixed); use(grown); }

double variadic(int count, ...) {
  va_list list;
  va_start(list, count);
  double sum = 0;
  while (count--) sum += va_arg(list, double) * va_arg(list, long);
  va_end(list);
  return sum;
}

__attribute__((noinline)) static int hidden(int x) { use(&x); return x; }
int calls(int (*function)(int), int x) { return function(hidden(variadic(1, 2.0, 3L))) + x; }
int tail_calls(int (*function)(int), int x) { return x > 0 ? hidden(x) : x < 0 ? function(x) : calls(function, x); }

int table(int x) {
  switch (x) {
  case 0: return hidden(4) + 1;
  case 1: use(0);
  case 2: return elsewhere;
  case 3: __builtin_trap();
  case 4: __builtin_debugtrap();
  case 5: __builtin_prefetch(&elsewhere, 0, 0);
  case 6: __builtin_prefetch(&elsewhere, 1, 3);
  }
  return __builtin_readcyclecounter() + (long)__builtin_return_address(0);
}

long double extended(long double a, long double b, float f, double *d) {
  *d = a * b - f;
  return (a + *d) / b + (float)a;
}

#define ATOMICS(type)                                                                                       \
  type atomics_##type(_Atomic type *p, type *plain, type x) {                                               \
    atomic_store(p, x);                                                                                     \
    atomic_store_explicit(p, atomic_load(p) + 1, memory_order_release);                                     \
    atomic_fetch_or(p, x), atomic_fetch_sub(p, x), atomic_thread_fence(memory_order_seq_cst);               \
    atomic_compare_exchange_strong(p, plain, x);                                                            \
    return atomic_exchange(p, x) + atomic_fetch_sub(p, x) + atomic_fetch_xor(p, x) +                        \
           __atomic_fetch_nand(plain, x, __ATOMIC_ACQUIRE) + __atomic_fetch_max(plain, x, __ATOMIC_RELAXED); \
  }
ATOMICS(char)
ATOMICS(short)
ATOMICS(unsigned)
ATOMICS(long)
