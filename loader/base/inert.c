#include "loader/base/inert.h"

#include <stdbool.h>
#include <stdint.h>

/* RFC 3629 section 3. Returns the size of the sequence, or 0 if it is malformed. */
static size_t decode(const unsigned char *at, uint32_t *point)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const size_t size = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;

	*point = *at;
	if (*at < 0x80)
		return 1;
	if (*at < 0xc0 || *at > 0xf7)
		return 0;
	*point &= 0x7fU >> size;
	for (size_t i = 1; i < size; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		*point = *point << 6 | (at[i] & 0x3fU);
	}
	return *point >= least[size] ? size : 0;
}

static bool is_printable(uint32_t point)
{
	static const struct {
		uint32_t first, last;
	} unsafe[] = {
		{ 0x00, 0x1f },		  /* C0 controls */
		{ 0x7f, 0x9f },		  /* DEL and C1 controls */
		{ 0xad, 0xad },		  /* soft hyphen */
		{ 0x200b, 0x200f },	  /* zero-width characters, direction marks */
		{ 0x2028, 0x202e },	  /* line separators, direction overrides */
		{ 0x2060, 0x2069 },	  /* invisible operators, direction isolates */
		{ 0xd800, 0xdfff },	  /* surrogates */
		{ 0xfeff, 0xfeff },	  /* byte-order mark */
		{ 0x110000, UINT32_MAX }, /* beyond Unicode */
	};

	for (size_t i = 0; i < RG_COUNT(unsafe); i++)
		if (point >= unsafe[i].first && point <= unsafe[i].last)
			return false;
	return true;
}

/*
 * The runner searches for "##[" with .NET's culture-aware comparison, which skips invisible
 * characters. Only ASCII is certain to part the three, so all else between them is passed over.
 */
static bool opens_command(uint32_t point, unsigned *hashes)
{
	const bool opens = point == '[' && *hashes >= 2;

	if (point < 0x80)
		*hashes = point == '#' ? *hashes + 1 : 0;
	return opens;
}

char *rg_inert_text(struct rg_pool *pool, const char *text)
{
	struct rg_buf inert = { .pool = pool };
	unsigned hashes = 0;

	while (*text) {
		uint32_t point;
		const size_t size = decode((const unsigned char *)text, &point);

		if (size > 0 && !opens_command(point, &hashes) && is_printable(point)) {
			rg_buf_add(&inert, text, size);
			text += size;
		} else {
			rg_buf_format(&inert, "\\x%02x", (unsigned char)*text++);
		}
	}
	return rg_buf_text(&inert);
}

void rg_inert_line(struct rg_buf *lines, const char *format, ...)
{
	struct rg_pool scratch = { 0 };
	va_list arguments;

	va_start(arguments, format);
	rg_buf_format(lines, "%s\n",
		      rg_inert_text(&scratch, rg_pool_vformat(&scratch, format, arguments)));
	va_end(arguments);
	rg_pool_release(&scratch);
}
