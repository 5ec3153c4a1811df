/* Any input as one CTF 1.8 trace. Unlike the other formats it is a folder. */
#pragma once

#include "trace/trace.h"

/** The folder appears once it is whole. USP_E_EXISTS if anything but an empty folder has that name. */
enum usp_status usp_export_ctf(struct usp_trace *trace, const char *folder, struct usp_error *err);
