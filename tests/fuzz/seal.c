/* A seal: its digest and signature, what an approver is shown of it, and `drift --since`. */
#include "module/seal/seal.h"
#include "module/plan/render.h"
#include "module/tools/approve.h"
#include "module/tools/drift/drift.h"
#include "tests/fuzz/fuzz.h"

static bool read_seal(struct rg_seal *seal, const char *data, size_t size)
{
	struct rg_memfile file;

	REQUIRE(rg_memfile_hold(&pool, &file, data, size));
	return !rg_seal_read(&pool, seal, file.path);
}

static void check_signature(const struct rg_seal *seal, const struct rg_seal *genuine)
{
	const bool same = json_equal(seal->body, genuine->body);
	bool good;

	REQUIRE(same == rg_text_is(seal->digest, genuine->digest));
	if (!seal->signature)
		return;
	good = rg_seal_key_verify(fixture("seal.pub"), rg_seal_subject(&pool, seal),
				  seal->signature);
	IMPLIES(good, same);
	IMPLIES(same && rg_text_is(seal->signature, genuine->signature), good);
}

static void check_approval(const struct rg_seal *seal)
{
	const struct rg_approval_terms terms = { .expires = 1700000000 };
	const struct rg_view view = { .summary = json_object_get(seal->body, "summary"),
				      .target = rg_json_string(seal->body, "target") };
	const struct rg_proposal proposal = rg_approval_for_plan(&pool, seal, &terms);
	const char *shown = proposal.text;
	const json_t *statement = proposal.statement;

	require_inert(shown);
	require_markdown(rg_render_markdown(&pool, &view));
	REQUIRE(strstr(shown, rg_pool_format(&pool, "\nDigest: %s\n", seal->digest)));
	REQUIRE(rg_text_is(rg_json_string(statement, "digest"), seal->digest));
	REQUIRE(json_is_false(json_object_get(statement, "allow_destroy")));
}

static void check_since(const struct rg_seal *own, const struct rg_seal *applied)
{
	struct rg_saved_plan saved = { .seal = *own,
				       .plan = { .lineage = "x", .version = "1.15.5" } };
	struct rg_since since;

	rg_pairs_add(&pool, &saved.plan.providers, "hashicorp/local", "2.5.0");
	if (!rg_since_compare(&pool, &since, &saved, applied))
		IMPLIES(own == applied, since.files.count == 0);
}

static void check_request(const char *data, size_t size)
{
	const struct rg_approval_terms terms = { .expires = 1700000000 };
	struct rg_surgery_request request;

	if (!rg_request_parse(&pool, &request, data, size))
		require_inert(rg_approval_for_surgery(&pool, &request, &terms).text);
}

void fuzz(const char *data, size_t size)
{
	struct rg_seal seal, again, genuine;
	const char *text;

	check_request(data, size);
	if (!read_seal(&seal, data, size))
		return;
	text = rg_seal_text(&pool, &seal);
	require_json(text);
	REQUIRE(read_seal(&again, text, strlen(text)) && rg_text_is(again.digest, seal.digest));
	text = fixture("seal");
	REQUIRE(read_seal(&genuine, text, strlen(text)));
	check_signature(&seal, &genuine);
	check_approval(&seal);
	check_since(&seal, &seal);
	check_since(&genuine, &seal);
	check_since(&(struct rg_seal){ 0 }, &seal);
}
