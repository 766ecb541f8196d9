// Threads with their own TLS, a lock, a condition, a busy wait and a time-out.
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static __thread long own = 5;
static long locked, atomic;
static volatile int started;

static void *work(void *step) {
  __atomic_add_fetch(&started, 1, __ATOMIC_SEQ_CST);
  while (started < 4) continue;
  for (int i = 0; i < 20000; i++) {
    own += (long)step;
    __atomic_add_fetch(&atomic, 1, __ATOMIC_SEQ_CST);
    pthread_mutex_lock(&lock);
    locked++;
    pthread_mutex_unlock(&lock);
  }
  return (void *)own;
}

int main(void) {
  pthread_t threads[4];
  for (long i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, (void *)i);
  for (int i = 0; i < 4; i++) {
    void *result;
    pthread_join(threads[i], &result);
    printf("%ld ", (long)result);
  }
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  pthread_mutex_lock(&lock);
  printf("%ld %ld %ld %d\n", own, locked, atomic, pthread_cond_timedwait(&never, &lock, &now) == ETIMEDOUT);
  return 0;
}
