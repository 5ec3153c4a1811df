/* The rule for x86_64 code that has no unwind table, as musl and much assembly have none. Safe in a signal handler. */
#pragma once

#include "unwind/tables/rule.h"
#include "unwind/targets/offline.h"

/** `address` is that of the next instruction to run. Yields USP_RULE_NO_INFO where the code does not tell.
 */
struct usp_rule usp_x86_read_frame(const struct usp_code_source *source, uint64_t address, bool interrupted);

/** Whether no return, halt or long jump lies between `start` and `address`. */
bool usp_x86_runs_into(const struct usp_code_source *source, uint64_t start, uint64_t address);
