// Start-up, TLS, memory and the standard streams.
#define _GNU_SOURCE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static __thread int local = 7;

int main(int count, char **arguments) {
  for (int i = 1; i < count; i++) printf("[%s]", arguments[i]);
  printf(" %d %lu %.6f %.6Lf\n", ++local, getauxval(AT_PAGESZ), sin(count), 1.0L / count);

  double x = count + 0.37;
  printf("%.17g %.17g %.17g %.17g %.17g %.17g\n", exp(x * 9), pow(x, 41.3), log1p(x / 99), atan2(x, 7), fmod(1e22, x), remainder(1e9, x));

  char *block = 0;
  for (size_t size = 1; size < 1 << 25; size *= 3) {
    block = realloc(block, size);
    block[size - 1] = size % 100;
  }
  printf("%d %d %d\n", block[2], block[177146], block[14348906]);
  free(block);

  char *pages = mmap(0, 3 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(pages, 1, 3 << 12);
  munmap(pages + 4096, 4096);
  mprotect(pages, 4096, PROT_READ);
  mmap(pages + 4096, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  printf("%d %d %d\n", pages[4095], pages[4096], pages[8192]);

  struct timespec before, after;
  clock_gettime(CLOCK_MONOTONIC, &before);
  usleep(2000);
  clock_gettime(CLOCK_MONOTONIC, &after);
  printf("%d\n", (after.tv_sec - before.tv_sec) * 1e9 + (after.tv_nsec - before.tv_nsec) >= 2e6);

  char line[100];
  while (fgets(line, sizeof line, stdin)) printf("<%s", line);
  fflush(stdout);
  writev(2, (struct iovec[]){{"to ", 3}, {"stderr\n", 7}}, 2);
  return 3;
}
