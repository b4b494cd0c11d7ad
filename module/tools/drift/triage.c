/* Finds the cause of each change: from what the plan tells, and what differs since the last apply.
 */
#include "module/tools/drift/drift.h"

/* What else differs. No seal keeps a fingerprint of a single variable. */
static unsigned remaining_causes(const struct rg_since *since, bool explained)
{
	const bool versions = since->versions.count > 0;

	return (unsigned)(since->files.count > 0) << RG_CAUSE_CODE |
	       (unsigned)versions << RG_CAUSE_VERSION |
	       (unsigned)!(explained || versions || since->configuration) << RG_CAUSE_UNEXPLAINED;
}

static void add_finding(struct rg_pool *pool, struct rg_triage *triage, const json_t *change)
{
	const json_t *outside = json_object_get(change, "outside");
	struct rg_drift_finding finding = {
		.label = rg_json_string(change, "address"),
		.action = rg_json_string(change, "action"),
		.causes = (unsigned)(outside != NULL) << RG_CAUSE_OUTSIDE,
		.attributes = rg_json_to_list(pool, outside),
		.deleted = json_is_true(json_object_get(change, "deleted")),
		.source = rg_json_string(change, "follows"),
	};

	if (!json_is_true(json_object_get(change, "only_outside")) || !outside)
		finding.causes |= (unsigned)(finding.source != NULL) << RG_CAUSE_KNOCK_ON |
				  remaining_causes(&triage->since, finding.source != NULL);
	if (finding.label && finding.action)
		*RG_APPEND(pool, triage->findings, triage->count) = finding;
}

static void add_cautions(struct rg_pool *pool, struct rg_triage *triage,
			 const struct rg_saved_plan *saved)
{
	const struct rg_list *flags = &saved->plan.flags;

	if (rg_list_has(flags, "no-refresh") || rg_list_has(flags, "targeted")) {
		rg_list_add(pool, &triage->cautions,
			    "This plan skipped refresh or was targeted, so no cause can be told.");
		for (size_t i = 0; i < triage->count; i++)
			triage->findings[i] =
				(struct rg_drift_finding){ triage->findings[i].label,
							   triage->findings[i].action,
							   .causes = 1U << RG_CAUSE_UNKNOWN };
	}
	if (!saved->seal.body)
		rg_list_add(pool, &triage->cautions,
			    "This plan has no seal, so a skipped refresh or a changed variable "
			    "file would not show.");
	if (!triage->since.commit && triage->count > 0)
		rg_list_add(pool, &triage->cautions,
			    "Without --since, changes of code and versions count as unexplained.");
}

rg_error rg_triage_run(struct rg_pool *pool, struct rg_triage *triage,
		       const struct rg_saved_plan *saved, const struct rg_seal *applied)
{
	json_t *causes;
	json_t *change;
	rg_error problem;
	size_t index;

	*triage = (struct rg_triage){ .target = rg_json_string(saved->seal.body, "target") };
	if (rg_list_has(&saved->plan.flags, "errored"))
		return rg_error_of("the plan is from a run that failed; plan again");
	if ((problem = rg_since_compare(pool, &triage->since, saved, applied)) ||
	    (problem = rg_causes_find(pool, &saved->plan, &causes)))
		return problem;
	json_array_foreach(json_object_get(causes, "changes"), index, change)
		add_finding(pool, triage, change);
	triage->left_alone = rg_json_to_list(pool, json_object_get(causes, "left_alone"));
	add_cautions(pool, triage, saved);
	return RG_OK;
}
