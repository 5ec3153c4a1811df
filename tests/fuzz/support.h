// What the fuzz targets share.
#pragma once
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// This process's own folder, below TMPDIR. run.py removes it.
const char *fuzz_folder(void);

// Replaces the file `name` of that folder. The path is valid until the next call.
const char *fuzz_file(const char *name, const void *data, size_t size);
