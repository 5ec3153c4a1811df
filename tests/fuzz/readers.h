// What the targets for recordings, traces and filters share.
#pragma once
#include "event/reader.h"
#include "support.h"
#include "trace/trace.h"

#define FUZZ_SEPARATOR "\n--NEXT--\n"

// Opens an input and writes it in each form that looks at all types, fields and stacks. `filter` may be NULL.
void fuzz_read(const char *path, const struct usp_filter_options *filter);

// The input of a CTF target is the files of a trace, with a separator between them: the metadata, the index of
// the first stream, and three streams. This is the size of the first file.
size_t fuzz_first_file_size(const uint8_t *data, size_t size);
void fuzz_read_ctf(const uint8_t *data, size_t size);

// Reads the bytes as a file, if the table of readers gives them to this one. Returns what libFuzzer should get.
int fuzz_read_as(const struct usp_reader *reader, const uint8_t *data, size_t size);
