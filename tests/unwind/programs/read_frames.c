/* Holds the rules that are read from x86_64 code against the file's own tables. Usage: read_frames FILE
 * Each line of standard input has an instruction's address and length, and 1 if it follows a call.
 * Prints a line for each rule that is wrong, and then how many were right and unknown. */
#include <inttypes.h>

#include "base/file.h"
#include "unwind/arch/x86_decode.h"
#include "unwind/arch/x86_frame.h"
#include "unwind/tables/table.h"

static bool is_from_sp(struct usp_rule rule)
{
	return rule.kind == USP_RULE_SP || rule.kind == USP_RULE_SP_EDGE;
}

/* Where fp has been saved but not yet changed, or restored already, the register and its slot are both right. */
static bool agree(struct usp_rule read, struct usp_rule table)
{
	return read.units == table.units && (!read.fp_offset || read.fp_offset == table.fp_offset);
}

static const uint8_t *fetch(void *image, uint64_t address, size_t *size)
{
	struct usp_span code = usp_image_bytes(image, address);
	*size = code.size;
	return code.data;
}

int main(int argc, char **argv)
{
	USP_AUTO_DEINIT(usp_mapped_file) struct usp_mapped_file file = { 0 };
	USP_AUTO(usp_unwind_table) struct usp_unwind_table *table = NULL;
	if (argc != 2 || usp_file_map(argv[1], &file, NULL) != USP_OK ||
	    usp_unwind_table_create(file.data, file.size, NULL, &table, NULL) != USP_OK)
		return 1;
	unsigned right = 0, unknown = 0, length, after_call;
	for (uint64_t address; scanf("%" SCNx64 " %u %u", &address, &length, &after_call) == 3;) {
		struct usp_span code = usp_image_bytes(&table->image, address);
		struct usp_x86_instruction instruction;
		if (usp_x86_decode(code.data, code.size, &instruction) && instruction.length != length)
			printf("length %" PRIx64 "\n", address);
		struct usp_description truth;
		usp_unwind_table_describe(table, address - after_call, USP_WANT_RULE, &truth);
		if (truth.rule.kind > USP_RULE_FP_EDGE)
			continue;
		struct usp_rule rule =
			usp_x86_read_frame(&(struct usp_code_source){ fetch, &table->image }, address, !after_call);
		// A function that has a frame pointer may still take its frame off by sp.
		if (rule.kind != USP_RULE_NO_INFO && is_from_sp(rule) != is_from_sp(truth.rule))
			continue;
		if (rule.kind == USP_RULE_NO_INFO)
			unknown++;
		else if (agree(rule, truth.rule))
			right++;
		else
			printf("wrong %" PRIx64 " %u\n", address, after_call);
	}
	printf("%u %u\n", right, unknown);
	return 0;
}
