// Compiled code: a jump table, function pointers, strings and initialised data.
// @target mips mipsel i386 x86_64
// @expect exit 42
// @expect u32 results = 3, 12, 116, 7, 99
// @record u32 results 5
int results[5];
const char *words[] = {"tea", "steam"};

static int add(int n) { return n + 3; }
static int twice(int n) { return n * 2; }
int (*steps[])(int) = {add, twice};

__attribute__((noinline)) int pick(int n) {
	switch (n) {
	case 0: return steps[0](n);
	case 1: return steps[1](n + 5);
	case 2: return words[1][1];
	case 3: return results[0] + 4;
	case 4: return words[0][2] + 2;
	default: return -1;
	}
}

int main(int count, char **arguments) {
	for (int n = count - 1; n < 5; n++) results[n] = pick(n);
	return arguments[1] ? 1 : results[3] * 6;
}
