extern char data_start[], data_end[], data_load[], data_size[], bss_start[], bss_end[], stack_top[], given[];
int __real_work(void);

char *marks[] = {data_start, data_end, data_load, data_size, bss_start, bss_end, stack_top, given};
int counter;

int __wrap_work(void) { return __real_work() + counter++; }

int work(void);
int reset(void) { return work() + *"text"; }
