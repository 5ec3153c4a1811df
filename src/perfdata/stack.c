#include "perfdata/stack.h"

#include "symbols/unwind_tables.h"

static bool in_kernel(uint16_t misc)
{
	unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	return mode == PERF_RECORD_MISC_KERNEL || mode == PERF_RECORD_MISC_GUEST_KERNEL;
}

/* Context markers, not addresses, say whose frames follow. Those of a hypervisor or a guest are left out.
 * In a chain of ours, the user's marker stands again before each guessed frame but the first. */
static void read_chain(const struct usp_perf_unwinding *unwinding, const struct usp_perf_sample *sample,
		       uint64_t *addresses, struct usp_guesses *guesses, struct usp_stack *stack)
{
	uint64_t context = in_kernel(sample->misc) ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
	uint32_t count = 0, kernel_count = 0;
	if (sample->walk.first_guessed)
		guesses->indices[guesses->count++] = sample->walk.first_guessed;
	for (uint32_t i = 0; i < sample->chain_count; i++) {
		uint64_t address = usp_load_u64(sample->chain + 8 * (size_t)i, unwinding->big_endian);
		if (address >= PERF_CONTEXT_MAX) {
			if (guesses->count && address == PERF_CONTEXT_USER &&
			    count > guesses->indices[guesses->count - 1])
				guesses->indices[guesses->count++] = count;
			context = address;
		} else if (context == PERF_CONTEXT_USER) {
			addresses[count] = address;
			count += address != 0;
		} else if (context == PERF_CONTEXT_KERNEL && count == kernel_count) {
			addresses[count] = address;
			kernel_count = count += address != 0;
		}
	}
	// The chain's first address is normally the sample's own. Where the CPU itself took the sample, that is more
	// exact.
	bool kernel_leaf = in_kernel(sample->misc);
	if (count && kernel_leaf == (kernel_count > 0)) {
		addresses[0] = sample->ip && (sample->misc & PERF_RECORD_MISC_EXACT_IP) ? sample->ip : addresses[0];
	} else if (sample->ip && (kernel_leaf || !count)) {
		memmove(addresses + 1, addresses, count++ * sizeof(*addresses));
		addresses[0] = sample->ip;
		kernel_count += kernel_leaf;
	}
	while (guesses->count && guesses->indices[guesses->count - 1] >= count)
		guesses->count--;
	stack->count = count;
	stack->kernel_count = kernel_count;
}

/* Where a stack is put together. Each part takes the frames of the chain, and after them those of a walk. */
struct room {
	uint64_t *addresses;
	struct usp_guesses guesses;
};

struct walk_context {
	const struct usp_perf_unwinding *unwinding;
	struct usp_space *space;
};

static struct usp_code find_code(void *context, uint64_t address)
{
	return usp_space_find_code(((struct walk_context *)context)->space, address);
}

static void observe(void *context, const struct usp_unwind_step *step)
{
	const struct usp_perf_unwinding *unwinding = ((struct walk_context *)context)->unwinding;
	unwinding->observe(unwinding->context, step);
}

static bool read_registers(const struct usp_perf_unwinding *unwinding, const struct usp_perf_sample *sample,
			   struct usp_registers *out)
{
	uint64_t values[64];
	for (int i = 0; i < __builtin_popcountll(sample->register_mask); i++)
		values[i] = usp_load_u64(sample->registers + 8 * (size_t)i, unwinding->big_endian);
	return usp_registers_from_perf(unwinding->arch, sample->register_abi, sample->register_mask, values, out);
}

/* Where a recording does not say which bits of a return address are its signature: those that no mapping needs. */
static uint64_t unused_address_bits(const struct usp_space *space)
{
	size_t count;
	const struct usp_mapping *mappings = usp_space_mappings(space, &count);
	uint64_t highest = count ? mappings[count - 1].end - 1 : UINT64_MAX;
	return highest >> 63 ? 0 : ~(UINT64_MAX >> __builtin_clzll(highest | UINT32_MAX));
}

static void walk_copy(const struct usp_perf_unwinding *unwinding, struct usp_walker *walker,
		      const struct usp_perf_sample *sample, struct room *room, struct usp_stack *stack)
{
	struct usp_registers registers;
	if (!read_registers(unwinding, sample, &registers))
		return;
	struct walk_context context = { unwinding, stack->space };
	struct usp_stack_copy copy = { .registers = &registers,
				       .stack = sample->stack,
				       .stack_size = sample->stack_size,
				       .mode = sample->walk.present ? sample->walk.mode & 3 : unwinding->mode,
				       .pac_mask = unwinding->pac_mask ?: unused_address_bits(stack->space),
				       .generation = stack->space ? usp_space_generation(stack->space) : UINT64_MAX,
				       .find_code = find_code,
				       .observe = unwinding->observe ? observe : NULL,
				       .context = &context };
	uint32_t kernel_count = stack->kernel_count;
	uint32_t capacity = unwinding->max_frames > kernel_count ? unwinding->max_frames - kernel_count : 1;
	uint64_t *frames = room->addresses + stack->count;
	struct usp_guesses guesses = { .indices = room->guesses.indices + room->guesses.count };
	struct usp_walk_result result = usp_walker_walk(walker, &copy, frames, capacity, &guesses);
	// Where a binary is not at hand, the chain that its recorder found is the better one.
	if (result.end == USP_END_FILE_MISSING && kernel_count + result.count < stack->count)
		return;
	// During an exec the user registers are still those of the program that has gone.
	if (kernel_count && result.count == 1 && !usp_space_find(stack->space, frames[0]))
		result.count = 0;

	memmove(room->addresses + kernel_count, frames, result.count * sizeof(*frames));
	stack->unwound = true;
	stack->count = kernel_count + result.count;
	stack->end = result.end;
	for (uint32_t i = 0; i < guesses.count; i++)
		guesses.indices[i] += kernel_count;
	room->guesses = guesses;
}

bool usp_perf_stack_build(const struct usp_perf_unwinding *unwinding, struct usp_walker *walker,
			  const struct usp_perf_sample *sample, usp_address_list *storage, struct usp_stack *stack)
{
	storage->count = 0;
	bool may_walk = walker && unwinding->arch && usp_perf_sample_needs_walk(sample);
	size_t most_frames = (size_t)sample->chain_count + 1 + (may_walk ? unwinding->max_frames : 0);
	if (!usp_vec_reserve(storage, 2 * most_frames))
		return false;
	struct room room = { .addresses = storage->items, .guesses.indices = storage->items + most_frames };
	read_chain(unwinding, sample, room.addresses, &room.guesses, stack);
	stack->return_addresses = unwinding->return_addresses && sample->chain && !sample->walk.present;
	stack->unwound = false;
	stack->end = sample->walk.end;
	// A chain that has user frames beyond the sampled one was unwound already, whatever else the sample holds.
	bool unwound = stack->count - stack->kernel_count > 1 && !sample->walk_again;
	if (may_walk && !unwound)
		walk_copy(unwinding, walker, sample, &room, stack);
	stack->addresses = room.addresses;
	stack->guesses = room.guesses.indices;
	stack->guess_count = room.guesses.count;
	return true;
}

bool usp_perf_unwinding_result_parse(const struct usp_perf_record *record, struct usp_perf_sample *out, uint64_t *error)
{
	struct usp_cursor cur = usp_perf_record_body(record);
	*out = (struct usp_perf_sample){ .time = usp_cursor_u64(&cur) };
	usp_cursor_u64(&cur); // The time that it took.
	*error = usp_cursor_u64(&cur);
	usp_cursor_array(&cur, 3, 8); // The address of the error, and the bounds of the stack.
	out->register_abi = usp_cursor_u64(&cur);
	out->register_mask = usp_cursor_u64(&cur);
	out->registers = usp_cursor_array(&cur, __builtin_popcountll(out->register_mask), 8);
	usp_perf_sample_parse_stack(&cur, out);
	return !cur.failed;
}
