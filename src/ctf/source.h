/* Reads CTF 1.8 and CTF 2 traces. */
#pragma once

#include "event/reader.h"

/** Folders that share a UUID are one trace. The sources own the types and fields that they declare. */
extern const struct usp_reader usp_ctf_reader;
