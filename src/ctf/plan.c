#include "ctf/plan.h"

enum {
	LONGEST_RUN = 1 << 20, // Bits.
	MOST_CHOICES = 1 << 20,
	FEW_CHOICES = 16, // Are searched one by one.
};

struct compiler {
	struct ctf_schema *schema;
	const struct ctf_field_notes *notes;
	USP_VEC(struct ctf_op) ops;
	/* The run in progress, and what must follow it. */
	struct ctf_op run;
	USP_VEC(struct ctf_load) loads;
	USP_VEC(struct ctf_op) after_run;
	struct usp_error *err;
};

static void compiler_deinit(struct compiler *compiler)
{
	usp_vec_deinit(&compiler->ops);
	usp_vec_deinit(&compiler->loads);
	usp_vec_deinit(&compiler->after_run);
}

static bool end_run(struct compiler *compiler)
{
	struct ctf_op *run = &compiler->run;
	if (run->bits || run->align_mask) {
		bool plain = compiler->loads.count && !run->big_endian;
		USP_FOR_EACH(load, &compiler->loads)
			plain = plain && load->offset % 8 == 0;
		run->code = plain ? CTF_OP_PLAIN_RUN : CTF_OP_RUN;
		run->count = compiler->loads.count;
		run->loads = usp_arena_copy(&compiler->schema->arena, compiler->loads.items,
					    run->count * sizeof(*run->loads));
		if (!run->loads || !usp_vec_push(&compiler->ops, *run))
			return false;
	}
	USP_FOR_EACH(op, &compiler->after_run)
		if (!usp_vec_push(&compiler->ops, *op))
			return false;
	*run = (struct ctf_op){ 0 };
	compiler->loads.count = compiler->after_run.count = 0;
	return true;
}

/* Padding is fixed as long as the run itself is aligned at least as strictly. */
static bool align_run(struct compiler *compiler, uint64_t align)
{
	struct ctf_op *run = &compiler->run;
	if (run->bits && (align - 1 > run->align_mask || usp_align_up(run->bits, align) > LONGEST_RUN) &&
	    !end_run(compiler))
		return false;
	run->align_mask |= align - 1;
	run->bits = usp_align_up(run->bits, align);
	return true;
}

/* An operation of its own, which takes over an alignment that is waiting. */
static bool emit(struct compiler *compiler, struct ctf_op op)
{
	op.slot = op.field->slot;
	op.align_mask = ctf_type_of(op.field->type)->align - 1;
	if (!compiler->run.bits) {
		op.align_mask |= compiler->run.align_mask;
		compiler->run.align_mask = 0;
	}
	return end_run(compiler) && usp_vec_push(&compiler->ops, op);
}

static bool follow_with(struct compiler *compiler, enum ctf_opcode code, const struct usp_field *field, uint32_t reg)
{
	return usp_vec_push(
		&compiler->after_run,
		(struct ctf_op){
			.code = code, .slot = field->slot, .reg = reg, .bits = field->type->bits, .field = field });
}

static bool add_load(struct compiler *compiler, const struct usp_field *field, uint32_t save)
{
	const struct ctf_type *type = ctf_type_of(field->type);
	struct ctf_op *run = &compiler->run;
	if (run->bits && run->big_endian != type->base.big_endian && !end_run(compiler))
		return false;
	if (!align_run(compiler, type->align))
		return false;
	uint32_t bits = type->base.bits;
	struct ctf_load load = { run->bits,
				 field->slot,
				 save,
				 bits,
				 UINT64_MAX >> (64 - bits),
				 (uint64_t)(type->base.is_signed && !type->reversed) << (bits - 1) };
	run->big_endian = type->base.big_endian;
	run->bits += bits;
	return usp_vec_push(&compiler->loads, load);
}

static bool compile_number(struct compiler *compiler, const struct usp_field *field)
{
	const struct ctf_type *type = ctf_type_of(field->type);
	const struct ctf_field_notes *notes = &compiler->notes[field->serial];
	const struct ctf_register_list *saves = notes->saves;
	bool converts = type->reversed || (type->base.class == USP_TYPE_FLOAT && type->base.bits < 64);
	bool ok;
	if (type->extent == CTF_LEB128) {
		ok = emit(compiler, (struct ctf_op){ .code = CTF_OP_LEB128, .field = field });
	} else {
		// A load saves to one register by itself, unless that would overtake a save that is waiting.
		bool direct = saves && !converts && !compiler->after_run.count;
		ok = add_load(compiler, field, direct ? saves->reg : CTF_NO_REGISTER);
		saves = direct ? saves->next : saves;
	}
	ok = ok && (!converts || follow_with(compiler, CTF_OP_CONVERT, field, 0));
	for (; ok && saves; saves = saves->next)
		ok = follow_with(compiler, CTF_OP_SAVE, field, saves->reg);
	return ok && (!notes->moves_clock || follow_with(compiler, CTF_OP_CLOCK, field, 0));
}

static uint32_t length_register(const struct compiler *compiler, const struct usp_field *field)
{
	return ctf_type_of(field->type)->extent == CTF_DYNAMIC ? compiler->notes[field->serial].source
							       : CTF_NO_REGISTER;
}

static bool compile_bytes(struct compiler *compiler, const struct usp_field *field)
{
	const struct ctf_type *type = ctf_type_of(field->type);
	struct ctf_op op = { .code = CTF_OP_BYTES, .reg = length_register(compiler, field), .field = field };
	op.bits = type->base.packed ? type->base.element->bits : 8;
	op.count = type->base.packed ? type->base.length : type->base.bits / 8;
	if (type->extent == CTF_TERMINATED)
		op.code = type->encoding ? CTF_OP_TEXT : CTF_OP_STRING;
	return emit(compiler, op) &&
	       (!type->encoding || op.code == CTF_OP_TEXT || follow_with(compiler, CTF_OP_TEXT, field, 0));
}

static enum usp_status compile_row(const struct compiler *outer, const struct usp_field *field,
				   const struct ctf_op **out);

typedef USP_VEC(struct ctf_choice) choice_list;

static bool add_choice(choice_list *choices, const struct usp_field *holder, size_t option, struct ctf_range range)
{
	return usp_vec_push(choices, (struct ctf_choice){ .low = range.low,
							  .span = range.high - range.low,
							  .option = option,
							  .width = holder->children[option].width });
}

/* In CTF 1.8 the option is the one that is named like the label of the tag. */
static bool choose_by_label(const struct usp_field *field, const struct usp_type *tag, choice_list *choices)
{
	USP_AUTO_DEINIT(usp_buffer) struct usp_buffer escaped = { 0 };
	const struct ctf_type *type = ctf_type_of(field->type);
	for (size_t i = 0; i < tag->length; i++) {
		const struct usp_enum_entry *entry = &tag->entries[i];
		size_t option = usp_ctf_find_member(type, entry->label);
		if (option == SIZE_MAX) {
			escaped.count = 0;
			usp_buffer_printf(&escaped, "_%s", entry->label);
			option = usp_ctf_find_member(type, usp_buffer_string(&escaped));
		}
		if (option != SIZE_MAX &&
		    !add_choice(choices, field, option, (struct ctf_range){ entry->low, entry->high }))
			return false;
	}
	return !escaped.failed;
}

static bool choose_by_range(const struct usp_field *field, const struct usp_type *selector, choice_list *choices)
{
	const struct ctf_type *type = ctf_type_of(field->type);
	if (selector->class == USP_TYPE_BOOL)
		return add_choice(choices, field, 0, (struct ctf_range){ 1, UINT64_MAX });
	for (uint32_t option = 0; option < field->child_count; option++) {
		const struct ctf_ranges *ranges = type->details ? &type->details[option].ranges : &type->ranges;
		for (size_t i = 0; i < ranges->count; i++)
			if (!add_choice(choices, field, option, ranges->items[i]))
				return false;
	}
	return true;
}

static int compare_choices(const void *a, const void *b)
{
	return USP_COMPARE(((const struct ctf_choice *)a)->low, ((const struct ctf_choice *)b)->low);
}

/* Where ranges overlap the first one counts, so those keep their order. */
static bool sort_if_apart(choice_list *choices)
{
	usp_vec_sort(choices, compare_choices);
	USP_FOR_EACH(choice, choices)
		if (choice->span > UINT64_MAX - choice->low ||
		    (choice > choices->items && choice->low - choice[-1].low <= choice[-1].span))
			return false;
	return true;
}

static enum usp_status compile_choice(struct compiler *compiler, const struct usp_field *field)
{
	const struct ctf_field_notes *notes = &compiler->notes[field->serial];
	USP_AUTO_VEC choice_list choices = { 0 };
	USP_AUTO_FREE const struct ctf_op **bodies = calloc(field->child_count + 1, sizeof(*bodies));
	bool by_label = compiler->schema->version == 1;
	if (!bodies || !(by_label ? choose_by_label : choose_by_range)(field, notes->selector, &choices))
		return usp_fail_nomem(compiler->err);
	compiler->schema->choice_count += by_label ? notes->selector->length : choices.count;
	if (compiler->schema->choice_count > MOST_CHOICES)
		return usp_fail(compiler->err, USP_E_LIMIT, "the variants have more than the limit of %d ranges",
				MOST_CHOICES);
	for (uint32_t option = 0; option < field->child_count; option++)
		USP_TRY(compile_row(compiler, &field->children[option], &bodies[option]));
	USP_FOR_EACH(choice, &choices)
		choice->body = bodies[choice->option];
	struct ctf_op op = { .code = CTF_OP_CHOICE, .reg = notes->source, .count = choices.count, .field = field };
	size_t size = choices.count * sizeof(*choices.items);
	struct ctf_choice *kept = usp_arena_copy(&compiler->schema->arena, choices.items, size);
	op.sorted = kept && choices.count > FEW_CHOICES && sort_if_apart(&choices);
	op.choices = op.sorted ? memcpy(kept, choices.items, size) : kept;
	return op.choices && emit(compiler, op) ? USP_OK : usp_fail_nomem(compiler->err);
}

static enum usp_status compile_field(struct compiler *compiler, const struct usp_field *field)
{
	const struct usp_type *type = field->type;
	bool ok;
	if (usp_type_is_choice(type))
		return compile_choice(compiler, field);
	if (type->class == USP_TYPE_STRUCT) {
		ok = align_run(compiler, ctf_type_of(type)->align);
		for (uint32_t i = 0; ok && i < field->child_count; i++)
			USP_TRY(compile_field(compiler, &field->children[i]));
	} else if (type->packed || type->class == USP_TYPE_STRING || type->class == USP_TYPE_BLOB) {
		ok = compile_bytes(compiler, field);
	} else if (usp_type_is_list(type)) {
		struct ctf_op op = { .code = CTF_OP_LIST,
				     .reg = length_register(compiler, field),
				     .count = type->length,
				     .field = field };
		USP_TRY(compile_row(compiler, field->children, &op.body));
		ok = emit(compiler, op);
	} else {
		ok = compile_number(compiler, field);
	}
	return ok ? USP_OK : usp_fail_nomem(compiler->err);
}

static enum usp_status compile_row(const struct compiler *outer, const struct usp_field *field,
				   const struct ctf_op **out)
{
	USP_AUTO_DEINIT(compiler)
	struct compiler compiler = { .schema = outer->schema, .notes = outer->notes, .err = outer->err };
	USP_TRY(compile_field(&compiler, field));
	if (!end_run(&compiler) || !usp_vec_push(&compiler.ops, (struct ctf_op){ .code = CTF_OP_END }))
		return usp_fail_nomem(outer->err);
	*out = usp_arena_copy(&outer->schema->arena, compiler.ops.items, compiler.ops.count * sizeof(struct ctf_op));
	return *out ? USP_OK : usp_fail_nomem(outer->err);
}

enum usp_status usp_ctf_compile(struct ctf_schema *schema, const struct ctf_field_notes *notes, struct ctf_scope *scope,
				struct usp_error *err)
{
	if (!scope->field)
		return USP_OK;
	schema->widest_row = USP_MAX(schema->widest_row, scope->field->width);
	return compile_row(&(struct compiler){ .schema = schema, .notes = notes, .err = err }, scope->field,
			   &scope->plan);
}

static bool is_one_narrow_number(const struct ctf_op *op)
{
	return op->code == CTF_OP_PLAIN_RUN && op->count == 1 && op->loads->bits == op->bits && op->bits <= 32;
}

enum usp_status usp_ctf_find_short_header(struct ctf_schema *schema, struct ctf_stream_class *stream,
					  struct usp_error *err)
{
	const struct ctf_op *id = stream->event_header.plan;
	if (!id || !is_one_narrow_number(id) || id[1].code != CTF_OP_SAVE || id[1].reg != CTF_ROLE_EVENT_CLASS)
		return USP_OK;
	const struct ctf_op *variant = &id[2];
	if (variant->code != CTF_OP_CHOICE || variant->reg != id->loads->save || !variant->count ||
	    variant[1].code != CTF_OP_END)
		return USP_OK;
	const struct ctf_op *time = variant->choices->body;
	if (!is_one_narrow_number(time) || time->loads->save != CTF_NO_REGISTER || time[1].code != CTF_OP_CLOCK ||
	    time[2].code != CTF_OP_END)
		return USP_OK;
	struct ctf_short_header header = {
		.id_align_mask = id->align_mask,
		.time_align_mask = variant->align_mask | time->align_mask,
		.id = *id->loads,
		.time = *time->loads,
		.tag_register = variant->reg,
		.lowest_id = variant->choices->low,
		.id_span = variant->choices->span,
	};
	header.reach = header.id_align_mask + id->bits + header.time_align_mask + 64;
	stream->short_header = usp_arena_copy(&schema->arena, &header, sizeof(header));
	return stream->short_header ? USP_OK : usp_fail_nomem(err);
}
