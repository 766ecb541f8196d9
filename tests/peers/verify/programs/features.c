/* One use of each thing that a linker treats specially. */
#include <stdio.h>
#include <string.h>

extern char **environ, _end[], _edata[], __bss_start[];
extern int __start_items[], __stop_items[];
extern int absent __attribute__((weak));
extern void optional(void) __attribute__((weak));

__thread int shared = 30;
static __thread int first = 10, second = 2;
int tentative __attribute__((common));
static int item __attribute__((section("items"), used, retain)) = 3;
void *table[] = {puts, &environ, &tentative, &absent, _end, "merged" + 1};

__attribute__((noinline)) int general(void) { return shared++; }
__attribute__((noinline)) int local(void) { return first++ + second++; }

int main(int count, char **words) {
  if (optional) optional();
  fprintf(stderr, "%p %p %zu %td\n", table[count], (void *)environ, strlen(words[0]), __bss_start - _edata);
  return general() + local() + (__stop_items - __start_items) - 1;
}
