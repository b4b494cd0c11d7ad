#include "module/terraform/invocation.h"

#include <string.h>

#include "loader/base/buf.h"
#include "loader/base/glob.h"
#include "loader/base/text.h"

#define MAX_NAME 28

/* Nothing is expanded. A backslash escapes any character, except between single quotes. */
static rg_error split_word(const char **cursor, struct rg_buf *word)
{
	const char *at = *cursor;
	char quote = '\0';

	for (; *at && (quote || !strchr(RG_BLANKS, *at)); at++) {
		if (*at == '\\' && quote != '\'') {
			if (*++at == '\0')
				return rg_error_of("ends in a backslash");
			rg_buf_add(word, at, 1);
		} else if (quote ? *at == quote : *at == '"' || *at == '\'') {
			quote = (char)(quote ? '\0' : *at);
		} else if (!quote && strchr(";|&<>()`", *at)) {
			return rg_error_new(word->pool, "has a %c outside quotes", *at);
		} else {
			rg_buf_add(word, at, 1);
		}
	}
	*cursor = at;
	return quote ? rg_error_of("has a quote that is never closed") : RG_OK;
}

rg_error rg_invocation_split(struct rg_pool *pool, const char *text, struct rg_list *words)
{
	while (*(text += strspn(text, RG_BLANKS))) {
		struct rg_buf word = { .pool = pool };
		rg_error problem = split_word(&text, &word);

		if (problem)
			return problem;
		rg_list_add(pool, words, rg_buf_text(&word));
	}
	return RG_OK;
}

struct parser {
	struct rg_pool *pool;
	struct rg_invocation *invocation;
	const char *const *next;
	const char *variable; /* that the words come from, or NULL for the command line */
	bool operands_only;   /* after "--" */
};

static bool asks_for_help(const char *word)
{
	return rg_glob_match_any((const char *const[]){ "-h", "-help", "--help", NULL }, word);
}

static bool asks_for_version(const char *word)
{
	return rg_glob_match_any((const char *const[]){ "-v", "-version", "--version", NULL },
				 word);
}

/* As Go's strconv.ParseBool. */
static const char *read_boolean(const char *value)
{
	static const char *const yes[] = { "1", "t", "T", "TRUE", "true", "True", NULL };
	static const char *const no[] = { "0", "f", "F", "FALSE", "false", "False", NULL };

	if (!value || rg_glob_match_any(yes, value))
		return "true";
	return rg_glob_match_any(no, value) ? "false" : NULL;
}

/* Any other word may be a secret that was put in the wrong place, and is never repeated. */
static bool looks_like_name(const char *word)
{
	return rg_text_made_of(word, RG_LOWER "-") && strlen(word) <= MAX_NAME;
}

static rg_error take_flag(struct parser *parser, const char *word)
{
	struct rg_invocation *invocation = parser->invocation;
	const char *start = word + (word[1] == '-' ? 2 : 1);
	const char *name = rg_pool_copy(parser->pool, start, strcspn(start, "="));
	const char *value = rg_text_after(start + strlen(name), "=");
	const enum rg_flag_kind kind =
		rg_subcommand_flag(invocation->subcommand, invocation->product, name);

	if (kind == RG_FLAG_UNKNOWN)
		return rg_error_new(parser->pool,
				    "%s%s is not a flag that is allowed here" RG_UPGRADE_HINT,
				    looks_like_name(name) ? "-" : "",
				    looks_like_name(name) ? name : "an argument with a dash");
	if (invocation->operands.count > 0 && !rg_view_flag(invocation->product, name))
		return rg_error_new(parser->pool, "-%s must come before the operands", name);
	if (kind == RG_FLAG_BOOLEAN && !(value = read_boolean(value)))
		return rg_error_new(parser->pool, "-%s takes true or false", name);
	/* Terraform would take even "-help" or "--" as the value, after acting on it. */
	if (!value && (!*parser->next || **parser->next == '-'))
		return rg_error_new(parser->pool, "-%s needs a value; write -%s=VALUE", name, name);
	rg_pairs_add(parser->pool, &invocation->flags, name, value ? value : *parser->next++);
	return RG_OK;
}

static rg_error take_operand(struct parser *parser, const char *word)
{
	struct rg_invocation *invocation = parser->invocation;

	if (parser->variable)
		return rg_error_of(
			"only flags may be given here; put the rest on the command line");
	if (*word == '\0')
		return rg_error_of("an argument is empty; is a variable unset?");
	if (*word == '-' && word[1])
		return rg_error_of("an operand may not begin with a dash");
	if (invocation->operands.count == invocation->subcommand->operands)
		return invocation->subcommand->traits & RG_COMMAND_GROUP
			       ? rg_error_of(
					 "that is not a subcommand that is allowed" RG_UPGRADE_HINT)
			       : rg_error_of("there are too many operands");
	rg_list_add(parser->pool, &invocation->operands, word);
	return RG_OK;
}

static rg_error take_words(struct parser *parser)
{
	rg_error problem = RG_OK;

	while (!problem && parser->next && *parser->next) {
		const char *word = *parser->next++;

		if (parser->operands_only || *word != '-' || !word[1])
			problem = take_operand(parser, word);
		else if (rg_text_is(word, "--") && !parser->variable)
			parser->operands_only = true;
		else if (asks_for_help(word) && !parser->variable)
			parser->invocation->help = true;
		else
			problem = take_flag(parser, word);
	}
	if (problem && parser->variable)
		return rg_error_new(parser->pool, "in %s, %s", parser->variable,
				    rg_error_text(problem));
	return problem;
}

/* Each variable must stand alone, so that none can swallow the next word as a flag's value. */
static rg_error take_variable(const struct parser *outer, const struct rg_pairs *variables,
			      const char *name)
{
	struct parser parser = { outer->pool, outer->invocation, NULL, name, false };
	const char *text = rg_pairs_get(variables, name);
	struct rg_list words = { 0 };
	rg_error problem = text ? rg_invocation_split(parser.pool, text, &words) : RG_OK;

	if (problem)
		return rg_error_new(parser.pool, "%s %s", name, rg_error_text(problem));
	parser.next = words.at;
	return take_words(&parser);
}

static rg_error take_globals(struct parser *parser)
{
	struct rg_invocation *invocation = parser->invocation;

	for (; *parser->next && **parser->next == '-'; parser->next++) {
		const char *folder = rg_text_after(*parser->next, "-chdir=");

		if (asks_for_version(*parser->next))
			break;
		if (asks_for_help(*parser->next))
			invocation->help = true;
		else if (folder && *folder && !invocation->chdir)
			invocation->chdir = folder;
		else
			return rg_error_of("only one -chdir=DIR, -help or -version may precede the "
					   "subcommand");
	}
	return RG_OK;
}

/* Returns the name as it was typed, which is what TF_CLI_ARGS_name goes by. */
static const char *take_subcommand(struct parser *parser)
{
	struct rg_invocation *invocation = parser->invocation;
	const char *first = *parser->next ? *parser->next++ : NULL;
	const char *both = first && *parser->next
				   ? rg_pool_format(parser->pool, "%s %s", first, *parser->next)
				   : NULL;

	if (first && (*first == '\0' || strchr(first, ' ')))
		return first;
	if (both && (invocation->subcommand =
			     rg_subcommand_find(parser->pool, invocation->product, both))) {
		parser->next++;
		return both;
	}
	first = !first ? "" : asks_for_version(first) ? "version" : first;
	invocation->subcommand = rg_subcommand_find(parser->pool, invocation->product, first);
	return first;
}

static const char *variable_for(struct rg_pool *pool, const char *typed)
{
	char *name = rg_pool_format(pool, "TF_CLI_ARGS_%s", typed);

	for (char *at = name; (at = strpbrk(at, " -")); at++)
		*at = '_';
	return name;
}

rg_error rg_invocation_parse(struct rg_pool *pool, struct rg_invocation *invocation,
			     const char *const *arguments, const struct rg_pairs *variables)
{
	struct parser parser = { pool, invocation, arguments, NULL, false };
	rg_error problem = take_globals(&parser);
	const char *typed;

	if (problem)
		return problem;
	typed = take_subcommand(&parser);
	if (!invocation->subcommand)
		return rg_error_new(pool, "%s is not a subcommand that is allowed" RG_UPGRADE_HINT,
				    looks_like_name(typed) ? rg_pool_format(pool, "\"%s\"", typed)
							   : "that");
	/* Terragrunt asks for the version with variables that are meant for other subcommands. */
	if (!invocation->help && !rg_invocation_is(invocation, "version")) {
		problem = take_variable(&parser, variables, variable_for(pool, typed));
		if (!problem)
			problem = take_variable(&parser, variables, "TF_CLI_ARGS");
	}
	return problem ? problem : take_words(&parser);
}

static const char *spell_flag(struct rg_pool *pool, const struct rg_invocation *invocation,
			      const struct rg_pair *flag)
{
	/* Bare, because Terraform knows its view flags only by their exact spelling. */
	if (rg_text_is(flag->value, "true") &&
	    rg_subcommand_flag(invocation->subcommand, invocation->product, flag->key) ==
		    RG_FLAG_BOOLEAN)
		return rg_pool_format(pool, "-%s", flag->key);
	return rg_pool_format(pool, "-%s=%s", flag->key, flag->value);
}

struct rg_list rg_invocation_argv(struct rg_pool *pool, const struct rg_invocation *invocation)
{
	struct rg_list argv = { 0 };

	rg_list_add(pool, &argv, rg_products[invocation->product]);
	if (invocation->chdir)
		rg_list_add(pool, &argv, rg_pool_format(pool, "-chdir=%s", invocation->chdir));
	if (*invocation->subcommand->name)
		rg_list_split(pool, &argv, invocation->subcommand->name, ' ');
	if (invocation->help)
		rg_list_add(pool, &argv, "-help");
	if (invocation->help || (invocation->subcommand->traits & RG_COMMAND_GROUP))
		return argv;
	for (size_t i = 0; i < invocation->flags.count; i++)
		rg_list_add(pool, &argv, spell_flag(pool, invocation, &invocation->flags.at[i]));
	for (size_t i = 0; i < invocation->operands.count; i++)
		rg_list_add(pool, &argv, invocation->operands.at[i]);
	return argv;
}

void rg_invocation_write(const struct rg_invocation *invocation, struct rg_fields *fields,
			 const char *name)
{
	const struct rg_list words = rg_invocation_argv(fields->pool, invocation);

	for (size_t i = 1; i < words.count; i++)
		rg_fields_add(fields, name, words.at[i]);
}

bool rg_invocation_read(struct rg_invocation *invocation, enum rg_product product,
			const struct rg_fields *fields, const char *name)
{
	const struct rg_list words = rg_fields_list(fields, name);
	const struct rg_pairs no_variables = { 0 };

	*invocation = (struct rg_invocation){ .product = product };
	return words.count > 0 &&
	       !rg_invocation_parse(fields->pool, invocation, words.at, &no_variables);
}

struct rg_invocation rg_invocation_without(struct rg_pool *pool,
					   const struct rg_invocation *invocation, const char *name)
{
	struct rg_invocation copy = *invocation;

	copy.flags = (struct rg_pairs){ 0 };
	for (size_t i = 0; i < invocation->flags.count; i++)
		if (!rg_text_is(invocation->flags.at[i].key, name))
			rg_pairs_add(pool, &copy.flags, invocation->flags.at[i].key,
				     invocation->flags.at[i].value);
	return copy;
}

struct rg_invocation rg_invocation_for_replay(struct rg_pool *pool,
					      const struct rg_invocation *init)
{
	static const char *const kept[] = { "backend-config", "lockfile", "upgrade", "var-file",
					    NULL };
	struct rg_invocation copy = { .product = init->product, .subcommand = init->subcommand };

	for (size_t i = 0; i < init->flags.count; i++)
		if (rg_glob_match_any(kept, init->flags.at[i].key))
			rg_pairs_add(pool, &copy.flags, init->flags.at[i].key,
				     init->flags.at[i].value);
	return copy;
}

const char *rg_invocation_plan(const struct rg_invocation *invocation)
{
	return (rg_invocation_is(invocation, "apply") || rg_invocation_is(invocation, "show")) &&
			       invocation->operands.count > 0
		       ? invocation->operands.at[0]
		       : NULL;
}

bool rg_invocation_is(const struct rg_invocation *invocation, const char *subcommand)
{
	return rg_text_is(invocation->subcommand->name, subcommand);
}

const char *rg_invocation_flag(const struct rg_invocation *invocation, const char *name)
{
	for (size_t i = invocation->flags.count; i > 0; i--)
		if (rg_text_is(invocation->flags.at[i - 1].key, name))
			return invocation->flags.at[i - 1].value;
	return NULL;
}

bool rg_invocation_sets(const struct rg_invocation *invocation, const char *name)
{
	return rg_text_is(rg_invocation_flag(invocation, name), "true");
}

bool rg_invocation_clears(const struct rg_invocation *invocation, const char *name)
{
	return rg_text_is(rg_invocation_flag(invocation, name), "false");
}

/* -invoke runs code although Terraform counts it as refresh-only. */
static enum rg_action classify_apply(const struct rg_invocation *invocation)
{
	if (invocation->operands.count > 0)
		return RG_APPLY;
	if (rg_invocation_sets(invocation, "refresh-only") &&
	    !rg_invocation_sets(invocation, "destroy") && !rg_invocation_flag(invocation, "invoke"))
		return RG_SURGERY;
	return RG_DIRECT_APPLY;
}

/* Once a folder has a backend, -backend=false still reads the state from it. */
static enum rg_action classify_init(const struct rg_invocation *invocation, const char *backend)
{
	if (rg_invocation_sets(invocation, "migrate-state") ||
	    rg_invocation_sets(invocation, "force-copy"))
		return RG_SURGERY;
	if ((rg_invocation_clears(invocation, "backend") ||
	     rg_invocation_clears(invocation, "cloud")) &&
	    (!backend || rg_text_is(backend, "local")))
		return RG_VALIDATE;
	return RG_READ;
}

static enum rg_action classify_show(const struct rg_invocation *invocation)
{
	const bool local = invocation->operands.count > 0 ||
			   rg_invocation_flag(invocation, "plan") ||
			   rg_invocation_flag(invocation, "module") ||
			   rg_invocation_sets(invocation, "config");

	return local ? RG_VALIDATE : RG_READ;
}

enum rg_action rg_invocation_classify(const struct rg_invocation *invocation, const char *backend)
{
	if (rg_invocation_is(invocation, "apply"))
		return classify_apply(invocation);
	if (rg_invocation_is(invocation, "init"))
		return classify_init(invocation, backend);
	if (rg_invocation_is(invocation, "show"))
		return classify_show(invocation);
	if (rg_invocation_is(invocation, "console") && rg_invocation_sets(invocation, "plan"))
		return RG_PLAN;
	if (rg_invocation_sets(invocation, "or-create"))
		return RG_SURGERY;
	return invocation->subcommand->action;
}
