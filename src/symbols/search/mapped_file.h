/* Finds the very file that a live process has mapped, and holds on to it. For the files of this folder. */
#pragma once

#include "elf/handle.h"
#include "symbols/mapping.h"
#include "symbols/process.h"

/** `raw` describes the same mapping, with the build id that the file must have, if that is known. On success
 *  `out->module` has the file and its identity. USP_E_NOT_FOUND if nothing is known to hold the bytes that ran. */
enum usp_status usp_resolve_mapped_file(struct usp_symbolizer *symbolizer, const struct usp_process_mapping *mapping,
					const struct usp_raw_mapping *raw, struct usp_mapping *out);

/** The same for the process's vdso. */
enum usp_status usp_resolve_mapped_vdso(struct usp_symbolizer *symbolizer, const struct usp_raw_mapping *raw,
					struct usp_mapping *out);
