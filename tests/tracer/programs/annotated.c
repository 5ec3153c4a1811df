/* Events with stacks are samples whose places are known exactly. */
#include <unspool/tracer.h>

USP_EVENT(test, hit, "");

static inline __attribute__((always_inline)) void inner(void)
{
	usp_emit(test, hit); // inner
}

__attribute__((noinline)) void outer(int depth) // NOLINT(misc-no-recursion)
{
	if (depth)
		outer(depth - 1); // recursion
	else
		inner();     // inlined call
	usp_emit(test, hit); // direct
}

int main(int argc, char **argv)
{
	(void)argv;
	outer(argc + 1);
	return 0;
}
