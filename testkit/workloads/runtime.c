/* The least that a freestanding program needs: an entry, an exit, output, and what gcc calls by itself. */
typedef __SIZE_TYPE__ size_t;

#if defined(__mips__)
enum { EXIT = 4001, WRITE = 4004 };
#define ENTRY __start
static void call(long number, long a, long b, long c) {
    register long v0 __asm__("$2") = number, a0 __asm__("$4") = a, a1 __asm__("$5") = b, a2 __asm__("$6") = c;
    __asm__ volatile("syscall" : "+r"(v0) : "r"(a0), "r"(a1), "r"(a2) : "$3", "$7", "memory");
}
#else
#define ENTRY __attribute__((force_align_arg_pointer)) _start
#if defined(__x86_64__)
enum { EXIT = 60, WRITE = 1 };
static void call(long number, long a, long b, long c) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
}
#else
enum { EXIT = 1, WRITE = 4 };
static void call(long number, long a, long b, long c) {
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
}
#endif
#endif

#define WEAK __attribute__((weak))

WEAK void exit(int code) { for (;;) call(EXIT, code, 0, 0); }
WEAK void abort(void) { exit(99); }
WEAK void put(const char *text, size_t length) { call(WRITE, 1, (long)text, length); }

WEAK void *memcpy(void *to, const void *from, size_t count) {
    for (size_t at = 0; at < count; at++) ((char *)to)[at] = ((const char *)from)[at];
    return to;
}

WEAK void *memset(void *to, int byte, size_t count) {
    while (count--) ((char *)to)[count] = byte;
    return to;
}

int main(int, char **);
void ENTRY(void) {
    static char *arguments[] = {"program", 0};
    exit(main(1, arguments));
}
