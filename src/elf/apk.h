/* Entries of an APK, or of any ZIP archive. */
#pragma once

#include "base/buffer.h"

#define USP_APK_SEPARATOR "!/"

/** Appends an entry's bytes, at most 1 GiB. */
enum usp_status usp_apk_read(const char *archive, const char *entry, struct usp_buffer *out, struct usp_error *err);
