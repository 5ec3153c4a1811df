/* One of each kind of field. This is C++ as well. */
#include <stdlib.h>
#include <string.h>

#include "events.h"

static int work(int job)
{
	usp_scope(test, work, job);
	usp_emit(test, bare);
	return job - 7;
}

int main(void)
{
	static const double sides[] = { 1.5, 2.5 };
	static const int32_t pair[] = { -1, 2 };
	static const uint16_t list[] = { 3, 4, 5 };
	static char text[USP_MAX_STRING + 9];
	const struct shape shape = { { -3, 0.5F, "here" }, { 1, 2, 3 }, sides, 2, 1 };
	usp_emit(test, numbers, INT8_MIN, INT16_MIN, INT32_MIN, INT64_MIN, UINT8_MAX, UINT16_MAX, UINT32_MAX,
		 UINT64_MAX, 1, 2, 3, 4, 0.25F, -1e100, 0, 1);
	usp_emit(test, nested, &shape, pair, list, 3);
	usp_emit(test, nested, NULL, NULL, NULL, 3);
	usp_emit(test, text, NULL);
	for (size_t i = 0; i + 2 < sizeof(text); i += 2)
		memcpy(text + i, "\xc3\xa9", 3);
	usp_emit(test, text, text);
	usp_emit(test, failure, ENOENT, NULL, 0);
	int evaluated = 0;
	usp_emit(test, count, ++evaluated);
	return evaluated == usp_enabled(test, count) ? work(7) : 1;
}
