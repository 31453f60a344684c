/* Calls each function of a table with each pair of numbers, and prints its result or "trap". */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

extern long (*const cases[])(long, long);
extern const long numbers[], number_count;

static sigjmp_buf trapped;

static void on_trap(int signal) {
  siglongjmp(trapped, signal);
}

static void try(long (*function)(long, long), long a, long b) {
  if (sigsetjmp(trapped, 0))
    puts("trap");
  else
    printf("%ld\n", function(a, b));
}

int main(void) {
  const int signals[] = {SIGFPE, SIGILL, SIGTRAP, SIGSEGV};
  const struct sigaction action = {.sa_handler = on_trap, .sa_flags = SA_NODEFER};
  for (int i = 0; i < 4; i++) sigaction(signals[i], &action, NULL);
  for (int i = 0; cases[i]; i++)
    for (int a = 0; a < number_count; a++)
      for (int b = 0; b < number_count; b++) try(cases[i], numbers[a], numbers[b]);
}
