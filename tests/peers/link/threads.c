/* Each thread must see its own, aligned, initialised copy of the data, in every TLS model. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

__thread int general = 30;
static __thread int local = 10, other = 2;
__thread char aligned[3] __attribute__((aligned(128)));
__thread int initial __attribute__((tls_model("initial-exec"))) = 100;
__thread int exec[4] __attribute__((tls_model("local-exec"))) = {0, 0, 1000};
int common_counter;

static int seven(void) { return 7; }
#ifdef __mips__
#define chosen seven
#else
static int (*choose(void))(void) { return seven; }
int chosen(void) __attribute__((ifunc("choose")));
#endif
int (*volatile pointer)(void) = chosen;

static void *work(void *unused) {
    char *volatile address = aligned;
    common_counter += pointer == chosen && pointer() == chosen();
    return (void *)(general++ + local++ + other++ + initial++ + exec[2]++ + (uintptr_t)address % 128 + address[1]++);
}

int main(void) {
    void *result;
    pthread_t thread;
    work(0);
    pthread_create(&thread, 0, work, 0);
    pthread_join(thread, &result);
    printf("%d %d ", (int)(uintptr_t)result, (int)(uintptr_t)work(0));
    printf("%d\n", common_counter);
}
