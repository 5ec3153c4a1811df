/* Turns the addresses of a stack into interned frames. Each address is named once. */
#pragma once

#include <regex.h>

#include "base/table.h"
#include "event/marker.h"
#include "symbols/android.h"

/** What tells two frames of one function apart. */
enum usp_detail {
	USP_DETAIL_FUNCTION, // Nothing.
	USP_DETAIL_LINE,     // The source line.
	USP_DETAIL_ADDRESS,  // The address; lines are filled in too.
};

struct usp_function {
	const char *name;	   // [MODULE] if it has none. Equal names are one pointer.
	struct usp_module *module; // NULL for an address in no mapping.
	bool named, inlined, kernel, jit;
	enum usp_marker marker; // USP_MARKER_NONE for a true function.
};

struct usp_profile_frame {
	uint64_t address; // In its module, or as sampled if it has none. The calls inlined at an address share it.
	const char *file; // NULL if unknown. Equal paths are one pointer.
	uint32_t line;
	uint32_t function;
};

typedef USP_VEC(uint32_t) usp_id_list;

struct usp_frame_table {
	/* Set before use. */
	struct usp_symbolizer *symbolizer;
	enum usp_detail detail;

	USP_VEC(struct usp_function) functions;
	USP_VEC(struct usp_profile_frame) frames;

	regex_t *focus, *ignore, patterns[2];
	struct usp_interner strings, function_keys, frame_keys;
	struct usp_map recent_functions; // The address of a name, or of a module, to one more than a function.
	USP_VEC(uint8_t) function_traits;
	USP_VEC(struct usp_map) places; // By address, for no module and then for each.
	usp_id_list place_frames;
	uint32_t marker_frames[USP_MARKER_COUNT]; // One more than each, once it is in use.
	struct usp_place_cache *cache;
	USP_VEC(struct usp_art_frame) art_frames;
};

/** Before any stack is named: only those with a function that matches `focus`, and none that matches `ignore`, are
 *  kept. Each is an extended regular expression, or NULL. */
enum usp_status usp_frame_table_filter(struct usp_frame_table *table, const char *focus, const char *ignore,
				       struct usp_error *err);

/** What `focus` and `ignore` make of a stack. */
struct usp_verdict {
	bool kept;
	bool doubtful; // The frames that the stack lacks might have decided otherwise.
};

/** Replaces `out` by the stack's frames, leaf first, with inlined calls and markers added and the runtime's own frames
 *  left out. False when out of memory. */
USP_MUST_CHECK bool usp_frame_table_name(struct usp_frame_table *table, const struct usp_stack *stack, usp_id_list *out,
					 struct usp_verdict *verdict);

/** For a live view, now and then: forgets the names of addresses in the symbol maps that have changed. */
void usp_frame_table_follow_maps(struct usp_frame_table *table);

static inline const struct usp_function *usp_frame_function(const struct usp_frame_table *table, uint32_t frame)
{
	return &table->functions.items[table->frames.items[frame].function];
}

void usp_frame_table_deinit(struct usp_frame_table *table);
