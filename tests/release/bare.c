/* Runs, sleeps and ends without a C library, so that a recording which embeds it holds nothing but this. For x86_64. */
#include <sys/syscall.h>

static inline __attribute__((always_inline)) void call(long number, long argument)
{
	__asm__ volatile("syscall" : "+a"(number) : "D"(argument), "S"(0) : "rcx", "r11", "memory");
}

static __attribute__((noinline)) void spin(void)
{
	static volatile unsigned long sum;
	for (unsigned i = 0; i < 100000000; i++)
		sum = sum * 3 + i;
}

static __attribute__((noinline)) void doze(void)
{
	static const long span[] = { 0, 30000000 };
	call(SYS_nanosleep, (long)span);
}

static __attribute__((used)) void work(void)
{
	spin();
	doze();
	call(SYS_exit, 0);
}

__asm__(".globl _start; .type _start, @function; _start: .cfi_startproc; .cfi_undefined rip; call work; hlt;"
	".cfi_endproc; .size _start, . - _start");
