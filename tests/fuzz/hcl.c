/* HCL: its tokens, and backend settings in a file, a value, a record of init, and main.tf. */
#include "module/terraform/hcl.h"
#include "loader/base/file.h"
#include "module/terraform/backend.h"
#include "tests/fuzz/fuzz.h"

static const char *main_tf;

WRAPPED(bool, rg_file_list, struct rg_pool *owner, const char *path, struct rg_list *names)
{
	(void)path;
	rg_list_add(owner, names, *main_tf == '{' ? "main.tf.json" : "main.tf");
	return true;
}

WRAPPED(struct rg_file, rg_file_read, struct rg_pool *owner, const char *path, size_t limit)
{
	(void)owner, (void)path, (void)limit;
	return (struct rg_file){ .data = main_tf, .size = strlen(main_tf) };
}

static rg_error declare(const char *text, struct rg_backend_block *declared)
{

	main_tf = text;
	return rg_backend_block_read(&pool, "/checkout", RG_TERRAFORM, declared);
}

static const char *escape(const char *text)
{
	text = rg_text_replace(&pool, rg_text_replace(&pool, text, "\\", "\\\\"), "\"", "\\\"");
	text = rg_text_replace(&pool, rg_text_replace(&pool, text, "${", "\\u0024{"), "%{",
			       "\\u0025{");
	return rg_text_replace(&pool, rg_text_replace(&pool, text, "\r", "\\r"), "\n", "\\n");
}

static void check_round_trip(const struct rg_pairs *settings)
{
	struct rg_buf text = { .pool = &pool };
	struct rg_pairs again = { 0 };

	for (size_t i = 0; i < settings->count; i++)
		rg_buf_format(&text, "\"%s\" = \"%s\"\n", escape(settings->at[i].key),
			      escape(settings->at[i].value));
	REQUIRE(!rg_settings_from_file(&pool, rg_buf_text(&text), &again, NULL));
	REQUIRE(same_pairs(settings, &again));
}

/* Two readers go over a backend block: one finds it, and the other takes its settings. */
static void check_agreement(const char *text, const struct rg_pairs *settings)
{
	struct rg_backend_block declared;

	if (declare(rg_pool_format(&pool, "terraform {\nbackend \"s3\" {\n%s\n}\n}\n", text),
		    &declared))
		return;
	REQUIRE(rg_text_is(declared.type, "s3") && same_pairs(settings, &declared.settings));
}

static void check_limits(const struct rg_pairs *settings)
{
	for (size_t i = 0; i < settings->count; i++)
		REQUIRE(*settings->at[i].value &&
			strlen(settings->at[i].key) <= RG_MAX_SETTINGS_KEY);
}

/* Strings and their expressions nest, and only a malformed text leaves one open. */
static void check_tokens(struct rg_hcl_tokens tokens)
{
	size_t depth = 0;

	for (size_t i = 0; i < tokens.count; i++) {
		const enum rg_hcl_kind kind = tokens.at[i].kind;
		const bool in_text = depth % 2 == 1;

		REQUIRE(rg_hcl_is_last(tokens.at[i]) == (i == tokens.count - 1));
		IMPLIES(kind != RG_HCL_MALFORMED,
			in_text == (kind == RG_HCL_TEXT || kind == RG_HCL_OPEN_EXPRESSION ||
				    kind == RG_HCL_CLOSE_STRING));
		IMPLIES(kind == RG_HCL_TEXT, *tokens.at[i].text);
		IMPLIES(kind == RG_HCL_END, depth == 0);
		depth += kind == RG_HCL_OPEN_STRING || kind == RG_HCL_OPEN_EXPRESSION;
		depth -= kind == RG_HCL_CLOSE_STRING || kind == RG_HCL_CLOSE_EXPRESSION;
		REQUIRE(depth / 2 <= RG_HCL_MAX_NESTING);
	}
}

void fuzz(const char *data, size_t size)
{
	json_t *record = rg_json_parse(&pool, data, size, NULL);
	struct rg_pairs file = { 0 }, value = { 0 }, recorded = { 0 };
	struct rg_backend_block declared;

	check_tokens(rg_hcl_tokenize(&pool, data));
	check_tokens(rg_hcl_tokenize_template(&pool, data));
	if (!rg_settings_from_file(&pool, data, &file, NULL)) {
		check_limits(&file);
		check_round_trip(&file);
		check_agreement(rg_text_unmarked(data), &file);
	}
	if (!rg_settings_from_value(&pool, "key", data, &value))
		check_round_trip(&value);
	if (record && !rg_settings_from_json(&pool, record, &recorded))
		check_limits(&recorded);
	if (!declare(data, &declared))
		check_round_trip(&declared.settings);
}
