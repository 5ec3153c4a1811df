#include "export/source_text.h"

#include "base/file.h"
#include "symbols/lines.h"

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
