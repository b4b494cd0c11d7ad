#include "module/terraform/hcl.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "loader/base/text.h"

enum form {
	QUOTED,
	HEREDOC,
	TEMPLATE,
};

/* A string that has been opened and not yet closed. */
struct string {
	enum form form;
	const char *marker; /* that ends a heredoc */
	size_t marker_size;
	size_t indent;	 /* that "<<-" takes off each line */
	size_t braces;	 /* open in the current expression, its own included; 0 in text */
	bool strips;	 /* the expression before ended with "~}" */
	bool line_start; /* the text so far, once stripped, ends with a newline */
};

struct rg_hcl_scanner {
	const char *at;
	char *text; /* of the latest token, which is never longer than its source */
	struct string strings[RG_HCL_MAX_NESTING];
	size_t depth;
	bool opens_template;
	bool malformed;
	bool too_deep;
};

static struct rg_hcl_token take(struct rg_hcl_scanner *scanner, enum rg_hcl_kind kind, size_t size)
{
	memcpy(scanner->text, scanner->at, size);
	scanner->text[size] = '\0';
	scanner->at += size;
	return (struct rg_hcl_token){ kind, scanner->text };
}

static struct rg_hcl_token fail(struct rg_hcl_scanner *scanner)
{
	scanner->malformed = true;
	return take(scanner, RG_HCL_MALFORMED, 0);
}

static size_t newline_size(const char *at)
{
	return *at == '\n' ? 1 : *at == '\r' && at[1] == '\n' ? 2 : 0;
}

/* Of a character beyond ASCII, or 0. In a name, HCL lets a broken one swallow the next byte. */
static size_t multibyte_size(const char *at)
{
	const unsigned char lead = (unsigned char)*at;
	const size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;

	for (size_t i = 1; i < size; i++)
		if ((at[i] & 0xc0) != 0x80)
			return 0;
	return size;
}

/* Of one character of Unicode's White_Space, or 0. */
static size_t space_size(const char *at)
{
	static const char *const spaces =
		"\xc2\x85\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009"
		"\u200a\u2028\u2029\u202f\u205f\u3000";
	const size_t size = multibyte_size(at);

	if (size > 0)
		return memmem(spaces, strlen(spaces), at, size) ? size : 0;
	return isspace((unsigned char)*at) ? 1 : 0;
}

/* Past the white space on this line. */
static const char *skip_spaces(const char *at)
{
	while (*at != '\n' && space_size(at) > 0)
		at += space_size(at);
	return at;
}

static size_t name_size(const char *start)
{
	const char *at = start;

	if (isdigit((unsigned char)*at) || *at == '-')
		return 0;
	while (isalnum((unsigned char)*at) || *at == '_' || *at == '-' || multibyte_size(at) > 0)
		at += MAX(multibyte_size(at), 1);
	return (size_t)(at - start);
}

static size_t number_size(const char *start)
{
	const char *end = start;

	for (const char *at = start; isdigit((unsigned char)*at);) {
		end = at + strspn(at, RG_DIGITS);
		at = end + strspn(end, ".");
		if (*at == 'e' || *at == 'E')
			at += at[1] == '+' || at[1] == '-' ? 2 : 1;
	}
	return (size_t)(end - start);
}

static size_t symbol_size(const char *at)
{
	static const char *const longer[] = {
		"==", "!=", ">=", "<=", "&&", "||", "::", "=>", "..."
	};

	for (size_t i = 0; i < RG_COUNT(longer); i++)
		if (*at == *longer[i] && rg_text_after(at, longer[i]))
			return strlen(longer[i]);
	return *at && strchr("{}[]().,*/%+-=<>!?:", *at) ? 1 : 0;
}

static bool opens_expression(const char *at)
{
	return (*at == '$' || *at == '%') && at[1] == '{';
}

/* What follows the string if it ends here, or NULL. */
static const char *find_closing(const struct string *string, const char *at)
{
	if (string->form == QUOTED)
		return *at == '"' ? at + 1 : NULL;
	if (string->form == TEMPLATE)
		return *at ? NULL : at;
	if (at[-1] != '\n')
		return NULL;
	at = skip_spaces(at);
	if (strncmp(at, string->marker, string->marker_size) != 0)
		return NULL;
	at = skip_spaces(at + string->marker_size);
	return *at == '\n' || *at == '\0' ? at : NULL;
}

static char *put_utf8(char *out, unsigned long code)
{
	static const unsigned char leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	size_t more = code > 0xffff ? 3 : code > 0x7ff ? 2 : code > 0x7f || code == 0 ? 1 : 0;

	*out++ = (char)(leads[more] | code >> 6 * more);
	while (more-- > 0)
		*out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
	return out;
}

/* This and the next two write at `out`, and return the end of what they wrote, or NULL. */
static char *decode_escape(struct rg_hcl_scanner *scanner, char *out)
{
	static const char letters[] = "nrt\"\\";
	static const char meanings[] = "\n\r\t\"\\";
	const char letter = scanner->at[1];
	const char *simple = letter ? strchr(letters, letter) : NULL;
	const size_t size = letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
	char digits[9] = "";
	unsigned long code;

	if (!simple && size == 0)
		return NULL;
	memcpy(digits, scanner->at + 2, strnlen(scanner->at + 2, size));
	code = simple ? (unsigned char)meanings[simple - letters] : strtoul(digits, NULL, 16);
	if (strspn(digits, RG_DIGITS "abcdefABCDEF") != size || code > 0x10ffff ||
	    (code >= 0xd800 && code <= 0xdfff))
		return NULL;
	scanner->at += 2 + size;
	return put_utf8(out, code);
}

/* Up to an expression, a closing quote, or the end of the line with its newline. */
static char *decode_line(struct rg_hcl_scanner *scanner, bool quoted, char *out)
{
	while (out && *scanner->at && !opens_expression(scanner->at)) {
		const char *at = scanner->at;

		if (quoted && *at == '"')
			break;
		if (quoted && (*at == '\n' || *at == '\r'))
			return NULL;
		if (quoted && *at == '\\') {
			out = decode_escape(scanner, out);
			continue;
		}
		/* "$${" and "%%{" stand for the characters that would open an expression. */
		scanner->at += *at == at[1] && opens_expression(at + 1) ? 2 : 1;
		*out++ = *at;
		if (*at == '\n')
			break;
	}
	return out;
}

/* Takes at most `limit` white space characters off the start, and returns how many it took. */
static size_t strip_start(char *text, size_t limit)
{
	const char *at = text;
	size_t count = 0;

	for (; count < limit && space_size(at) > 0; count++)
		at += space_size(at);
	memmove(text, at, strlen(at) + 1);
	return count;
}

static void strip_end(char *text)
{
	char *end = text;

	for (char *at = text; *at;)
		if (space_size(at) > 0)
			at += space_size(at);
		else
			end = ++at;
	*end = '\0';
}

/* HCL strips line by line: first for "~", and then the indentation of what is left. */
static char *take_line(struct rg_hcl_scanner *scanner, struct string *string, char *out)
{
	char *end = decode_line(scanner, string->form == QUOTED, out);

	if (!end)
		return NULL;
	*end = '\0';
	if (string->strips)
		strip_start(out, SIZE_MAX);
	if (opens_expression(scanner->at) && scanner->at[2] == '~')
		strip_end(out);
	if (string->line_start && string->indent > 0 && *skip_spaces(out) != '\n')
		string->indent = strip_start(out, string->indent);
	end = out + strlen(out);
	string->strips = false;
	string->line_start = end > out && end[-1] == '\n';
	return end;
}

static struct rg_hcl_token open_expression(struct rg_hcl_scanner *scanner, struct string *string)
{
	const struct rg_hcl_token token = take(scanner, RG_HCL_OPEN_EXPRESSION, 2);

	scanner->at += *scanner->at == '~';
	if (string->line_start)
		string->indent = 0;
	string->line_start = false;
	string->braces = 1;
	return token;
}

static struct rg_hcl_token next_in_text(struct rg_hcl_scanner *scanner, struct string *string)
{
	char *end = scanner->text;
	const char *after;

	while (!(after = find_closing(string, scanner->at)) && !opens_expression(scanner->at))
		if (!*scanner->at || !(end = take_line(scanner, string, end)))
			return fail(scanner);
	if (end > scanner->text)
		return (struct rg_hcl_token){ RG_HCL_TEXT, scanner->text };
	if (!after)
		return open_expression(scanner, string);
	scanner->at = after;
	scanner->depth--;
	return take(scanner, RG_HCL_CLOSE_STRING, 0);
}

static struct rg_hcl_token open_string(struct rg_hcl_scanner *scanner, struct string string,
				       const char *start)
{
	static const char *const openers[] = { [QUOTED] = "\"", [HEREDOC] = "<<", [TEMPLATE] = "" };

	scanner->too_deep = scanner->depth == RG_HCL_MAX_NESTING;
	if (scanner->too_deep)
		return fail(scanner);
	scanner->strings[scanner->depth++] = string;
	scanner->at = start;
	return (struct rg_hcl_token){ RG_HCL_OPEN_STRING, openers[string.form] };
}

static struct rg_hcl_token open_heredoc(struct rg_hcl_scanner *scanner)
{
	const bool indented = scanner->at[2] == '-';
	struct string string = { .form = HEREDOC, .line_start = true };
	const char *end;

	string.marker = scanner->at + 2 + indented;
	string.marker_size = name_size(string.marker);
	string.indent = indented ? SIZE_MAX : 0;
	end = string.marker + string.marker_size;
	if (string.marker_size == 0 || newline_size(end) == 0)
		return fail(scanner);
	return open_string(scanner, string, end + newline_size(end));
}

/* NULL if a comment is never closed. */
static const char *skip_blanks_and_comments(const char *at)
{
	while (*(at += strspn(at, " \t")) == '/' && at[1] == '*') {
		at = strstr(at + 2, "*/");
		if (!at)
			return NULL;
		at += 2;
	}
	return *at == '#' || (*at == '/' && at[1] == '/') ? at + strcspn(at, "\n") : at;
}

/* `string` is the one whose expression this is, or NULL. */
static struct rg_hcl_token next_in_code(struct rg_hcl_scanner *scanner, struct string *string)
{
	const char *at = skip_blanks_and_comments(scanner->at);
	size_t size;

	if (!at || (!*at && string))
		return fail(scanner);
	scanner->at = at;
	if (!*at)
		return take(scanner, RG_HCL_END, 0);
	if ((size = newline_size(at)) > 0) {
		scanner->at += size - 1;
		return take(scanner, RG_HCL_NEWLINE, 1);
	}
	if (*at == '"')
		return open_string(scanner, (struct string){ .form = QUOTED }, at + 1);
	if (*at == '<' && at[1] == '<')
		return open_heredoc(scanner);
	if ((size = name_size(at)) > 0)
		return take(scanner, RG_HCL_NAME, size);
	if ((size = number_size(at)) > 0)
		return take(scanner, RG_HCL_NUMBER, size);
	if (string && string->braces == 1 && at[*at == '~'] == '}') {
		string->braces = 0;
		string->strips = *at == '~';
		scanner->at += string->strips;
		return take(scanner, RG_HCL_CLOSE_EXPRESSION, 1);
	}
	if (string)
		string->braces += (size_t)(*at == '{') - (size_t)(*at == '}');
	return (size = symbol_size(at)) > 0 ? take(scanner, RG_HCL_SYMBOL, size) : fail(scanner);
}

static struct rg_hcl_token next(struct rg_hcl_scanner *scanner)
{
	struct string *string = scanner->depth > 0 ? &scanner->strings[scanner->depth - 1] : NULL;

	if (scanner->malformed)
		return fail(scanner);
	return string && string->braces == 0 ? next_in_text(scanner, string)
					     : next_in_code(scanner, string);
}

/* Reads a new "<<-" heredoc to its end, which lowers its indentation to that of every line. */
static void measure_heredoc(struct rg_hcl_scanner *scanner)
{
	const size_t depth = scanner->depth;
	struct string *string = &scanner->strings[depth - 1];
	struct string fresh = *string;
	const char *start = scanner->at;

	while (scanner->depth >= depth && !scanner->malformed)
		next(scanner);
	fresh.indent = string->indent;
	*string = fresh;
	scanner->at = start;
	scanner->depth = depth;
}

struct rg_hcl_token rg_hcl_next(struct rg_hcl_scanner *scanner)
{
	struct rg_hcl_token token;

	if (scanner->opens_template) {
		scanner->opens_template = false;
		return open_string(scanner, (struct string){ .form = TEMPLATE }, scanner->at);
	}
	token = next(scanner);
	if (token.kind == RG_HCL_OPEN_STRING && scanner->strings[scanner->depth - 1].indent > 0)
		measure_heredoc(scanner);
	return token;
}

struct rg_hcl_scanner *rg_hcl_scan(struct rg_pool *pool, const char *text)
{
	struct rg_hcl_scanner *scanner = rg_pool_alloc(pool, 1, sizeof(*scanner));

	scanner->at = rg_text_unmarked(text);
	scanner->text = rg_pool_alloc(pool, strlen(text) + 1, 1);
	return scanner;
}

static struct rg_hcl_scanner *scan_template(struct rg_pool *pool, const char *text)
{
	struct rg_hcl_scanner *scanner = rg_hcl_scan(pool, text);

	scanner->opens_template = true;
	return scanner;
}

const char *rg_hcl_rest(const struct rg_hcl_scanner *scanner)
{
	return scanner->at;
}

bool rg_hcl_is_symbol(struct rg_hcl_token token, const char *symbol)
{
	return token.kind == RG_HCL_SYMBOL && rg_text_is(token.text, symbol);
}

bool rg_hcl_is_last(struct rg_hcl_token token)
{
	return token.kind == RG_HCL_END || token.kind == RG_HCL_MALFORMED;
}

/* The first pass only counts, so that the second takes no more memory than it needs. */
static struct rg_hcl_tokens collect(struct rg_pool *pool, const char *text,
				    struct rg_hcl_scanner *(*scan)(struct rg_pool *, const char *))
{
	struct rg_pool scratch = { 0 };
	struct rg_hcl_scanner *scanner = scan(&scratch, text);
	struct rg_hcl_tokens tokens = { 0 };
	struct rg_hcl_token token;
	size_t size = 0;
	char *texts;

	do {
		token = rg_hcl_next(scanner);
		size += strlen(token.text) + 1;
		tokens.count++;
	} while (!rg_hcl_is_last(token));
	tokens.too_deep = scanner->too_deep;
	rg_pool_release(&scratch);
	tokens.at = rg_pool_alloc(pool, tokens.count, sizeof(*tokens.at));
	texts = rg_pool_alloc(pool, size, 1);
	scanner = scan(&scratch, text);
	for (size_t i = 0; i < tokens.count; i++) {
		token = rg_hcl_next(scanner);
		tokens.at[i] = (struct rg_hcl_token){ token.kind, texts };
		texts = stpcpy(texts, token.text) + 1;
	}
	rg_pool_release(&scratch);
	return tokens;
}

struct rg_hcl_tokens rg_hcl_tokenize(struct rg_pool *pool, const char *text)
{
	return collect(pool, text, rg_hcl_scan);
}

struct rg_hcl_tokens rg_hcl_tokenize_template(struct rg_pool *pool, const char *text)
{
	return collect(pool, text, scan_template);
}
