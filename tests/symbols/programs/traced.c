/* Emits one event with a stack, from the function that -DHOT names. It is a program, or a library with `work`. */
#include <unspool/tracer.h>

USP_EVENT(demo, seen, "");

static __attribute__((noinline)) int HOT(int number)
{
	usp_emit(demo, seen);
	return number + 1;
}

int work(long number)
{
	return HOT((int)number) == 0;
}

int main(int argc, char **argv)
{
	return HOT(argc) == 0 && argv;
}
