/* Sorting, a table of function pointers, a switch, variable arguments, bit fields, 64-bit and floating-point arithmetic. */
#include <stdarg.h>

void put(const char *, __SIZE_TYPE__);

static void print(const char *format, ...) {
    va_list values;
    va_start(values, format);
    for (; *format; format++) {
        char digits[12], *start = digits + sizeof digits;
        if (*format != '%') { put(format, 1); continue; }
        unsigned value = va_arg(values, unsigned);
        do *--start = '0' + value % 10; while (value /= 10);
        put(start, digits + sizeof digits - start);
    }
    va_end(values);
}

static void sort(short *items, int count) {
    if (count < 2) return;
    int low = 0;
    for (int at = 1; at < count; at++)
        if (items[at] < items[0]) { short held = items[++low]; items[low] = items[at]; items[at] = held; }
    short pivot = items[0]; items[0] = items[low]; items[low] = pivot;
    sort(items, low);
    sort(items + low + 1, count - low - 1);
}

struct __attribute__((packed)) record { char tag; unsigned wide; unsigned low : 5, high : 19; } records[3];
short items[40000];

static unsigned long long square(unsigned long long n) { return n * n; }
static unsigned long long rotate(unsigned long long n) { return n << 23 | n >> 41; }
unsigned long long (*mixers[])(unsigned long long) = {square, rotate};

int interpret(const char *code) {
    int value = 1;
    for (;;) switch (*code++) {
        case 'a': value += 7; break;
        case 'b': value *= -3; break;
        case 'c': value /= 2; break;
        case 'd': value %= 11; break;
        case 'e': value >>= 1; break;
        case 'f': value ^= 0x12345; break;
        default: return value;
    }
}

int main(void) {
    unsigned long long state = 88172645463325252;
    for (int at = 0; at < 2000; at++) items[38000 + at] = state = mixers[at & 1](state) + at;
    sort(items + 38000, 2000);
    for (int at = 0; at < 3; at++) records[at] = (struct record){at, (unsigned)state >> at, at + 30, state >> 20};
    double root = 1;
    for (int step = 0; step < 20; step++) root = (root + 2 / root) / 2;
    print("% % % % %\n", items[38500], records[1].wide, records[2].low + records[2].high, interpret("abfcebad"), (int)(root * 1e6));
    return 42;
}
