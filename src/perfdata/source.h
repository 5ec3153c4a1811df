/* A recording as a source of events: one for each sample. */
#pragma once

#include "event/reader.h"

extern const struct usp_reader usp_perfdata_reader;
