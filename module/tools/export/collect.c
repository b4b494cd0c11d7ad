/* Finds the roles, and for each the rules that lead to it. */
#include <runnergate/facts.h>
#include <string.h>
#include <sys/param.h>

#include "loader/base/buf.h"
#include "loader/base/clock.h"
#include "loader/base/keyword.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "loader/dispatch.h"
#include "module/rules/condition.h"
#include "module/rules/deny.h"
#include "module/tools/export/export.h"

struct collector {
	struct rg_export *export;
	struct rg_map policies; /* by identity, in which no cloud minds the case */
	struct rg_map bindings; /* those that were seen, and their rules */
	struct rg_map options;	/* as the plugin gave them, by options_key */
};

/* Places in an array. */
struct places {
	size_t *at;
	size_t count;
};

/* One target's use of a role, through one line of the stack. */
struct use {
	const struct rg_target *target;
	/* Found beforehand, so that no target costs a pass over the rest. */
	const struct rg_rule_set *rules;
	const struct rg_line_set *lines;
	const struct places *denials;
	enum rg_role_kind role_kind;
	const struct rg_role *role;
	struct rg_facts options;
};

static const char *option_text(struct rg_pool *pool, const struct rg_facts *options,
			       const char *name)
{
	const struct rg_fact *option = rg_facts_find(options, name);

	return option ? rg_list_join(pool, &option->values, " ") : "";
}

/* An ARN says where its role is. A Vault role's name does not. */
static const char *mount_of(struct rg_pool *pool, const struct rg_facts *options)
{
	const char *place = rg_pool_format(
		pool, "%s/ %s/ %s/ ", option_text(pool, options, "address"),
		option_text(pool, options, "namespace"), option_text(pool, options, "mount"));

	return rg_text_replace(pool, place, "// ", "/ ");
}

static const char *identity(struct rg_pool *pool, const struct use *use)
{
	return rg_pool_format(pool, "%s%s", mount_of(pool, &use->options), use->role->name);
}

/* In Vault and GCP it is this place, and not the role, that says which issuer is trusted. */
static const char *login_place(struct rg_pool *pool, const struct rg_facts *options)
{
	return rg_pool_format(pool, "%s%s", mount_of(pool, options), rg_gcp_pool(pool, options));
}

const char *rg_subject_neighbour(const struct rg_export *export, const struct rg_subject *subject)
{
	const struct rg_role_policy *policy =
		rg_map_get(&export->unbrokered, login_place(export->pool, &subject->options));

	return policy ? policy->unbrokered : NULL;
}

static struct rg_role_policy *find_or_add_policy(struct collector *collector, const struct use *use)
{
	struct rg_export *export = collector->export;
	const char *key = identity(export->pool, use);
	struct rg_role_policy *policy =
		rg_map_entry(export->pool, &collector->policies, key, sizeof(*policy));

	if (!policy->name) {
		*policy = (struct rg_role_policy){ .name = use->role->name,
						   .role = use->role,
						   .options = use->options };
		*RG_APPEND(export->pool, export->policies, export->count) = policy;
	}
	if (!rg_text_is(option_text(export->pool, &policy->options, "policy"),
			option_text(export->pool, &use->options, "policy")))
		rg_report_error(export->report, use->role->location,
				"this role has other policies at %s; give each set its own role",
				rg_location_text(export->pool, policy->role->location));
	return policy;
}

static void add_binding(struct collector *collector, struct rg_role_policy *policy,
			struct rg_binding binding)
{
	const struct rg_export *export = collector->export;
	const char *rule =
		rg_pool_format(export->pool, "%p %p", (void *)policy, (const void *)binding.rule);

	if (policy->rule_count > RG_MAX_GIVING_RULES ||
	    !rg_map_add(export->pool, &collector->bindings,
			rg_pool_format(export->pool, "%s %s %s", rule, binding.repository->id,
				       binding.audience)) ||
	    !rg_binding_translate(export, policy, &binding))
		return;
	*RG_APPEND(export->pool, policy->bindings, policy->count) = binding;
	if (rg_map_add(export->pool, &collector->bindings, rule) &&
	    ++policy->rule_count > RG_MAX_GIVING_RULES)
		rg_report_error(export->report, policy->role->location,
				"more than 1,000 rules give this role; use several roles");
}

enum reach {
	SPARES,	    /* the denial takes nothing of the role from the repository */
	TAKES_PART, /* some of its actions, or from some jobs */
	TAKES_ALL,
};

/* A missing fact matches a denial, so a job of which only the repository is known stands for all.
 */
static enum reach reach_of(const struct rg_export *export, const struct use *use,
			   const struct rg_pin *repository, size_t place)
{
	struct rg_rules alone = export->config->rules;
	struct rg_facts facts = { .pool = export->pool };
	struct rg_question question = { .rules = &alone, .facts = &facts, .target = use->target };
	bool some = false;
	bool all = true;

	alone.denials += place;
	alone.denial_count = 1;
	rg_facts_set(&facts, RG_FACT_JOB_REPOSITORY, repository->name);
	rg_facts_set(&facts, RG_FACT_JOB_REPOSITORY_ID, repository->id);
	for (question.action = 0; question.action < RG_ACTIONS; question.action++) {
		if (rg_actions[question.action].role_kind != use->role_kind)
			continue;
		if (rg_denials_match(&question))
			some = true;
		else
			all = false;
	}
	for (size_t i = 0; i < alone.denials->count; i++)
		if (alone.denials->conditions[i].test != RG_CONDITION_REPOSITORY)
			all = all && rg_condition_is_open(&alone.denials->conditions[i]);
	if (!some)
		return SPARES;
	return all ? TAKES_ALL : TAKES_PART;
}

/* True if one takes the whole role. Otherwise those that take a part of it are gaps. */
static bool weigh_denials(const struct rg_export *export, struct rg_role_policy *policy,
			  const struct use *use, const struct rg_pin *repository)
{
	const struct places *denials = use->denials;
	struct places partial = { 0 };

	for (size_t i = 0; i < denials->count; i++) {
		const enum reach reach = reach_of(export, use, repository, denials->at[i]);

		if (reach == TAKES_ALL)
			return true;
		if (reach == TAKES_PART)
			*RG_APPEND(export->pool, partial.at, partial.count) = denials->at[i];
	}
	for (size_t i = 0; i < partial.count; i++)
		rg_role_policy_add_denial_gap(export, policy,
					      &export->config->rules.denials[partial.at[i]]);
	return false;
}

static bool serves(const struct rg_line *line, const struct use *use)
{
	bool for_role_kind = line->actions.count == 0;

	for (enum rg_action action = 0; action < RG_ACTIONS; action++)
		for_role_kind = for_role_kind || (rg_actions[action].role_kind == use->role_kind &&
						  rg_keyword_find(RG_KEYWORDS_OF(&line->actions),
								  rg_actions[action].name));
	return for_role_kind && line->control != RG_CONTROL_OPTIONAL;
}

static bool is_wanted(const struct rg_export *export, const struct rg_role_policy *policy)
{
	for (size_t kind = 0; export->chosen && kind < RG_ROLE_KINDS; kind++) {
		const struct rg_role *role =
			rg_roles_find(&export->chosen->roles[kind], export->plugin);

		if (role && rg_text_is_folded(role->name, policy->name))
			return true;
	}
	return !export->chosen;
}

/* Every rule that gives a role also allows `read`, so the apply job's init has the plan role. */
static void add_jobs(struct collector *collector, struct rg_role_policy *policy,
		     const struct use *use)
{
	struct rg_export *export = collector->export;
	const struct rg_rules *rules = &export->config->rules;
	const struct rg_target *target = use->target;
	struct rg_binding binding = {
		.repository = rg_map_get(&rules->repositories, target->repository),
		.owner = rg_map_get(&rules->owners,
				    rg_repository_owner(export->pool, target->repository)),
		.audience = option_text(export->pool, &use->options, "audience"),
	};

	policy->unbrokered = target->name;
	rg_map_put(export->pool, &export->unbrokered, login_place(export->pool, &use->options),
		   policy);
	if (!is_wanted(export, policy))
		return;
	if (weigh_denials(export, policy, use, binding.repository)) {
		policy->denied = true;
		return;
	}
	for (size_t i = 0; i < use->rules->count; i++) {
		binding.rule = use->rules->at[i];
		if (binding.rule->role_kind >= use->role_kind)
			add_binding(collector, policy, binding);
	}
	for (size_t i = 0; i < use->lines->count; i++) {
		const struct rg_line *line = use->lines->at[i];
		const enum rg_phase last =
			use->role_kind == RG_APPLY_ROLE ? RG_REVIEW : RG_AUTHORIZE;

		if (line->phase >= RG_AUTHORIZE && line->phase <= last && serves(line, use))
			rg_role_policy_add_line_gap(export, policy, line);
	}
}

static void add_subject(struct rg_pool *pool, struct rg_role_policy *policy, const struct use *use)
{
	*RG_APPEND(pool, policy->subjects, policy->subject_count) = (struct rg_subject){
		.text = rg_pool_format(pool, "target:%s:role:%s", use->target->name,
				       rg_role_kinds[use->role_kind]),
		.target = use->target,
		.role_kind = use->role_kind,
		.role = use->role,
		.options = use->options,
	};
}

static void add_use(struct collector *collector, const struct use *use)
{
	struct rg_pool *pool = collector->export->pool;
	const char *seconds = rg_facts_one(&use->options, "lifetime");
	const char *longest = rg_facts_one(&use->options, "max-lifetime");
	struct rg_role_policy *policy = find_or_add_policy(collector, use);
	int64_t lifetime;

	policy->applies = policy->applies || use->role_kind == RG_APPLY_ROLE;
	if (seconds && rg_value_number(seconds, &lifetime))
		policy->lifetime = MAX(policy->lifetime, lifetime);
	if (longest && rg_value_number(longest, &lifetime))
		policy->max_lifetime = MAX(policy->max_lifetime, lifetime);
	if (policy->targets.count == 0 ||
	    policy->targets.at[policy->targets.count - 1] != use->target->name)
		rg_list_add(pool, &policy->targets, use->target->name);
	if (use->target->broker)
		add_subject(pool, policy, use);
	else
		add_jobs(collector, policy, use);
}

/* Plain text, which a plugin is given as it was written, and which often varies by team. */
static bool is_verbatim(const char *option)
{
	static const char *const names[] = { "role",	     "audience", "policy",
					     "subscription", "region",	 "mount",
					     "namespace",    "provider", "tenant" };

	return rg_keyword_find(RG_KEYWORDS(names), option) != NULL;
}

static void add_to_key(struct rg_buf *key, const struct rg_pairs *given)
{
	for (size_t i = 0; i < given->count; i++)
		rg_buf_format(key, "\n%s=%s", given->at[i].key,
			      is_verbatim(given->at[i].key) ? "" : given->at[i].value);
}

/* Uses with the same key differ in verbatim values only, whichever lines they go through. */
static const char *options_key(struct rg_pool *pool, const struct rg_line *line,
			       const struct rg_role *role)
{
	struct rg_buf key = { .pool = pool };

	rg_buf_add_text(&key, line->path ? line->path : line->name);
	add_to_key(&key, &line->options);
	add_to_key(&key, &role->options);
	return rg_buf_text(&key);
}

/* The defaults are the plugin's, so it is asked. That costs a process, so its answer is kept. */
static const struct rg_facts *ask_plugin(struct collector *collector, const struct rg_line *line,
					 const struct rg_role *role)
{
	const struct rg_export *export = collector->export;
	const struct rg_dispatch run = { .install = &export->config->install,
					 .report = export->report,
					 .deadline = RG_NEVER };
	const char *key = options_key(export->pool, line, role);
	struct rg_facts *answer = rg_map_get(&collector->options, key);

	if (!answer) {
		answer = rg_pool_alloc(export->pool, 1, sizeof(*answer));
		*answer = rg_dispatch_options(&run, line, role);
		rg_map_put(export->pool, &collector->options, key, answer);
	}
	return answer;
}

static void add_verbatim(struct rg_facts *options, const struct rg_pairs *given)
{
	for (size_t i = 0; i < given->count; i++)
		if (is_verbatim(given->at[i].key))
			rg_facts_add(options, given->at[i].key, given->at[i].value);
}

/* Empty if the plugin failed. */
static struct rg_facts options_of(struct collector *collector, const struct rg_line *line,
				  const struct rg_role *role)
{
	const struct rg_facts *answer = ask_plugin(collector, line, role);
	struct rg_facts options = { .pool = collector->export->pool };

	if (answer->names.count == 0)
		return options;
	add_verbatim(&options, &line->options);
	add_verbatim(&options, &role->options);
	for (size_t i = 0; i < answer->names.count; i++) {
		const struct rg_fact *option = rg_facts_find(answer, answer->names.at[i]);

		if (rg_facts_find(&options, option->name))
			continue;
		for (size_t j = 0; j < option->values.count; j++)
			rg_facts_add(&options, option->name, option->values.at[j]);
	}
	return options;
}

static void add_role(struct collector *collector, struct use use)
{
	const struct rg_export *export = collector->export;
	bool issued = false;

	use.role = rg_roles_find(&use.target->roles[use.role_kind], export->plugin);
	for (size_t i = 0; use.role && i < use.lines->count; i++) {
		const struct rg_line *line = use.lines->at[i];

		if (!line->takes_role || !rg_text_is(line->name, export->plugin) ||
		    !serves(line, &use))
			continue;
		issued = true;
		use.options = options_of(collector, line, use.role);
		if (use.options.names.count > 0)
			add_use(collector, &use);
	}
	if (use.role && !issued)
		rg_report_error(export->report, use.role->location,
				"no line of the stack issues this role for %s; widen a filter",
				use.target->name);
}

static void add_place(struct rg_pool *pool, struct places *places, size_t place)
{
	if (places->count == 0 || places->at[places->count - 1] != place)
		*RG_APPEND(pool, places->at, places->count) = place;
}

/* Those that a filter names. An empty filter names them all. */
static struct places targets_named(const struct rg_export *export, const struct rg_list *globs)
{
	const struct rg_rules *rules = &export->config->rules;
	struct places found = { 0 };

	for (size_t i = 0; i < MAX(globs->count, 1); i++) {
		const char *glob = globs->count > 0 ? globs->at[i] : "*";
		const struct rg_target *target = NULL;

		while ((target = rg_rules_next_target(rules, glob, target)))
			add_place(export->pool, &found, (size_t)(target - rules->targets));
	}
	return found;
}

static const char *id_of(const struct rg_export *export, const char *repository)
{
	const struct rg_pin *pin = rg_map_get(&export->config->rules.repositories, repository);

	return pin ? pin->id : NULL;
}

/* From a repository's id to the places of its targets. */
static struct rg_map targets_by_id(const struct rg_export *export)
{
	const struct rg_rules *rules = &export->config->rules;
	struct rg_map owned = { 0 };

	for (size_t i = 0; i < rules->target_count; i++) {
		const char *id = id_of(export, rules->targets[i].repository);

		add_place(export->pool,
			  rg_map_entry(export->pool, &owned, id, sizeof(struct places)), i);
	}
	return owned;
}

/* At least those that it touches. */
static struct places targets_near(const struct rg_export *export, const struct rg_map *owned,
				  const struct rg_rule *denial)
{
	const struct rg_condition *names = rg_rule_condition(denial, RG_CONDITION_REPOSITORY);
	struct places found = { 0 };

	if (!names || strchr(rg_list_join(export->pool, &names->values, ""), '*'))
		return targets_named(export, &denial->targets);
	for (size_t i = 0; i < names->values.count; i++) {
		const struct places *own = rg_map_get(owned, id_of(export, names->values.at[i]));

		for (size_t j = 0; own && j < own->count; j++)
			add_place(export->pool, &found, own->at[j]);
	}
	return found;
}

/* The denials that may bear on each target, in their order. */
static const struct places *index_denials(const struct rg_export *export)
{
	const struct rg_rules *rules = &export->config->rules;
	const struct rg_map owned = targets_by_id(export);
	struct places *denials = rg_pool_alloc(export->pool, rules->target_count, sizeof(*denials));

	for (size_t i = 0; i < rules->denial_count; i++) {
		const struct places targets = targets_near(export, &owned, &rules->denials[i]);

		for (size_t j = 0; j < targets.count; j++)
			add_place(export->pool, &denials[targets.at[j]], i);
	}
	return denials;
}

void rg_role_policies_collect(struct rg_export *export)
{
	const struct rg_rules *rules = &export->config->rules;
	const struct rg_rule_set *sets = rg_rules_index(export->pool, rules);
	const struct rg_line_set *lines =
		rg_lines_index(export->pool, rules, &export->config->stack);
	const struct places *denials = index_denials(export);
	struct collector collector = { .export = export, .policies = { .ignore_case = true } };

	for (size_t i = 0; i < rules->target_count; i++) {
		struct use use = { .target = &rules->targets[i],
				   .rules = &sets[i],
				   .lines = &lines[i],
				   .denials = &denials[i] };

		for (use.role_kind = RG_PLAN_ROLE; use.role_kind < RG_ROLE_KINDS; use.role_kind++)
			add_role(&collector, use);
	}
}
