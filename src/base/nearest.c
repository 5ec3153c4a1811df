#include "base/nearest.h"

#include "base/text.h"

void usp_nearest_offer(struct usp_nearest *nearest, const char *name)
{
	size_t count = USP_COUNT(nearest->best), place = 0;
	size_t distance = strcasestr(name, nearest->typed) ? 1 : usp_text_distance(nearest->typed, name);
	for (; place < count && nearest->best[place].name && nearest->best[place].distance <= distance; place++)
		if (strcmp(nearest->best[place].name, name) == 0)
			return;
	if (place == count || !*name)
		return;
	memmove(&nearest->best[place + 1], &nearest->best[place], (count - place - 1) * sizeof(nearest->best[0]));
	nearest->best[place].name = name;
	nearest->best[place].distance = distance;
}

const char *usp_nearest_text(const struct usp_nearest *nearest, struct usp_buffer *out)
{
	for (size_t i = 0; i < USP_COUNT(nearest->best) && nearest->best[i].name; i++)
		usp_buffer_printf(out, "%s%s", i ? ", " : "; nearest: ", nearest->best[i].name);
	return usp_buffer_string(out);
}

const char *usp_nearest_likely(const struct usp_nearest *nearest)
{
	size_t length = strlen(nearest->typed);
	return length && nearest->best[0].distance <= 1 + length / 4 ? nearest->best[0].name : NULL;
}
