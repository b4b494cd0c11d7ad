#include "module/outcome.h"

#include <string.h>
#include <sys/param.h>
#include <sysexits.h>

#include "loader/base/buf.h"
#include "loader/base/inert.h"
#include "loader/base/json.h"
#include "loader/base/text.h"

/* Lines begin with our own words or the configuration's, never a job's, so never with "::". */
RG_PRINTF(2, 3) static void add_line(struct rg_buf *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	rg_buf_format(text, "%s\n",
		      rg_inert_text(text->pool, rg_pool_vformat(text->pool, format, arguments)));
	va_end(arguments);
}

static void add_fact(struct rg_buf *text, const struct rg_facts *facts, const char *lead,
		     const char *name)
{
	const char *value = rg_facts_one(facts, name);

	if (value)
		rg_buf_format(text, "%s%.256s", lead, value);
}

/* "apply on prod for acme/network (push to main by octocat)" */
static const char *describe(struct rg_pool *pool, const struct rg_decision *decision)
{
	const struct rg_facts *facts = &decision->facts;
	struct rg_buf text = { .pool = pool };

	rg_buf_add_text(&text, rg_actions[decision->action].name);
	if (decision->target)
		rg_buf_format(&text, " on %s", decision->target->name);
	add_fact(&text, facts, " for ", "job.repository");
	if (!rg_facts_one(facts, "job.event"))
		return rg_buf_text(&text);
	add_fact(&text, facts, " (", "job.event");
	add_fact(&text, facts, " from ", "job.head_branch");
	add_fact(&text, facts, " into ", "job.base_branch");
	if (!rg_facts_one(facts, "job.base_branch"))
		add_fact(&text, facts,
			 rg_text_is(rg_facts_one(facts, "job.event"), "push") ? " to " : " on ",
			 "job.branch");
	add_fact(&text, facts, " of the tag ", "job.tag");
	add_fact(&text, facts, " by ", "job.actor");
	rg_buf_add_text(&text, ")");
	return rg_buf_text(&text);
}

static int column(size_t longest)
{
	return longest > 0 ? (int)longest + 2 : 0;
}

static void add_table(struct rg_buf *text, const struct rg_report *report, enum rg_weight weight)
{
	size_t spots = 0;
	size_t subjects = 0;

	for (size_t i = 0; i < report->count; i++) {
		if (report->notes[i].weight != weight)
			continue;
		spots = MAX(spots, strlen(rg_spot_text(text->pool, report->notes[i].spot)));
		subjects = MAX(subjects, strlen(report->notes[i].subject));
	}
	for (size_t i = 0; i < report->count; i++) {
		const struct rg_note *note = &report->notes[i];

		if (note->weight == weight)
			add_line(text, "  %-*s%-*s%s", column(spots),
				 rg_spot_text(text->pool, note->spot), column(subjects),
				 note->subject, note->text);
	}
}

const char *rg_outcome_text(struct rg_pool *pool, const struct rg_decision *decision)
{
	const struct rg_list warnings = rg_decision_notes(decision, RG_WARNING);
	const char *role = rg_decision_role(decision);
	struct rg_buf text = { .pool = pool };

	for (size_t i = 0; i < warnings.count; i++)
		add_line(&text, "runnergate: warning: %s", warnings.at[i]);
	if (decision->verdict == RG_PASS)
		add_line(&text, "runnergate: allowed: %s [%s%s]", describe(pool, decision),
			 rg_spot_text(pool, decision->rule->spot),
			 role ? rg_pool_format(pool, ", %s role", role) : "");
	else
		add_line(&text, "runnergate: %s: %s",
			 decision->verdict == RG_DENY ? "denied" : "could not decide",
			 describe(pool, decision));
	add_table(&text, &decision->report, RG_REFUSAL);
	return rg_buf_text(&text);
}

const char *rg_outcome_trace(struct rg_pool *pool, const struct rg_decision *decision)
{
	const struct rg_facts *facts = &decision->facts;
	struct rg_buf text = { .pool = pool };

	for (size_t i = 0; i < facts->names.count; i++) {
		const struct rg_fact *fact = rg_facts_find(facts, facts->names.at[i]);

		if (rg_text_after(fact->name, "job."))
			add_line(&text, "  %-25s%s", fact->name,
				 rg_list_join(pool, &fact->values, ", "));
	}
	if (text.size > 0)
		rg_buf_add_text(&text, "\n");
	add_table(&text, &decision->report, RG_TRACE);
	rg_buf_add_text(&text, "\n");
	return rg_buf_text(&text);
}

static json_t *list_json(const struct rg_list *list)
{
	json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++)
		rg_json_append(array, rg_json_from_text(list->at[i]));
	return array;
}

static json_t *job_json(const struct rg_facts *facts)
{
	json_t *job = json_object();

	for (size_t i = 0; i < facts->names.count; i++) {
		const struct rg_fact *fact = rg_facts_find(facts, facts->names.at[i]);
		const char *key = rg_text_after(fact->name, "job.");

		if (key)
			rg_json_put(job, key,
				    fact->listed ? list_json(&fact->values)
						 : rg_json_from_text(fact->values.at[0]));
	}
	return job;
}

static json_t *rule_json(struct rg_pool *pool, const struct rg_rule *rule)
{
	return rg_json_from_text(rule ? rg_spot_text(pool, rule->spot) : NULL);
}

const char *rg_outcome_json(struct rg_pool *pool, const struct rg_decision *decision)
{
	const struct rg_list reasons = rg_decision_notes(decision, RG_REFUSAL);
	const struct rg_list warnings = rg_decision_notes(decision, RG_WARNING);
	json_t *object = json_object();

	rg_json_put(object, "decision", rg_json_from_text(rg_decision_result(decision)));
	rg_json_put(object, "action", rg_json_from_text(rg_actions[decision->action].name));
	rg_json_put(object, "target",
		    rg_json_from_text(decision->target ? decision->target->name : NULL));
	rg_json_put(object, "role", rg_json_from_text(rg_decision_role(decision)));
	rg_json_put(object, "rule", rule_json(pool, decision->rule));
	rg_json_put(object, "nearest_rule", rule_json(pool, decision->nearest));
	rg_json_put(object, "reasons", list_json(&reasons));
	rg_json_put(object, "warnings", list_json(&warnings));
	rg_json_put(object, "job", job_json(&decision->facts));
	return rg_pool_format(pool, "%s\n", rg_json_line(pool, object));
}

int rg_outcome_status(const struct rg_decision *decision)
{
	if (decision->verdict == RG_PASS)
		return EX_OK;
	return decision->verdict == RG_DENY ? EX_NOPERM : EX_TEMPFAIL;
}

const char *rg_outcome_diagnostics(struct rg_pool *pool, const struct rg_report *report)
{
	struct rg_buf text = { .pool = pool };

	for (size_t i = 0; i < report->count; i++) {
		const struct rg_note *note = &report->notes[i];

		add_line(&text, "%s%s", note->spot.file ? "" : "runnergate: ",
			 rg_note_text(pool, note, note->weight == RG_WARNING ? "warning: " : ""));
	}
	return rg_buf_text(&text);
}

const char *rg_outcome_bad_config(struct rg_pool *pool, const struct rg_config *config)
{
	struct rg_buf text = { .pool = pool };

	add_line(&text, "runnergate: nothing is allowed until the configuration in %s is fixed",
		 config->site.config);
	rg_buf_add_text(&text, rg_outcome_diagnostics(pool, &config->report));
	return rg_buf_text(&text);
}
