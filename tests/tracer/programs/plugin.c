/* Is built twice, with another NAME and so another meaning for `level`. */
#include <unspool/tracer.h>

#ifndef NAME
#define NAME first
#endif
#define TEXT(word) #word
#define LABEL(word) TEXT(word)

USP_ENUM(level, int8_t, USP_VALUE(LABEL(NAME), 1));
USP_EVENT(plugin, hello, "", USP_ENUM_FIELD(level, level));

static __attribute__((noinline)) void NAME(void)
{
	usp_emit(plugin, hello, 1);
}

void greet(void)
{
	NAME();
}
