#include "loader/base/value.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "loader/base/text.h"

#define MAX_SECONDS INT64_C(315360000)

/* Returns what follows the digits, or NULL if there are none or too many. */
static const char *take_number(const char *text, int64_t *number)
{
	const size_t digits = strspn(text, RG_DIGITS);

	if (digits == 0 || digits > 18)
		return NULL;
	*number = strtoll(text, NULL, 10);
	return text + digits;
}

bool rg_value_number(const char *text, int64_t *number)
{
	return rg_text_is(take_number(text, number), "");
}

bool rg_value_duration(const char *text, int64_t *seconds)
{
	static const char units[] = "smhd";
	static const int64_t lengths[] = { 1, 60, 3600, 86400 };

	if (rg_value_number(text, seconds))
		return *seconds <= MAX_SECONDS;
	*seconds = 0;
	do {
		const char *unit;
		int64_t count;

		text = take_number(text, &count);
		unit = text && *text ? strchr(units, tolower((unsigned char)*text)) : NULL;
		if (!unit || count > (MAX_SECONDS - *seconds) / lengths[unit - units])
			return false;
		*seconds += count * lengths[unit - units];
	} while (*++text);
	return true;
}

bool rg_value_boolean(const char *text, int64_t *truth)
{
	static const char *const words[] = { "no", "yes", "off", "on", "false", "true" };

	for (size_t i = 0; i < RG_COUNT(words); i++) {
		if (rg_text_is_folded(text, words[i])) {
			*truth = (int64_t)(i % 2);
			return true;
		}
	}
	return false;
}
