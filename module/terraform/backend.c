#include "module/terraform/backend.h"

#include <errno.h>
#include <string.h>

#include "loader/base/file.h"
#include "loader/base/glob.h"
#include "loader/base/jsonstream.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "module/terraform/hcl.h"

#define MAX_CONFIGURATION_SIZE (16 * RG_MIB)

const char *rg_settings_join(struct rg_pool *pool, const char *outer, const char *key)
{
	return *outer ? rg_pool_format(pool, "%s.%s", outer, key) : rg_pool_string(pool, key);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited. */
static bool flatten(struct rg_pool *pool, const char *name, json_t *value, unsigned depth,
		    struct rg_pairs *settings)
{
	const char *text;
	const char *key;
	json_t *member;

	if (depth > RG_MAX_SETTINGS_DEPTH || strlen(name) > RG_MAX_SETTINGS_KEY)
		return false;
	json_object_foreach(value, key, member)
		if (!flatten(pool, rg_settings_join(pool, name, key), member, depth + 1, settings))
			return false;
	for (size_t i = 0; i < json_array_size(value); i++)
		if (!flatten(pool, name, json_array_get(value, i), depth + 1, settings))
			return false;
	if (!value || json_is_null(value) || json_is_object(value) || json_is_array(value))
		return true;
	text = rg_json_text(pool, value);
	if (*text)
		rg_pairs_add(pool, settings, name, text);
	return true;
}

rg_error rg_settings_from_json(struct rg_pool *pool, json_t *object, struct rg_pairs *settings)
{
	return flatten(pool, "", object, 0, settings) ? RG_OK : rg_error_of("is nested too deeply");
}

/* A URL with a user, which may be a token, or with a token in its query; or libpq's password=... */
static bool holds_credential(const char *value)
{
	static const char *const forms[] = { "http://*@*",     "https://*@*",  "*://*:*@*",
					     "*://*?*token=*", "*://*?*sig=*", "*password=*",
					     "*password =*" };

	for (size_t i = 0; i < RG_COUNT(forms); i++)
		if (rg_glob_match_folded(forms[i], value, RG_FOLD_ALL))
			return true;
	return false;
}

bool rg_setting_is_credential(const struct rg_pair *setting)
{
	/* Across the backends of both products. */
	static const char *const keys[] = {
		"access_key",	    "secret_key",	  "secret_id",
		"*token",	    "*token_file*",	  "*password",
		"client_secret*",   "client_certificate", "client_certificate_path",
		"client_key",	    "*private_key*",	  "key_file",
		"credentials",	    "http_auth",	  "encryption_key",
		"sse_customer_key", "shared_*_file*",	  "headers.*auth*",
		"headers.*key",	    "headers.cookie",
	};

	for (size_t i = 0; i < RG_COUNT(keys); i++)
		if (rg_glob_match_folded(keys[i], setting->key, RG_FOLD_ALL))
			return true;
	return holds_credential(setting->value);
}

bool rg_setting_is_identity(const struct rg_pair *setting)
{
	static const char *const keys[] = { "*role_arn", "profile", "impersonate_service_account",
					    "client_id*", NULL };

	return rg_glob_match_any(keys, setting->key);
}

struct parser {
	struct rg_pool *pool;
	struct rg_hcl_scanner *scanner;
	struct rg_hcl_token token; /* the next one that is not a newline */
	struct rg_pairs *settings;
	struct rg_list *names;
	unsigned depth;
};

static void advance(struct parser *parser)
{
	do
		parser->token = rg_hcl_next(parser->scanner);
	while (parser->token.kind == RG_HCL_NEWLINE);
}

static struct parser start_parser(struct rg_pool *pool, const char *text, struct rg_pairs *settings)
{
	struct parser parser = { pool, rg_hcl_scan(pool, text), .settings = settings };

	advance(&parser);
	return parser;
}

static bool take_symbol(struct parser *parser, const char *symbol)
{
	const bool found = rg_hcl_is_symbol(parser->token, symbol);

	if (found)
		advance(parser);
	return found;
}

/* The text of the next token, or NULL if it is of another kind. */
static const char *take(struct parser *parser, enum rg_hcl_kind kind)
{
	const char *text;

	if (parser->token.kind != kind)
		return NULL;
	text = rg_pool_string(parser->pool, parser->token.text);
	advance(parser);
	return text;
}

static const char *take_string(struct parser *parser)
{
	const char *text;

	if (!take(parser, RG_HCL_OPEN_STRING))
		return NULL;
	text = take(parser, RG_HCL_TEXT);
	return !take(parser, RG_HCL_CLOSE_STRING) ? NULL : text ? text : "";
}

/* "" for null, which sets nothing. */
static const char *take_literal(struct parser *parser)
{
	const char *word = parser->token.text;
	const char *sign;

	if (parser->token.kind == RG_HCL_OPEN_STRING)
		return take_string(parser);
	if (rg_text_is(word, "true") || rg_text_is(word, "false"))
		return take(parser, RG_HCL_NAME);
	if (rg_text_is(word, "null"))
		return take(parser, RG_HCL_NAME) ? "" : NULL;
	sign = take_symbol(parser, "-") ? "-" : "";
	word = rg_text_made_of(parser->token.text, RG_DIGITS ".") ? take(parser, RG_HCL_NUMBER)
								  : NULL;
	return word ? rg_pool_format(parser->pool, "%s%s", sign, word) : NULL;
}

/* NOLINTBEGIN(misc-no-recursion): the depth is limited. */
static bool take_value(struct parser *parser, const char *key);

static bool take_member(struct parser *parser, const char *outer)
{
	const char *name = parser->token.kind == RG_HCL_OPEN_STRING ? take_string(parser)
			   : parser->token.kind == RG_HCL_NUMBER    ? take(parser, RG_HCL_NUMBER)
								    : take(parser, RG_HCL_NAME);

	if (!name)
		return false;
	if (parser->names && parser->depth == 0)
		rg_list_add(parser->pool, parser->names, name);
	/* A block is an object without the "=". */
	if (!take_symbol(parser, "=") && !take_symbol(parser, ":") &&
	    !rg_hcl_is_symbol(parser->token, "{"))
		return false;
	return take_value(parser, rg_settings_join(parser->pool, outer, name));
}

static bool take_items(struct parser *parser, const char *key, const char *closer,
		       bool (*take_item)(struct parser *parser, const char *key))
{
	if (++parser->depth > RG_MAX_SETTINGS_DEPTH)
		return false;
	while (!take_symbol(parser, closer))
		if (!take_symbol(parser, ",") && !take_item(parser, key))
			return false;
	parser->depth--;
	return true;
}

static bool take_value(struct parser *parser, const char *key)
{
	const char *literal;

	if (strlen(key) > RG_MAX_SETTINGS_KEY)
		return false;
	if (take_symbol(parser, "{"))
		return take_items(parser, key, "}", take_member);
	if (take_symbol(parser, "["))
		return take_items(parser, key, "]", take_value);
	literal = take_literal(parser);
	if (literal && *literal)
		rg_pairs_add(parser->pool, parser->settings, key, literal);
	return literal != NULL;
}
/* NOLINTEND(misc-no-recursion) */

rg_error rg_settings_from_file(struct rg_pool *pool, const char *text, struct rg_pairs *settings,
			       struct rg_list *names)
{
	struct parser parser = start_parser(pool, text, settings);
	unsigned line = 1;
	bool plain = true;

	parser.names = names;
	while (plain && parser.token.kind != RG_HCL_END)
		plain = take_member(&parser, "");
	if (plain)
		return RG_OK;
	for (; text < rg_hcl_rest(parser.scanner); text++)
		line += *text == '\n';
	return rg_error_new(pool, "has something other than name = literal on line %u", line);
}

rg_error rg_settings_from_value(struct rg_pool *pool, const char *key, const char *text,
				struct rg_pairs *settings)
{
	struct parser parser = start_parser(pool, text, settings);

	if (strlen(text) > RG_MAX_SETTINGS_SIZE)
		return rg_error_of("is over the limit of 1 MiB");
	return take_value(&parser, key) && parser.token.kind == RG_HCL_END
		       ? RG_OK
		       : rg_error_of("is not made of literals alone");
}

/* The blocks that say where the state is kept, in one file or in all the ordinary ones. */
struct found {
	struct rg_hcl_block last;
	size_t count;
};

static void on_block(void *context, const struct rg_hcl_block *parent,
		     const struct rg_hcl_block *block)
{
	struct found *found = context;

	if (rg_hcl_block_is(parent, "terraform", 0) &&
	    (rg_hcl_block_is(block, "backend", 1) || rg_hcl_block_is(block, "cloud", 0) ||
	     rg_hcl_block_is(block, "state_store", 1)))
		*found = (struct found){ *block, found->count + 1 };
}

static rg_error search_file(struct rg_pool *pool, const char *path, struct found *found)
{
	static const char *const members[] = { "terraform", NULL };
	const struct rg_file file = rg_file_read(pool, path, MAX_CONFIGURATION_SIZE);
	rg_error problem = RG_OK;
	json_t *document;

	if (!file.data)
		return rg_error_of(file.problem);
	if (strlen(file.data) != file.size)
		return rg_error_new(pool, "%s holds NUL bytes", path);
	if (!rg_glob_match("*.json", path))
		return rg_hcl_walk(pool, file.data, on_block, found)
			       ? RG_OK
			       : rg_error_new(pool, "%s is malformed", path);
	/* Terraform lets keys repeat. That is no obstacle in a file that is about other things. */
	document = rg_json_select(pool, file.data, file.size, members, &problem);
	if (json_object_get(document, "terraform"))
		rg_hcl_walk_json(rg_json_parse_prose(pool, file.data, file.size, &problem),
				 on_block, found);
	return problem ? rg_error_new(pool, "%s %s", path, rg_error_text(problem)) : RG_OK;
}

/* Terraform ignores NAME.tofu, and OpenTofu reads it in place of NAME.tf. */
static bool is_loaded(struct rg_pool *pool, const struct rg_map *names, const char *name,
		      enum rg_product product)
{
	const char *stem = rg_text_before(pool, name, ".json");
	const char *base = rg_text_before(pool, stem ? stem : name, ".tf");

	if (*name == '.' || !rg_glob_match_any(rg_configuration_files, name))
		return false;
	if (product == RG_TERRAFORM)
		return base != NULL;
	return !base ||
	       !rg_map_get(names, rg_pool_format(pool, "%s.tofu%s", base, stem ? ".json" : ""));
}

static bool is_override(struct rg_pool *pool, const char *name)
{
	const char *stem = rg_text_before(pool, name, ".json");
	const char *base;

	stem = stem ? stem : name;
	base = rg_pool_copy(pool, stem, (size_t)(strrchr(stem, '.') - stem));
	return rg_text_is(base, "override") || rg_text_before(pool, base, "_override");
}

/* A block in an override file replaces the whole of any other, and the last file wins. */
static rg_error search_folder(struct rg_pool *pool, const char *folder, enum rg_product product,
			      struct found *found)
{
	struct rg_list names = { 0 };
	struct rg_map present = { 0 };
	struct found override = { 0 };

	if (!rg_file_list(pool, folder, &names))
		return rg_file_error(pool, folder);
	for (size_t i = 0; i < names.count; i++)
		rg_map_put(pool, &present, names.at[i], &names);
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.at[i];
		struct found own = { 0 };
		rg_error problem;

		if (!is_loaded(pool, &present, name, product))
			continue;
		problem = search_file(pool, rg_pool_format(pool, "%s/%s", folder, name),
				      is_override(pool, name) ? &own : found);
		if (problem)
			return problem;
		if (own.count > 1 || found->count > 1)
			return rg_error_of("there is more than one backend block");
		if (own.count > 0)
			override = own;
	}
	if (override.count > 0)
		*found = override;
	return RG_OK;
}

/* OpenTofu evaluates a string of JSON as a template, and Terraform does not. */
static bool is_plain_text(const char *text)
{
	return !strstr(text, "${") && !strstr(text, "%{");
}

static bool read_body(struct rg_pool *pool, const struct rg_hcl_block *block,
		      struct rg_pairs *settings)
{
	if (!block->json)
		return !rg_settings_from_value(
			pool, "", rg_pool_copy(pool, block->body, block->size), settings);
	/* A NUL would cut a value short. */
	if (strstr(rg_json_line(pool, block->json), "\\u0000") ||
	    rg_settings_from_json(pool, block->json, settings))
		return false;
	for (size_t i = 0; i < settings->count; i++)
		if (!is_plain_text(settings->at[i].key) || !is_plain_text(settings->at[i].value))
			return false;
	return true;
}

rg_error rg_backend_block_read(struct rg_pool *pool, const char *folder, enum rg_product product,
			       struct rg_backend_block *backend)
{
	struct found found = { 0 };
	rg_error problem = search_folder(pool, folder, product, &found);

	*backend = (struct rg_backend_block){ .type = "local" };
	if (problem || found.count == 0)
		return problem;
	if (rg_hcl_block_is(&found.last, "state_store", 1))
		return rg_error_of("it is a state_store; use a backend");
	backend->type = found.last.words[found.last.count - 1];
	return read_body(pool, &found.last, &backend->settings)
		       ? RG_OK
		       : rg_error_of("its block holds more than literals; use -backend-config for "
				     "the rest");
}
