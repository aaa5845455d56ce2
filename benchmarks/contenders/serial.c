// Counts the ticks of a process's CPU time, and those of them that only one core can do.
// Linux sends each SIGPROF to the thread that was running when the timer ran out.
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/time.h>

int PyGILState_Check(void);

atomic_long ticks, serial_ticks;
// With this model, a signal's handler can read it without allocating.
static __thread int is_worker __attribute__((tls_model("initial-exec")));

static void count(int number) {
  (void)number;
  ++ticks;
  if (!is_worker || PyGILState_Check()) ++serial_ticks;
}

void mark_worker(void) { is_worker = 1; }

// An interval of 0 stops the timer.
int sample_every(int microseconds) {
  const struct sigaction action = {.sa_handler = count, .sa_flags = SA_RESTART};
  const struct itimerval timer = {{0, microseconds}, {0, microseconds}};
  return sigaction(SIGPROF, &action, NULL) || setitimer(ITIMER_PROF, &timer, NULL);
}
