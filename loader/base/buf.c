#include "loader/base/buf.h"

#include <stdint.h>
#include <string.h>

void rg_buf_reserve(struct rg_buf *buf, size_t extra)
{
	char *larger;

	if (buf->data && extra <= buf->room - buf->size)
		return;
	if (extra > SIZE_MAX / 4 || buf->size > SIZE_MAX / 4)
		rg_pool_exhausted();
	buf->room = 2 * buf->size + extra + 63;
	larger = rg_pool_alloc(buf->pool, buf->room + 1, 1);
	if (buf->data)
		memcpy(larger, buf->data, buf->size);
	buf->data = larger;
}

void rg_buf_add(struct rg_buf *buf, const char *data, size_t size)
{
	rg_buf_reserve(buf, size);
	memcpy(buf->data + buf->size, data, size);
	buf->size += size;
	buf->data[buf->size] = '\0';
}

void rg_buf_add_text(struct rg_buf *buf, const char *text)
{
	rg_buf_add(buf, text, strlen(text));
}

void rg_buf_format(struct rg_buf *buf, const char *format, ...)
{
	struct rg_pool scratch = { 0 };
	va_list arguments;

	va_start(arguments, format);
	rg_buf_add_text(buf, rg_pool_vformat(&scratch, format, arguments));
	va_end(arguments);
	rg_pool_release(&scratch);
}

char *rg_buf_text(struct rg_buf *buf)
{
	rg_buf_add(buf, "", 0);
	return buf->data;
}
