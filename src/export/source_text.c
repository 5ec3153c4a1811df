#include "export/source_text.h"

#include <sys/stat.h>

#include "base/file.h"
#include "symbols/lines.h"
#include "symbols/module.h"

enum {
	LARGEST_FILE = 64 << 20
};

bool usp_source_text_read(struct usp_source_text *text, const char *path)
{
	text->bytes.count = 0;
	enum usp_status status = usp_file_read(path, LARGEST_FILE, &text->bytes, NULL);
	text->line = status == USP_OK ? usp_first_line(&text->bytes) : NULL;
	text->number = 1;
	return status != USP_E_NOMEM && !text->bytes.failed;
}

const char *usp_source_text_line(struct usp_source_text *text, uint64_t number, size_t *length)
{
	for (; text->line && text->number < number; text->number++) {
		const char *end = text->line + strcspn(text->line, "\r\n");
		end += *end == '\r';
		end += *end == '\n';
		text->line = *end ? end : NULL;
	}
	if (!text->line || text->number != number)
		return NULL;
	*length = strcspn(text->line, "\r\n");
	return text->line;
}

bool usp_source_is_newer(const char *path, struct usp_module *module)
{
	struct stat source;
	struct timespec built;
	if (!module || stat(path, &source) != 0 || !usp_module_file_time(module, &built))
		return false;
	if (source.st_mtim.tv_sec != built.tv_sec)
		return source.st_mtim.tv_sec > built.tv_sec;
	// An archive or a package may have kept only the seconds of a binary's time.
	return built.tv_nsec && source.st_mtim.tv_nsec > built.tv_nsec;
}
