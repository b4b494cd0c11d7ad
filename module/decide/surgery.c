#include "module/decide/surgery.h"

#include <runnergate/facts.h>

#include "loader/base/keyword.h"
#include "module/seal/surgery.h"

void rg_evaluation_describe_surgery(struct rg_evaluation *evaluation)
{
	const struct rg_surgery *surgery = evaluation->request->conclusions.surgery;
	struct rg_facts *facts = &evaluation->dispatch.facts;
	struct rg_surgery_labels labels;

	if (!surgery)
		return;
	labels = rg_surgery_label(evaluation->pool, surgery->call);
	rg_facts_set(facts, RG_FACT_SURGERY_SUBCOMMAND, surgery->call->subcommand->name);
	for (size_t i = 0; i < labels.addresses.count; i++)
		rg_facts_add(facts, RG_FACT_SURGERY_ADDRESSES, labels.addresses.at[i]);
}

/* An approve line without on= does not, and neither does one with a plugin of level 1. */
static bool gates_surgery(const struct rg_line *line)
{
	return line->phase == RG_APPROVE && rg_line_can_run_for(line, RG_SURGERY) &&
	       rg_keyword_find(RG_KEYWORDS_OF(&line->actions), rg_actions[RG_SURGERY].name);
}

bool rg_line_gates_only_surgery(const struct rg_line *line)
{
	return gates_surgery(line) &&
	       !rg_keyword_find(RG_KEYWORDS_OF(&line->actions), rg_actions[RG_APPLY].name);
}

static struct rg_stack find_gates(const struct rg_evaluation *evaluation)
{
	const struct rg_stack *stack = &evaluation->config->stack;
	struct rg_stack gates = { 0 };

	for (size_t i = 0; i < stack->count; i++)
		if (gates_surgery(&stack->lines[i]) &&
		    rg_line_covers(&stack->lines[i], evaluation->decision.target->name))
			*RG_APPEND(evaluation->pool, gates.lines, gates.count) = stack->lines[i];
	return gates;
}

static bool can_refuse(const struct rg_stack *gates)
{
	for (size_t i = 0; i < gates->count; i++)
		if (gates->lines[i].control != RG_CONTROL_OPTIONAL)
			return true;
	return false;
}

/* Invariant: what is approved is made here, from the verified job and the call that will run. */
static rg_error make_request(struct rg_evaluation *evaluation, struct rg_surgery *surgery)
{
	struct rg_facts *facts = &evaluation->dispatch.facts;
	struct rg_surgery_sources sources = { 0 };
	const struct rg_request_inputs inputs = {
		.pool = evaluation->pool,
		.target = surgery->target,
		.place = evaluation->request->conclusions.place,
		.job = facts,
		.call = surgery->call,
		.sources = &sources,
	};
	rg_error problem = surgery->gather(surgery, &sources);

	if (problem || (problem = rg_request_make(&inputs, &surgery->request)))
		return problem;
	rg_facts_set(facts, RG_FACT_SURGERY_DIGEST, surgery->request.digest);
	rg_facts_set(facts, RG_FACT_REQUEST_APPROVAL_FOLDER, sources.approval_folder);
	return RG_OK;
}

static rg_verdict ask(struct rg_evaluation *evaluation, struct rg_surgery *surgery,
		      const struct rg_stack *gates)
{
	rg_error problem;
	rg_verdict verdict;

	surgery->target = evaluation->decision.target;
	surgery->enforced = can_refuse(gates) && evaluation->request->enforcement == RG_ENFORCE_ALL;
	if ((problem = make_request(evaluation, surgery))) {
		rg_report_add(&evaluation->decision.report,
			      can_refuse(gates) ? RG_REFUSAL : RG_WARNING, gates->lines->location,
			      gates->lines->name, "this surgery cannot be approved: %s",
			      rg_error_text(problem));
		return can_refuse(gates) ? RG_DENY : RG_PASS;
	}
	evaluation->dispatch.stack = gates;
	verdict = rg_dispatch_phase(&evaluation->dispatch, RG_APPROVE);
	evaluation->dispatch.stack = &evaluation->config->stack;
	surgery->unapproved = verdict != RG_PASS;
	return verdict;
}

rg_verdict rg_evaluation_approve_surgery(struct rg_evaluation *evaluation)
{
	struct rg_surgery *surgery = evaluation->request->conclusions.surgery;
	const struct rg_stack gates = surgery ? find_gates(evaluation) : (struct rg_stack){ 0 };

	return surgery && gates.count > 0 ? ask(evaluation, surgery, &gates) : RG_PASS;
}
