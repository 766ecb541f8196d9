// Handlers that return and that leave, blocked signals, repeated faults, and abort.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static sigjmp_buf recover;
static volatile int noted, code, zero, seven = 7;
static char *page;

static void note(int number) { noted += number == SIGUSR1; }
static void leave(int number) { siglongjmp(recover, number); }
static void unlock(int number, siginfo_t *about, void *context) {
  code = about->si_code;
  if (about->si_addr == page + 5) mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

int main(void) {
  setvbuf(stdout, 0, _IONBF, 0);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  signal(SIGUSR1, note);
  raise(SIGUSR1);
  sigprocmask(SIG_BLOCK, &set, 0);
  raise(SIGUSR1);
  printf("%d ", noted);
  sigprocmask(SIG_UNBLOCK, &set, 0);
  printf("%d\n", noted);

  page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = unlock, .sa_flags = SA_SIGINFO}, 0);
  *(volatile char *)(page + 5) = 9;
  printf("%d\n", page[5]);
  printf("fault %d\n", code);

  raise(SIGSEGV);
  printf("raised %d\n", code);

  signal(SIGFPE, leave);
  signal(SIGTRAP, leave);
  for (volatile int round = 0; round < 4; round++)
    if (sigsetjmp(recover, 1)) puts("caught");
    else printf("%d\n", seven / zero);
  abort();
}
