/* The files of viewer/src/, which the build compiles in. */
#pragma once

#include <string.h>

struct usp_asset {
	const char *name, *text;
};

/** Ends with an empty row. */
extern const struct usp_asset usp_assets[];

/** "" if there is no such file. */
static inline const char *usp_asset(const char *name)
{
	const struct usp_asset *asset = usp_assets;
	while (asset->name && strcmp(asset->name, name) != 0)
		asset++;
	return asset->name ? asset->text : "";
}
