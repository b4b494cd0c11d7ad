/* Prints the causes as text, Markdown or JSON. */
#include <strings.h>

#include "module/plan/render.h"
#include "module/platform/output.h"
#include "module/tools/drift/drift.h"

#define FORMAT_VERSION 1

static const struct {
	const char *name;
	const char *words;
	const char *next_step;
} causes[RG_CAUSES] = {
	[RG_CAUSE_OUTSIDE] = { "outside", "changed outside Terraform",
			       "Find out who changed it and why. Then put the change in the code, "
			       "or apply to undo it." },
	[RG_CAUSE_KNOCK_ON] = { "knock-on", "knock-on of a change outside", NULL },
	[RG_CAUSE_CODE] = { "code", "code or variable files",
			    "Code was merged and not applied. Apply it, or revert it." },
	[RG_CAUSE_VERSION] = { "version", "provider or tool version",
			       "Read the release notes of what was upgraded." },
	[RG_CAUSE_UNEXPLAINED] = { "unexplained", "variables or unexplained",
				   "Look at variables, data sources, and changes that an earlier "
				   "refresh took into the state." },
	[RG_CAUSE_UNKNOWN] = { "unknown", "unknown", "Plan again in full." },
};

static enum rg_cause main_cause(const struct rg_drift_finding *finding)
{
	return (enum rg_cause)(ffs((int)finding->causes) - 1);
}

static size_t count_of(const struct rg_triage *triage, enum rg_cause cause)
{
	size_t count = 0;

	for (size_t i = 0; i < triage->count; i++)
		count += main_cause(&triage->findings[i]) == cause;
	return count;
}

static const char *headline(struct rg_pool *pool, const struct rg_triage *triage)
{
	struct rg_list parts = { 0 };

	for (enum rg_cause cause = 0; cause < RG_CAUSES; cause++)
		if (count_of(triage, cause) > 0)
			rg_list_add(pool, &parts,
				    rg_pool_format(pool, "%s (%zu)", causes[cause].words,
						   count_of(triage, cause)));
	return parts.count > 0 ? rg_list_join(pool, &parts, ", ") : "no changes";
}

static const char *detail(struct rg_pool *pool, const struct rg_drift_finding *finding)
{
	struct rg_list parts = { 0 };

	rg_list_add(pool, &parts, finding->action);
	if (finding->deleted)
		rg_list_add(pool, &parts, "it was deleted");
	if (finding->attributes.count > 0)
		rg_list_add(pool, &parts, rg_list_join(pool, &finding->attributes, ", "));
	for (enum rg_cause cause = main_cause(finding) + 1; cause < RG_CAUSES; cause++)
		if (finding->causes & 1U << cause)
			rg_list_add(pool, &parts,
				    rg_pool_format(pool, "also %s", causes[cause].words));
	if (finding->source)
		rg_list_add(pool, &parts, rg_pool_format(pool, "follows %s", finding->source));
	return rg_list_join(pool, &parts, "; ");
}

static void add_rows(struct rg_pool *pool, struct rg_rows *rows, const char *verb,
		     const struct rg_list *subjects)
{
	for (size_t i = 0; i < subjects->count; i++)
		*RG_APPEND(pool, rows->at, rows->count) =
			(struct rg_row){ verb, subjects->at[i], "", "" };
}

static struct rg_rows rows_of(struct rg_pool *pool, const struct rg_triage *triage)
{
	struct rg_rows rows = { headline(pool, triage), .cautions = triage->cautions };

	for (enum rg_cause cause = 0; cause < RG_CAUSES; cause++)
		for (size_t i = 0; i < triage->count; i++)
			if (main_cause(&triage->findings[i]) == cause)
				*RG_APPEND(pool, rows.at, rows.count) =
					(struct rg_row){ causes[cause].words,
							 triage->findings[i].label,
							 detail(pool, &triage->findings[i]), "" };
	add_rows(pool, &rows, "version since deployed", &triage->since.versions);
	add_rows(pool, &rows, "file since deployed", &triage->since.files);
	add_rows(pool, &rows, "differs, and is left so", &triage->left_alone);
	return rows;
}

const char *rg_triage_text(struct rg_pool *pool, const struct rg_triage *triage)
{
	const struct rg_rows rows = rows_of(pool, triage);
	struct rg_buf text = { .pool = pool };

	rg_output_line(&text, "Drift%s%s: %s", triage->target ? " on " : "",
		       triage->target ? triage->target : "", rows.headline);
	if (triage->since.commit)
		rg_output_line(&text, "Deployed commit: %s", triage->since.commit);
	rg_rows_add_text(&text, &rows);
	return rg_buf_text(&text);
}

const char *rg_triage_markdown(struct rg_pool *pool, const struct rg_triage *triage)
{
	const struct rg_rows rows = rows_of(pool, triage);
	struct rg_buf text = { .pool = pool };

	rg_buf_format(&text, "### Drift%s%s: %s\n\n", triage->target ? " on " : "",
		      rg_markdown_code(pool, triage->target ? triage->target : ""), rows.headline);
	if (triage->since.commit)
		rg_buf_format(&text, "Deployed commit: %s\n\n",
			      rg_markdown_code(pool, triage->since.commit));
	for (enum rg_cause cause = 0; cause < RG_CAUSES; cause++)
		if (causes[cause].next_step && count_of(triage, cause) > 0)
			rg_buf_format(&text, "- [ ] %s\n\n", causes[cause].next_step);
	rg_markdown_add_rows(&text, &rows, "Cause", "drift");
	return rg_buf_text(&text);
}

static json_t *finding_json(struct rg_pool *pool, const struct rg_drift_finding *finding)
{
	json_t *object = rg_json_object(pool);
	json_t *all = rg_json_array(pool);

	for (enum rg_cause cause = 0; cause < RG_CAUSES; cause++)
		if (finding->causes & 1U << cause)
			rg_json_append_text(all, causes[cause].name);
	rg_json_put_text(object, "address", finding->label);
	rg_json_put_text(object, "action", finding->action);
	rg_json_put_text(object, "cause", causes[main_cause(finding)].name);
	rg_json_put(object, "causes", all);
	rg_json_put_list(object, "attributes", &finding->attributes);
	rg_json_put_boolean(object, "deleted", finding->deleted);
	rg_json_put_text(object, "follows", finding->source);
	return object;
}

const char *rg_triage_json(struct rg_pool *pool, const struct rg_triage *triage)
{
	json_t *object = rg_json_object(pool);
	json_t *changes = rg_json_array(pool);

	for (size_t i = 0; i < triage->count; i++)
		rg_json_append(changes, finding_json(pool, &triage->findings[i]));
	rg_json_put_integer(object, "version", FORMAT_VERSION);
	rg_json_put_text(object, "target", triage->target);
	rg_json_put_text(object, "deployed_commit", triage->since.commit);
	rg_json_put(object, "changes", changes);
	rg_json_put_list(object, "changed_files", &triage->since.files);
	rg_json_put_list(object, "changed_versions", &triage->since.versions);
	rg_json_put_list(object, "left_alone", &triage->left_alone);
	rg_json_put_list(object, "cautions", &triage->cautions);
	return rg_output_json(pool, object);
}
