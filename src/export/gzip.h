/* Compression, by libdeflate. */
#pragma once

#include "base/buffer.h"

/** Replaces the contents by their gzip form. Reports an earlier lack of memory too. */
enum usp_status usp_buffer_gzip(struct usp_buffer *buffer, struct usp_error *err);
