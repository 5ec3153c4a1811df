/* The mapping files of ProGuard and R8, which undo an app's obfuscation. */
#pragma once

#include "base/buffer.h"

struct usp_proguard;

enum usp_status usp_proguard_create(const char *const *paths, size_t count, struct usp_proguard **out,
				    struct usp_error *err);
void usp_proguard_destroy(struct usp_proguard *proguard);
USP_DEFINE_AUTO(usp_proguard)

/** Appends the original of "package.Class.method". Methods that were given one name are joined, as "Class.a|b". */
void usp_proguard_restore(const struct usp_proguard *proguard, const char *name, struct usp_buffer *out);
