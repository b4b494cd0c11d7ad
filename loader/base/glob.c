#include "loader/base/glob.h"

#include <ctype.h>

static bool same(char a, char b, bool fold)
{
	return a == b || (fold && tolower((unsigned char)a) == tolower((unsigned char)b));
}

/* Only the latest "*" is ever retried, so no text can make the cost exponential. */
bool rg_glob_match_folded(const char *glob, const char *text, size_t folded)
{
	const char *after_star = NULL;
	size_t star_end = 0;
	size_t at = 0;

	while (text[at]) {
		if (*glob == '*') {
			after_star = ++glob;
			star_end = at;
		} else if (same(*glob, text[at], at < folded)) {
			glob++;
			at++;
		} else if (after_star) {
			glob = after_star;
			at = ++star_end;
		} else {
			return false;
		}
	}
	while (*glob == '*')
		glob++;
	return *glob == '\0';
}

bool rg_glob_match(const char *glob, const char *text)
{
	return rg_glob_match_folded(glob, text, 0);
}

bool rg_glob_match_any(const char *const *globs, const char *text)
{
	for (; globs && *globs; globs++)
		if (rg_glob_match(*globs, text))
			return true;
	return false;
}
