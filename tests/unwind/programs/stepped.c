/* What stepper.c steps through: each shape of frame, calls into the C library by a lazily bound PLT, and the vdso. */
#include <alloca.h>
#include <search.h>
#include <stdarg.h>
#include <time.h>

#define KEEP __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

KEEP static int triple(int value)
{
	USE(value);
	return value * 3 + 1;
}

KEEP static int many_registers(int a, int b, int c)
{
	int d = triple(a), e = triple(b), f = triple(c), g = triple(d + e);
	return triple(g) + a * b + c * d + e * f;
}

KEEP static int early_exits(int value)
{
	if (value < 0)
		return 0;
	int first = triple(value);
	if (first % 2)
		return first + many_registers(value, first, 2);
	return first % 3 ? triple(first) : early_exits(value - 2) + value;
}

KEEP static int variadic(int count, ...)
{
	va_list arguments;
	va_start(arguments, count);
	int sum = 0;
	while (count--)
		sum += triple(va_arg(arguments, int));
	va_end(arguments);
	return sum;
}

KEEP static int dynamic_frame(int size)
{
	char *bytes = alloca(size);
	USE(bytes);
	return variadic(8, 1, 2, 3, 4, 5, 6, 7, size) + 1;
}

KEEP static int realigned(int size, int a, int b, int c, int d, int e, int on_stack)
{
	_Alignas(64) char aligned[64];
	char *bytes = alloca(size);
	USE(aligned);
	USE(bytes);
	return dynamic_frame(size) + a + b + c + d + e + on_stack;
}

KEEP static int large_frame(int value)
{
	char bytes[70000];
	USE(bytes);
	return triple(value) + 1;
}

static int compare(const void *a, const void *b)
{
	return triple(*(const int *)a) - triple(*(const int *)b);
}

int workload(int seed)
{
	int values[] = { realigned(seed * 40, seed, seed + 1, seed + 2, seed + 3, seed + 4, seed + 5),
			 large_frame(seed), early_exits(seed), early_exits(seed + 1), early_exits(-seed) };
	size_t count = sizeof(values) / sizeof(*values);
	USE(lfind(&seed, values, &count, sizeof(*values), compare));
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return values[0];
}
