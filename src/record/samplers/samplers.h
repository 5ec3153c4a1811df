/* The table of samplers, and the choice among them. */
#pragma once

#include "record/samplers/sampler.h"

/** The best comes first. Ends with NULL. */
extern const struct usp_sampler_kind *const usp_samplers[];

/** Sets `sampling->kind` to `wanted` or, if that is NULL, to the best that is allowed and can do what is asked. */
enum usp_status usp_sampler_choose(struct usp_sampling *sampling, const struct usp_sampler_kind *wanted,
				   struct usp_error *err);
