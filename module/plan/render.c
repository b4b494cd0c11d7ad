#include "module/plan/render.h"

#include <string.h>
#include <sys/param.h>

#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "module/plan/plan.h"
#include "module/platform/output.h"

#define MAX_SIZE 65536
#define RESERVED 300 /* for saying what was left out */
#define MAX_CODE 400 /* bytes of one span, before it is escaped */
#define MAX_NOTES 10

/* In the order of the headline. */
static const char *const verbs[] = { "destroy", "forget", "replace", "create", "update", "read",
				     "import",	"move",	  "may run", "invoke", "output" };

static const struct rg_pair cautions[] = {
	{ "errored", "Planning failed, so this plan cannot be applied." },
	{ "destroy", "This plan was made with -destroy." },
	{ "refresh-only", "This plan only updates the state to match what is there." },
	{ "invoke", "This plan was made with -invoke, and runs code." },
	{ "targeted", "This plan is targeted, so other changes are left out." },
	{ "incomplete", "This plan is incomplete, so another will have to follow." },
	{ "no-refresh",
	  "This plan was made with -refresh=false, so it cannot see changes made outside." },
};

static const struct rg_pair reasons[] = {
	{ "replace_because_tainted", "it is tainted" },
	{ "replace_by_request", "asked for with -replace" },
	{ "replace_because_cannot_update", "it cannot be updated in place" },
	{ "replace_by_triggers", "replace_triggered_by" },
	{ "delete_because_no_resource_config", "no longer in the configuration" },
	{ "delete_because_wrong_repetition", "its count or for_each was added or removed" },
	{ "delete_because_count_index", "beyond count" },
	{ "delete_because_each_key", "no longer in for_each" },
	{ "delete_because_no_module", "its module is gone" },
	{ "delete_because_no_move_target", "moved to an address that is not in the configuration" },
	{ "read_because_config_unknown", "its arguments are known only at apply" },
	{ "read_because_dependency_pending", "it depends on a change" },
	{ "read_because_check_nested", "it is part of a check" },
};

#define UNNAMED \
	"This summary is in an older form, which does not name the attributes that change. " \
	"`runnergate show` on the plan names them."

/* The members of a broker's provenance that are shown, each with its label. */
static const struct rg_pair shown[] = {
	{ "commit", "Commit" },
	{ "arguments", "Argument" },
	{ "inputs", "Input from the job, not reviewed" },
};

static void add(struct rg_pool *pool, struct rg_rows *rows, const char *verb, const char *subject,
		const char *detail, const char *attributes)
{
	*RG_APPEND(pool, rows->at, rows->count) =
		(struct rg_row){ verb, subject ? subject : "", detail ? detail : "", attributes };
}

static enum rg_effect effect_of(const json_t *change)
{
	enum rg_effect effect = 0;

	while (effect < RG_NO_OP &&
	       !rg_text_is(rg_json_string(change, "action"), rg_effects[effect].name))
		effect++;
	return effect;
}

static const char *details_of(struct rg_pool *pool, const json_t *change)
{
	const struct rg_pair *reason =
		rg_keyword_find(RG_KEYWORDS(reasons), rg_json_string(change, "reason"));
	const struct rg_list forced_by =
		rg_json_to_list(pool, json_object_get(change, "forced_by"));
	const char *moved_from = rg_json_string(change, "moved_from");
	const enum rg_effect effect = effect_of(change);
	struct rg_list details = { 0 };

	if (forced_by.count > 0)
		rg_list_add(
			pool, &details,
			rg_pool_format(pool, "forced by %s", rg_list_join(pool, &forced_by, ", ")));
	else if (reason)
		rg_list_add(pool, &details, reason->value);
	if (effect == RG_CREATE_DELETE)
		rg_list_add(pool, &details, "the new one comes first");
	if (effect == RG_CREATE_FORGET || effect == RG_FORGET_CREATE)
		rg_list_add(pool, &details, "the old one is forgotten, not destroyed");
	if (json_object_get(change, "deposed"))
		rg_list_add(pool, &details, "left over from an earlier replacement");
	if (moved_from)
		rg_list_add(pool, &details, rg_pool_format(pool, "moved from %s", moved_from));
	if (json_object_get(change, "import") && rg_effects[effect].verb)
		rg_list_add(pool, &details, "imported first");
	return rg_list_join(pool, &details, "; ");
}

/* A seal may hold anything, so a kind of change that is not known counts as the weightiest. */
static enum rg_attribute_change attribute_change_of(const json_t *word)
{
	enum rg_attribute_change how = RG_ATTRIBUTE_SENSITIVITY;

	while (how < RG_ATTRIBUTE_VALUE &&
	       !rg_text_is(json_string_value(word), rg_attribute_changes[how]))
		how++;
	return how;
}

static const char *attributes_of(struct rg_pool *pool, const json_t *change)
{
	static const char *const openings[RG_ATTRIBUTE_CHANGES] = {
		[RG_ATTRIBUTE_SENSITIVITY] = "sensitivity changes: ",
		[RG_ATTRIBUTE_UNKNOWN] = "known only at apply: ",
		[RG_ATTRIBUTE_VALUE] = "changes: ",
	};
	json_t *changed = json_object_get(change, "changed");
	struct rg_buf text = { .pool = pool };
	const char *name;
	json_t *word;

	if (!json_is_object(changed))
		return changed ? "its values cannot be compared, so any attribute may change" : "";
	for (enum rg_attribute_change how = RG_ATTRIBUTE_VALUE; how > RG_ATTRIBUTE_SAME; how--) {
		size_t count = 0;

		json_object_foreach(changed, name, word) {
			if (attribute_change_of(word) != how)
				continue;
			rg_buf_add_text(&text, count == 0 && text.size > 0 ? "; " : "");
			rg_buf_add_text(&text, count++ == 0 ? openings[how] : ", ");
			rg_buf_add_text(&text, name);
		}
	}
	return text.size > 0 ? rg_buf_text(&text) : "no stored attribute changes";
}

static bool lacks_attributes(const json_t *changes)
{
	for (size_t i = 0; i < json_array_size(changes); i++)
		if (rg_effect_modifies(effect_of(json_array_get(changes, i))) &&
		    !json_object_get(json_array_get(changes, i), "changed"))
			return true;
	return false;
}

static void add_changes(struct rg_pool *pool, struct rg_rows *rows, const json_t *changes,
			bool destroying)
{
	for (size_t i = 0; i < json_array_size(changes); i++) {
		const json_t *change = json_array_get(changes, i);
		const struct rg_effect_info *effect = &rg_effects[effect_of(change)];
		const char *otherwise = json_object_get(change, "import") ? "import" : "move";

		if (effect->destroys == destroying)
			add(pool, rows, effect->verb ? effect->verb : otherwise,
			    rg_json_string(change, "address"), details_of(pool, change),
			    attributes_of(pool, change));
	}
}

static void add_members(struct rg_pool *pool, struct rg_rows *rows, const char *verb,
			const json_t *array, const char *subject, const char *detail)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		add(pool, rows, verb, rg_json_string(json_array_get(array, i), subject),
		    rg_json_string(json_array_get(array, i), detail), "");
}

static const char *headline_of(struct rg_pool *pool, const struct rg_rows *rows)
{
	struct rg_list parts = { 0 };

	for (size_t i = 0; i < RG_COUNT(verbs); i++) {
		const char *noun = rg_text_is(verbs[i], "may run")  ? "provisioner"
				   : rg_text_is(verbs[i], "output") ? "changed output"
								    : NULL;
		size_t count = 0;

		for (size_t j = 0; j < rows->count; j++)
			count += rg_text_is(rows->at[j].verb, verbs[i]);
		if (count > 0 && noun)
			rg_list_add(pool, &parts,
				    rg_pool_format(pool, "%zu %s%s", count, noun,
						   count > 1 ? "s" : ""));
		else if (count > 0)
			rg_list_add(pool, &parts,
				    rg_pool_format(pool, "%zu to %s", count, verbs[i]));
	}
	return parts.count > 0 ? rg_list_join(pool, &parts, ", ") : "no changes";
}

static struct rg_rows build_rows(struct rg_pool *pool, const json_t *summary)
{
	const struct rg_list invocations =
		rg_json_to_list(pool, json_object_get(summary, "invocations"));
	const struct rg_list flags = rg_json_to_list(pool, json_object_get(summary, "flags"));
	struct rg_rows rows = { 0 };

	for (size_t i = 0; i < RG_COUNT(cautions); i++)
		if (rg_list_has(&flags, cautions[i].key))
			rg_list_add(pool, &rows.cautions, cautions[i].value);
	if (lacks_attributes(json_object_get(summary, "changes")))
		rg_list_add(pool, &rows.cautions, UNNAMED);
	add_changes(pool, &rows, json_object_get(summary, "changes"), true);
	add_members(pool, &rows, "may run", json_object_get(summary, "provisioners"), "address",
		    "type");
	for (size_t i = 0; i < invocations.count; i++)
		add(pool, &rows, "invoke", invocations.at[i], NULL, "");
	add_changes(pool, &rows, json_object_get(summary, "changes"), false);
	add_members(pool, &rows, "output", json_object_get(summary, "outputs"), "name", "action");
	rows.headline = headline_of(pool, &rows);
	return rows;
}

void rg_rows_add_text(struct rg_buf *text, const struct rg_rows *rows)
{
	size_t width = 0;

	for (size_t i = 0; i < rows->cautions.count; i++)
		rg_output_line(text, "%s", rows->cautions.at[i]);
	for (size_t i = 0; i < rows->count; i++)
		width = MAX(width, strlen(rows->at[i].verb));
	for (size_t i = 0; i < rows->count; i++) {
		const struct rg_row *row = &rows->at[i];
		const char *attributes = row->attributes;

		rg_output_line(text,
			       *row->detail || *attributes ? "  %-*s  %s  (%s%s%s)"
							   : "  %-*s  %s%s%s%s",
			       (int)width, row->verb, row->subject, row->detail,
			       *row->detail && *attributes ? "; " : "", attributes);
	}
}

static const char *whole_code(struct rg_pool *pool, const char *text)
{
	text = rg_output_escape(pool, text);
	text = rg_text_replace(pool, rg_text_replace(pool, text, "`", "\\x60"), "|", "\\x7c");
	return *text ? rg_pool_format(pool, "`%s`", text) : "";
}

const char *rg_markdown_code(struct rg_pool *pool, const char *text)
{
	return whole_code(pool, rg_pool_format(pool, "%.*s%s", MAX_CODE, text,
					       strlen(text) > MAX_CODE ? "..." : ""));
}

#define ROW_END " |\n"

/* The first rows, each without its attributes and its end. Takes their size from `room`. */
static struct rg_list fit_rows(struct rg_pool *pool, const struct rg_rows *rows, size_t *room)
{
	struct rg_list lines = { 0 };

	for (size_t i = 0; i < rows->count; i++) {
		const struct rg_row *row = &rows->at[i];
		const char *line = rg_pool_format(pool, "| %s | %s | %s", row->verb,
						  rg_markdown_code(pool, row->subject),
						  rg_markdown_code(pool, row->detail));
		const size_t size = strlen(line) + strlen(ROW_END);

		if (size > *room)
			break;
		*room -= size;
		rg_list_add(pool, &lines, line);
	}
	return lines;
}

/* All of a row's attributes or none, so that a part is not taken for the whole. */
static bool fit_attributes(struct rg_buf *text, const struct rg_row *row, size_t *room)
{
	const char *code = whole_code(text->pool, row->attributes);
	const char *gap = *code && *row->detail ? "; " : "";
	const size_t size = strlen(gap) + strlen(code);

	if (size > *room)
		return false;
	*room -= size;
	rg_buf_format(text, "%s%s", gap, code);
	return true;
}

/* Attributes get only the room that the rows leave, so that they never push out a change. */
void rg_markdown_add_rows(struct rg_buf *text, const struct rg_rows *rows, const char *first_column,
			  const char *command)
{
	struct rg_list lines;
	size_t unnamed = 0;
	size_t room;

	for (size_t i = 0; i < rows->cautions.count; i++)
		rg_buf_format(text, "> **%s**\n\n", rows->cautions.at[i]);
	if (rows->count > 0)
		rg_buf_format(text, "| %s | What | Detail |\n|---|---|---|\n", first_column);
	room = MAX_SIZE - RESERVED - MIN(text->size, MAX_SIZE - RESERVED);
	lines = fit_rows(text->pool, rows, &room);
	for (size_t i = 0; i < lines.count; i++) {
		rg_buf_add_text(text, lines.at[i]);
		unnamed += !fit_attributes(text, &rows->at[i], &room);
		rg_buf_add_text(text, ROW_END);
	}
	if (unnamed > 0)
		rg_buf_format(text,
			      "\n**The changed attributes are left out of %zu of these rows.** "
			      "`runnergate %s` lists them all.\n",
			      unnamed, command);
	if (lines.count < rows->count)
		rg_buf_format(
			text,
			"\n**%zu more rows are left out, beginning with one of the kind \"%s\".** "
			"`runnergate %s` lists them all.\n",
			rows->count - lines.count, rows->at[lines.count].verb, command);
}

static const char *product_name(struct rg_pool *pool, const json_t *summary)
{
	const char *version = rg_json_string(summary, "product_version");

	return rg_pool_format(pool, "%s %s",
			      rg_text_is(rg_json_string(summary, "product"), "tofu") ? "OpenTofu"
										     : "Terraform",
			      version ? version : "");
}

/* Each is a label and a text. No value of an input is in a seal, so nobody has reviewed those. */
static struct rg_pairs describe_provenance(struct rg_pool *pool, const json_t *provenance)
{
	struct rg_pairs lines = { 0 };

	for (size_t i = 0; i < RG_COUNT(shown); i++) {
		const struct rg_list texts =
			rg_json_to_list(pool, json_object_get(provenance, shown[i].key));

		if (rg_json_string(provenance, shown[i].key))
			rg_pairs_add(pool, &lines, shown[i].value,
				     rg_json_string(provenance, shown[i].key));
		for (size_t j = 0; j < texts.count; j++)
			rg_pairs_add(pool, &lines, shown[i].value, texts.at[j]);
	}
	return lines;
}

const char *rg_render_text(struct rg_pool *pool, const struct rg_view *view)
{
	const struct rg_rows rows = build_rows(pool, view->summary);
	const struct rg_pairs provenance = describe_provenance(pool, view->provenance);
	struct rg_buf text = { .pool = pool };

	rg_output_line(&text, "Plan%s%s by %s: %s", view->target ? " for " : "",
		       view->target ? view->target : "", product_name(pool, view->summary),
		       rows.headline);
	rg_rows_add_text(&text, &rows);
	for (size_t i = 0; i < provenance.count; i++)
		rg_output_line(&text, "%s: %s", provenance.at[i].key, provenance.at[i].value);
	if (view->digest)
		rg_output_line(&text, "Digest: %s", view->digest);
	return rg_buf_text(&text);
}

const char *rg_render_markdown(struct rg_pool *pool, const struct rg_view *view)
{
	const struct rg_rows rows = build_rows(pool, view->summary);
	const struct rg_pairs provenance = describe_provenance(pool, view->provenance);
	struct rg_buf text = { .pool = pool };

	rg_buf_format(&text, "### Plan%s%s: %s\n\n", view->target ? " for " : "",
		      rg_markdown_code(pool, view->target ? view->target : ""), rows.headline);
	rg_buf_format(&text, "Made by %s.",
		      rg_markdown_code(pool, product_name(pool, view->summary)));
	if (view->digest)
		rg_buf_format(&text, " Digest: %s", rg_markdown_code(pool, view->digest));
	rg_buf_add_text(&text, "\n\n");
	for (size_t i = 0; i < provenance.count && i < MAX_NOTES; i++)
		rg_buf_format(&text, "%s: %s\n\n", provenance.at[i].key,
			      rg_markdown_code(pool, provenance.at[i].value));
	if (provenance.count > MAX_NOTES)
		rg_buf_format(&text, "**`runnergate show` lists %zu more inputs.**\n\n",
			      provenance.count - MAX_NOTES);
	for (size_t i = 0; i < view->notes.count && i < MAX_NOTES; i++)
		rg_buf_format(&text, "> %s\n\n", rg_markdown_code(pool, view->notes.at[i]));
	if (view->notes.count > MAX_NOTES)
		rg_buf_format(&text, "> The job's log has %zu more.\n\n",
			      view->notes.count - MAX_NOTES);
	rg_markdown_add_rows(&text, &rows, "Action", "show");
	return rg_buf_text(&text);
}

const char *rg_render_json(struct rg_pool *pool, const struct rg_view *view)
{
	json_t *object = rg_json_object(pool);
	const char *key;
	json_t *value;

	json_object_foreach(view->summary, key, value)
		rg_json_put(object, key, value);
	rg_json_put_text(object, "target", view->target);
	rg_json_put_text(object, "digest", view->digest);
	json_object_foreach(view->provenance, key, value)
		if (rg_keyword_find(RG_KEYWORDS(shown), key))
			rg_json_put(object, key, value);
	return rg_output_json(pool, object);
}
