/* unspool elf: the facts of an ELF file. */
#include <inttypes.h>

#include "base/text.h"
#include "cli/message.h"
#include "elf/handle.h"
#include "export/json.h"
#include "symbols/shown_name.h"
#include "unwind/arch/arch.h"

static struct {
	int json;
	bool symbols, dynamic, demangle;
	const char *section, *build_id;
} flags;

static const struct cli_option options[] = {
	{ "symbols", 0, NULL, "list the symbols of .symtab, or else of .dynsym and .gnu_debugdata",
	  .on = &flags.symbols },
	{ "dynamic", 0, NULL, "list the symbols of .dynsym", .on = &flags.dynamic },
	{ "demangle", 'C', NULL, "show names as a report does, not as they are stored", .on = &flags.demangle },
	{ "section", 0, "NAME", "write just this section's bytes, decompressed", .text = &flags.section },
	{ "build-id", 0, "HEX", "fail unless the file has this build id", .text = &flags.build_id },
	{ "format", 0, "text|json", "how to write it (text)", .choice = &flags.json },
	{ 0 },
};

struct facts {
	char arch[32], build_id[USP_BUILD_ID_TEXT_SIZE];
	uint64_t vaddr, offset;
	bool executable;
};

static struct facts gather_facts(const struct usp_elf *elf)
{
	struct facts facts;
	const struct usp_arch *arch = usp_arch_by_machine(usp_elf_machine(elf));
	if (arch)
		snprintf(facts.arch, sizeof(facts.arch), "%s", arch->name);
	else
		snprintf(facts.arch, sizeof(facts.arch), "machine %u", usp_elf_machine(elf));
	usp_build_id_text(&elf->build_id, facts.build_id);
	facts.executable = usp_elf_min_executable(elf, &facts.vaddr, &facts.offset);
	return facts;
}

/** Symbols go to `json` if that is set, else to `text`. */
struct listing {
	json_object *json;
	struct usp_buffer text, name;
};

static void listing_deinit(struct listing *listing)
{
	usp_buffer_deinit(&listing->text);
	usp_buffer_deinit(&listing->name);
}

static json_object *symbol_json(const struct usp_elf_symbol *symbol, const char *name)
{
	json_object *item = json_object_new_object();
	usp_json_set(item, "name", usp_json_text(name));
	usp_json_set(item, "vaddr", usp_json_hex(symbol->vaddr));
	usp_json_set(item, "size", json_object_new_uint64(symbol->size));
	usp_json_set(item, "function", json_object_new_boolean((symbol->flags & USP_ELF_FUNCTION) != 0));
	usp_json_set(item, "label", json_object_new_boolean((symbol->flags & USP_ELF_LABEL) != 0));
	usp_json_set(item, "in_text", json_object_new_boolean((symbol->flags & USP_ELF_IN_TEXT) != 0));
	if (symbol->flags & USP_ELF_THUMB)
		usp_json_set(item, "thumb", json_object_new_boolean(true));
	return item;
}

static const char *kind_of(const struct usp_elf_symbol *symbol)
{
	if (symbol->flags & USP_ELF_FUNCTION)
		return symbol->flags & USP_ELF_THUMB ? "thumb" : "function";
	return symbol->flags & USP_ELF_LABEL ? "label" : "data";
}

static bool list_symbol(void *context, const struct usp_elf_symbol *symbol)
{
	struct listing *listing = context;
	const char *name = symbol->name;
	if (flags.demangle) {
		listing->name.count = 0;
		usp_write_shown_name(&listing->name, name, false);
		name = usp_buffer_string(&listing->name);
	}
	if (listing->json) {
		usp_json_push(listing->json, symbol_json(symbol, name));
	} else {
		usp_buffer_printf(&listing->text, "%016" PRIx64 " %8" PRIu64 " %-8s ", symbol->vaddr, symbol->size,
				  kind_of(symbol));
		usp_text_printable(&listing->text, name);
		usp_buffer_char(&listing->text, '\n');
	}
	return true;
}

/** A stripped file has an empty list, and its other facts still hold. */
static enum usp_status list_symbols(struct usp_elf *elf, struct listing *listing, struct usp_error *err)
{
	enum usp_status status =
		(flags.dynamic ? usp_elf_dynamic_symbols : usp_elf_symbols)(elf, list_symbol, listing, err);
	if (status != USP_E_NO_SYMBOLS)
		return listing->name.failed ? usp_fail_nomem(err) : status;
	cli_notice("%s", err->message);
	return USP_OK;
}

static enum usp_status print_json(struct usp_elf *elf, struct usp_error *err)
{
	struct facts facts = gather_facts(elf);
	USP_AUTO_JSON json_object *root = json_object_new_object();
	usp_json_set(root, "arch", usp_json_text(facts.arch));
	usp_json_set(root, "bits", json_object_new_int(usp_elf_is_64_bit(elf) ? 64 : 32));
	usp_json_set(root, "big_endian", json_object_new_boolean(usp_elf_is_big_endian(elf)));
	usp_json_set(root, "build_id", *facts.build_id ? usp_json_text(facts.build_id) : NULL);
	usp_json_set(root, "min_exec_vaddr", usp_json_hex(facts.vaddr));
	usp_json_set(root, "min_exec_offset", usp_json_hex(facts.offset));
	if (flags.symbols || flags.dynamic) {
		USP_AUTO_DEINIT(listing) struct listing listing = { .json = json_object_new_array() };
		if (!listing.json)
			return usp_fail_nomem(err);
		USP_AUTO_JSON json_object *symbols = listing.json;
		USP_TRY(list_symbols(elf, &listing, err));
		usp_json_set(root, "symbols", USP_MOVE(symbols));
	}
	return usp_json_write(root, true, stdout, err);
}

static enum usp_status print_text(struct usp_elf *elf, struct usp_error *err)
{
	struct facts facts = gather_facts(elf);
	USP_AUTO_DEINIT(listing) struct listing listing = { 0 };
	struct usp_buffer *text = &listing.text;
	usp_buffer_printf(text, "Architecture: %s, %d-bit, %s-endian\n", facts.arch, usp_elf_is_64_bit(elf) ? 64 : 32,
			  usp_elf_is_big_endian(elf) ? "big" : "little");
	usp_buffer_printf(text, "Build id:     %s\n", *facts.build_id ? facts.build_id : "none");
	if (facts.executable)
		usp_buffer_printf(text, "Code:         from address 0x%" PRIx64 ", at offset 0x%" PRIx64 "\n",
				  facts.vaddr, facts.offset);
	usp_buffer_text(text, "Sections:    ");
	for (struct usp_elf_section section = { 0 }; usp_elf_next_section(elf, &section);) {
		usp_buffer_char(text, ' ');
		usp_text_printable(text, section.name);
	}
	usp_buffer_char(text, '\n');
	if (flags.symbols || flags.dynamic) {
		usp_buffer_printf(text, "\n%-16s %8s %-8s Name\n", "Address", "Size", "Kind");
		USP_TRY(list_symbols(elf, &listing, err));
	}
	return usp_buffer_flush(text, stdout, err);
}

static enum usp_status print_section(struct usp_elf *elf, struct usp_error *err)
{
	const void *data;
	size_t size;
	USP_TRY(usp_elf_section(elf, flags.section, &data, &size, err));
	return fwrite(data, 1, size, stdout) == size ? USP_OK : usp_fail_errno(err, "cannot write the section");
}

static enum usp_status show(const char *path, const struct usp_build_id *expected, struct usp_error *err)
{
	USP_AUTO(usp_elf) struct usp_elf *elf = NULL;
	USP_TRY(usp_elf_open(path, expected, &elf, err));
	if (flags.section)
		return print_section(elf, err);
	return flags.json ? print_json(elf, err) : print_text(elf, err);
}

static int run(int count, char **operands)
{
	if (count != 1)
		return cli_usage_error("expected one file");
	struct usp_build_id id = { 0 };
	if (flags.build_id && !usp_build_id_parse(flags.build_id, &id))
		return cli_usage_error("'%s' is not a build id in hex", flags.build_id);
	struct usp_error err;
	return show(operands[0], &id, &err) == USP_OK ? CLI_SUCCESS : cli_fail(&err);
}

const struct cli_command cli_elf = {
	.name = "elf",
	.summary = "show the build id, layout and symbols of an ELF file",
	.operands = "FILE",
	.examples = "unspool elf /bin/ls\n"
		    "unspool elf --symbols --format json 'app.apk!/lib/arm64-v8a/libx.so'\n"
		    "unspool elf --section .debug_str libx.so.debug | strings",
	.options = { options },
	.run = run,
};
