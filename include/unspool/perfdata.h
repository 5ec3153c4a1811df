/* Reads and writes perf.data, with simpleperf's names and embedded files. Part of libunspool.
 * To read a recording's samples as events, use <unspool/trace.h>. Use each handle from one thread at a time. */
#ifndef UNSPOOL_PERFDATA_H
#define UNSPOOL_PERFDATA_H

#include <stddef.h>
#include <stdint.h>

#include <unspool/base.h>

#ifdef __cplusplus
extern "C" {
#endif

enum usp_perfdata_dialect {
	USP_PERFDATA_PERF = 0, // Also what unspool records.
	USP_PERFDATA_SIMPLEPERF = 1,
	USP_PERFDATA_HIPERF = 2,
};

enum usp_perfdata_module_kind {
	USP_PERFDATA_KERNEL = 0,
	USP_PERFDATA_KERNEL_MODULE = 1,
	USP_PERFDATA_ELF = 2,
	USP_PERFDATA_DEX = 3,
	USP_PERFDATA_SYMBOL_MAP = 4,
	USP_PERFDATA_UNKNOWN = 5,
};

/** This layout never changes. */
struct usp_perfdata_symbol {
	uint64_t vaddr, length;
	const char *name; // As stored: mangled, except by hiperf.
};

/** The names that a recording carries for one module: an entry of `file2`, of `file`, or of hiperf's symbols. */
struct usp_perfdata_module {
	uint32_t size;	    // Set to sizeof(struct usp_perfdata_module).
	uint32_t kind;	    // An enum usp_perfdata_module_kind.
	uint64_t min_vaddr; // The lowest executable address.
	/* Where min_vaddr lies: in the file for ELF, in the loaded image for a kernel module. UINT64_MAX if an old
	 * recording does not say. 0 for the other kinds. */
	uint64_t min_offset;
	const char *path;
	const struct usp_perfdata_symbol *symbols;
	size_t symbol_count;
	const uint64_t *dex_offsets; // For dex: where the dex files start within `path`.
	size_t dex_offset_count;
	const char *build_id; // In hex, or NULL. Tells apart two modules of one path.
};

struct usp_perfdata;

/** Opens a recording of any dialect; "-" is standard input. The caller owns *out, and *out owns all that the functions
 *  below yield. */
USP_API enum usp_status usp_perfdata_open(const char *path, struct usp_perfdata **out, struct usp_error *err);
/** Accepts NULL. */
USP_API void usp_perfdata_destroy(struct usp_perfdata *file);

USP_API enum usp_perfdata_dialect usp_perfdata_get_dialect(const struct usp_perfdata *file);
/** The machine as uname gave it, or NULL. */
USP_API const char *usp_perfdata_arch(const struct usp_perfdata *file);
/** A value of simpleperf's meta information, or NULL. */
USP_API const char *usp_perfdata_meta(const struct usp_perfdata *file, const char *key);

USP_API size_t usp_perfdata_module_count(const struct usp_perfdata *file);
/** Set out->size first. USP_E_NOT_FOUND past the last one. */
USP_API enum usp_status usp_perfdata_get_module(const struct usp_perfdata *file, size_t index,
						struct usp_perfdata_module *out);

/** The files of the features `debug_unwind` and `debug_unwind_file`. */
USP_API size_t usp_perfdata_embedded_count(const struct usp_perfdata *file);
/** Any result may be NULL. USP_E_NOT_FOUND past the last one. `path` comes from the recording: never write to it. */
USP_API enum usp_status usp_perfdata_get_embedded(const struct usp_perfdata *file, size_t index, const char **path,
						  const void **data, size_t *size);

struct usp_perfdata_writer;

enum usp_perfdata_writer_flags {
	USP_PERFDATA_COMPRESS = 1, // Writes perf's zstd records.
	USP_PERFDATA_PIPE = 2, // Writes pipe mode, which needs no seeking but holds no modules and no embedded files.
};

/** Starts a recording in this machine's byte order on `fd`, an empty file that stays the caller's to close.
 *  Add the events, then the records in time order, then finish. The rest may be added at any time before the finish.
 *  Everything is copied, except the bytes of embedded files. */
USP_API enum usp_status usp_perfdata_writer_create(int fd, uint32_t flags, struct usp_perfdata_writer **out,
						   struct usp_error *err);
/** Accepts NULL. Without a finish, the file reads as one whose recorder was killed. */
USP_API void usp_perfdata_writer_destroy(struct usp_perfdata_writer *writer);

struct perf_event_attr;

/** With several events, each needs sample_id_all, PERF_SAMPLE_IDENTIFIER, and the ids that its records carry. */
USP_API enum usp_status usp_perfdata_writer_add_event(struct usp_perfdata_writer *writer, const char *name,
						      const struct perf_event_attr *attr, const uint64_t *ids,
						      size_t id_count, struct usp_error *err);
/** `record` starts with a perf_event_header, whose size is a multiple of 8. */
USP_API enum usp_status usp_perfdata_writer_add_record(struct usp_perfdata_writer *writer, const void *record,
						       struct usp_error *err);
/** Adds an entry to `file2`. The symbols may come in any order. */
USP_API enum usp_status usp_perfdata_writer_add_module(struct usp_perfdata_writer *writer,
						       const struct usp_perfdata_module *module, struct usp_error *err);
/** `data` must stay valid until the finish. */
USP_API enum usp_status usp_perfdata_writer_embed(struct usp_perfdata_writer *writer, const char *path,
						  const void *data, size_t size, struct usp_error *err);
/** Neither text may be empty. */
USP_API enum usp_status usp_perfdata_writer_add_meta(struct usp_perfdata_writer *writer, const char *key,
						     const char *value, struct usp_error *err);
/** The machine as uname gives it; by default, this one. */
USP_API enum usp_status usp_perfdata_writer_set_arch(struct usp_perfdata_writer *writer, const char *arch,
						     struct usp_error *err);
USP_API enum usp_status usp_perfdata_writer_finish(struct usp_perfdata_writer *writer, struct usp_error *err);

#ifdef __cplusplus
}
#endif
#endif
