#include "loader/base/glob.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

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

/* Where both have a "*", each can swallow the other's middle, so only their ends can clash. */
bool rg_glob_overlap(const char *a, const char *b)
{
	const char *a_end = strrchr(a, '*');
	const char *b_end = strrchr(b, '*');
	size_t tail;

	if (!a_end || !b_end)
		return rg_glob_match_folded(a_end ? a : b, a_end ? b : a, RG_FOLD_ALL);
	tail = MIN(strlen(a_end), strlen(b_end)) - 1;
	return strncasecmp(a, b, MIN(strcspn(a, "*"), strcspn(b, "*"))) == 0 &&
	       strcasecmp(a + strlen(a) - tail, b + strlen(b) - tail) == 0;
}
