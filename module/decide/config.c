#include "module/decide/config.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/crypto.h"
#include "loader/base/glob.h"
#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "loader/base/trusted.h"
#include "loader/dispatch.h"
#include "loader/load.h"
#include "module/platform/platform.h"
#include "module/seal/seal.h"

#define STACK RG_WHOLE_FILE("stack")
#define MAX_LOADS 3
#define DESCRIBE_SECONDS 10

rg_error rg_config_find_install(struct rg_install *install, struct rg_pool *pool,
				const char *folder)
{
	char path[PATH_MAX];
	struct stat status;

	*install = (struct rg_install){ .config = folder, .owner = geteuid() };
	if (!realpath("/proc/self/exe", path))
		return rg_error_new(pool, "cannot find the program's folder: %s; is /proc mounted?",
				    strerror(errno));
	install->home = rg_pool_string(pool, dirname(path));
	if (stat(folder, &status) != 0 || (*folder != '/' && !getcwd(path, sizeof(path))))
		return rg_error_new(pool,
				    "%s: %s; put a stack and rules there, or use --config DIR",
				    folder, strerror(errno));
	if (*folder != '/')
		install->config = rg_pool_format(pool, "%s/%s", path, folder);
	install->owner = status.st_uid;
	return RG_OK;
}

static struct rg_file read_stack(const struct rg_config *config)
{
	struct rg_pool *pool = config->report.pool;

	return rg_trusted_read(pool, config->install.owner,
			       rg_install_path(pool, &config->install, "stack"), RG_MAX_STACK_SIZE);
}

bool rg_config_stack_has_changed(const struct rg_config *config)
{
	const struct rg_file file = read_stack(config);

	return !file.data || !rg_text_is(config->stack_hash,
					 rg_sha256(config->report.pool, file.data, file.size));
}

/* Returns its checksum, or NULL. */
static const char *load_stack(struct rg_config *config)
{
	struct rg_pool *pool = config->report.pool;
	const struct rg_file file = read_stack(config);

	if (file.data)
		rg_stack_parse(&config->stack, &config->report, "stack", file.data, file.size);
	else
		rg_report_error(&config->report, STACK, "%s", file.problem);
	return file.data ? rg_sha256(pool, file.data, file.size) : NULL;
}

static void check_filters(struct rg_config *config, const struct rg_line *line)
{
	struct rg_pool *pool = config->report.pool;
	bool can_run = line->actions.count == 0;
	enum rg_action action;

	for (size_t i = 0; i < line->actions.count; i++) {
		rg_error problem = rg_action_parse(pool, line->actions.at[i], &action);

		if (!problem && action == RG_UNLOCK)
			problem = rg_error_of("to the stack, unlock is surgery; name that");
		if (problem)
			rg_report_error(&config->report, line->location, "on=: %s",
					rg_error_text(problem));
		can_run = can_run || problem || rg_line_can_run_for(line, action);
	}
	if (!can_run)
		rg_report_error(&config->report, line->location,
				"this line would never run: none of the actions in on= has %s; "
				"change the filter",
				line->phase == RG_AUTHORIZE || line->phase == RG_AUDIT
					? "a target"
					: "this phase");
	for (size_t i = 0; i < line->targets.count; i++)
		if (!config->rules.lacks_targets &&
		    !rg_rules_find_target(&config->rules, line->targets.at[i]))
			rg_report_error(
				&config->report, line->location, "target=: %s",
				rg_rules_no_target(pool, &config->rules, line->targets.at[i]));
}

/* With a role, a command can do whatever a line for that role's other actions was written to guard.
 */
static void extend_filter(struct rg_config *config, struct rg_line *line, enum rg_action run)
{
	const struct rg_keywords named = RG_KEYWORDS_OF(&line->actions);
	bool guards_role = false;

	for (enum rg_action action = 0; action < RG_ACTIONS; action++)
		guards_role |= rg_actions[action].role_kind == rg_actions[run].role_kind &&
			       rg_keyword_find(named, rg_actions[action].name);
	if (guards_role && !rg_keyword_find(named, rg_actions[run].name))
		rg_list_add(config->report.pool, &line->implied, rg_actions[run].name);
}

/* Ids are unique only within one platform, so the pins would mean nothing across two. */
static void check_issuers(struct rg_config *config)
{
	const char *first = NULL;

	for (size_t i = 0; i < config->stack.count; i++) {
		const struct rg_line *line = &config->stack.lines[i];
		const char *issuer = rg_pairs_get(&line->options, "issuer");

		if (line->phase != RG_AUTHENTICATE || !issuer)
			continue;
		if (first && !rg_text_is(issuer, first))
			rg_report_error(
				&config->report, line->location,
				"one configuration has one issuer; give this one a folder of "
				"its own");
		first = first ? first : issuer;
	}
}

static void check_identify(struct rg_config *config)
{
	for (size_t i = 0; i < config->stack.count; i++)
		if (config->stack.lines[i].phase == RG_IDENTIFY &&
		    config->stack.lines[i].control != RG_CONTROL_OPTIONAL)
			return;
	rg_report_error(&config->report, STACK,
			"no line identifies the job; add one such as `identify required github`");
}

/* If the installed plugin does not load, the line decides as ever and only the tools refuse. */
static void describe_by_name(struct rg_config *config, struct rg_line *line)
{
	if (line->phase == RG_IDENTIFY && line->level == 1 &&
	    rg_glob_match_any(rg_platforms_known_by_name, line->name) &&
	    !rg_config_describe(config->report.pool, config->install.config, line->name,
				&line->platform))
		line->simulates = true;
}

static void check_token_source(struct rg_config *config, const struct rg_line *line)
{
	const struct rg_line *source = rg_platform_line(&config->stack);

	if (!source || source->level < 2 || !source->serves_tokens)
		rg_report_error(&config->report, line->location,
				"token=platform needs an identify line whose plugin describes a "
				"platform and fetches its tokens; name another source");
	else if (!rg_pairs_get(&line->options, "audience"))
		rg_report_error(&config->report, line->location, "token=platform needs audience=");
}

/* Where ids are numbers, anything else is a typo, which would make a `deny` miss. */
static void check_ids(struct rg_config *config)
{
	const struct rg_platform *platform = rg_platform_of(&config->stack);

	for (size_t i = 0; i < config->rules.pin_count; i++) {
		const struct rg_pin *pin = config->rules.pins[i];
		const char *fact = pin->is_owner ? RG_FACT_JOB_OWNER_ID : RG_FACT_JOB_REPOSITORY_ID;

		if ((rg_platform_claim(platform, fact)->flags & RG_CLAIM_DIGITS) &&
		    (!rg_text_made_of(pin->id, RG_DIGITS) || *pin->id == '0'))
			rg_report_error(&config->report, pin->location,
					"a name needs its numeric id; write `%s %s id NUMBER`",
					pin->is_owner ? "owner" : "repository", pin->name);
	}
}

/* Adds the target's roles of the line's plugin. */
static void assign_target(struct rg_pool *pool, struct rg_roles *assigned,
			  const struct rg_line *line, const struct rg_target *target)
{
	for (size_t kind = 0; kind < RG_ROLE_KINDS; kind++)
		for (size_t i = 0; i < target->roles[kind].count; i++)
			if (rg_text_is(target->roles[kind].at[i].plugin, line->name))
				*RG_APPEND(pool, assigned->at, assigned->count) =
					target->roles[kind].at[i];
}

/* One plugin's issue lines, while roles are assigned to them. */
struct issuer {
	const struct rg_line *first;
	unsigned *covered_by; /* for each target, the number of the latest such line, or 0 */
};

static const struct issuer *find_issuer(struct rg_config *config, struct rg_map *issuers,
					const struct rg_line *line)
{
	struct rg_pool *pool = config->report.pool;
	struct issuer *issuer = rg_map_entry(pool, issuers, line->name, sizeof(*issuer));

	if (issuer->first)
		return issuer;
	issuer->first = line;
	issuer->covered_by = rg_pool_alloc(pool, config->rules.target_count, sizeof(unsigned));
	return issuer;
}

static void assign_line(struct rg_config *config, struct rg_roles *assigned,
			const struct rg_line *line, const struct issuer *issuer)
{
	static const char *const every[] = { "*", NULL };

	for (const char *const *glob = line->targets.count > 0 ? line->targets.at : every; *glob;
	     glob++) {
		const struct rg_target *target = NULL;

		while ((target = rg_rules_next_target(&config->rules, *glob, target))) {
			unsigned *by = &issuer->covered_by[target - config->rules.targets];

			if (*by != line->location.line)
				assign_target(config->report.pool, assigned, line, target);
			*by = line->location.line;
		}
	}
}

/*
 * For each line, the roles that it checks: those of the targets in its filter, so that a line for
 * each team costs no more than one for all. A role in no filter goes to its plugin's first line.
 */
static struct rg_roles *assign_roles(struct rg_config *config)
{
	const struct rg_rules *rules = &config->rules;
	const struct rg_stack *stack = &config->stack;
	struct rg_pool *pool = config->report.pool;
	struct rg_roles *assigned = rg_pool_alloc(pool, stack->count, sizeof(*assigned));
	struct rg_map issuers = { 0 };

	for (size_t i = 0; i < stack->count; i++)
		if (stack->lines[i].phase == RG_ISSUE)
			assign_line(config, &assigned[i], &stack->lines[i],
				    find_issuer(config, &issuers, &stack->lines[i]));
	for (size_t i = 0; i < stack->count; i++) {
		const struct issuer *issuer = rg_map_get(&issuers, stack->lines[i].name);

		if (!issuer || issuer->first != &stack->lines[i])
			continue;
		for (size_t j = 0; j < rules->target_count; j++)
			if (issuer->covered_by[j] == 0)
				assign_target(pool, &assigned[i], issuer->first,
					      &rules->targets[j]);
	}
	return assigned;
}

static void check_issued(struct rg_config *config, const struct rg_map *plugins,
			 const struct rg_roles *roles)
{
	for (size_t i = 0; i < roles->count; i++)
		if (!rg_map_get(plugins, roles->at[i].plugin))
			rg_report_error(
				&config->report, roles->at[i].location,
				"no line of the stack issues %s roles; add `issue required %s`",
				roles->at[i].plugin, roles->at[i].plugin);
}

static void check_roles(struct rg_config *config)
{
	struct rg_map plugins = { 0 };

	for (size_t i = 0; i < config->stack.count; i++)
		if (config->stack.lines[i].takes_role)
			rg_map_put(config->report.pool, &plugins, config->stack.lines[i].name,
				   &config->stack.lines[i]);
	for (size_t i = 0; i < config->rules.target_count; i++)
		for (size_t kind = 0; kind < RG_ROLE_KINDS; kind++)
			check_issued(config, &plugins, &config->rules.targets[i].roles[kind]);
}

static void load_seal_key(struct rg_config *config)
{
	struct rg_seal_key *key = &config->rules.seal_key;
	struct rg_pool *pool = config->report.pool;
	struct rg_file file;

	if (!key->variable)
		return;
	file = rg_trusted_read(pool, config->install.owner,
			       rg_install_path(pool, &config->install, key->path), 64 * RG_KIB);
	key->public_pem = file.data;
	if (!file.data)
		rg_report_error(&config->report, key->location, "%s", file.problem);
	else if (!rg_seal_key_is_public(file.data))
		rg_report_error(&config->report, key->location,
				"%s is not a public key alone, of at least 2048 bits if RSA; make "
				"it with `openssl pkey -pubout`",
				key->path);
}

static void load(struct rg_config *config, int64_t deadline)
{
	const char *checksums = config->stack_hash = load_stack(config);

	rg_rules_load(&config->rules, &config->install, &config->report);
	load_seal_key(config);
	if (!checksums)
		return;
	checksums = rg_pool_format(config->report.pool, "%s  stack\n%s", checksums,
				   config->rules.checksums);
	config->hash = rg_sha256(config->report.pool, checksums, strlen(checksums));
	rg_stack_validate(&config->stack, assign_roles(config), &config->install, deadline,
			  &config->report);
	for (size_t i = 0; i < config->stack.count; i++) {
		describe_by_name(config, &config->stack.lines[i]);
		if (rg_line_asks_platform(&config->stack.lines[i]))
			check_token_source(config, &config->stack.lines[i]);
		check_filters(config, &config->stack.lines[i]);
		extend_filter(config, &config->stack.lines[i], RG_RUN_PLAN);
		extend_filter(config, &config->stack.lines[i], RG_RUN_APPLY);
	}
	check_roles(config);
	check_issuers(config);
	check_identify(config);
	check_ids(config);
}

/* Where the links lead for now, or "". */
static const char *real_stack_path(struct rg_pool *pool, const struct rg_install *install)
{
	const char *path = rg_file_resolve(pool, rg_install_path(pool, install, "stack"));

	return path ? path : "";
}

/*
 * Kubernetes updates all files at once, by turning a link. One version's stack with the next one's
 * rules could allow what neither version does, so a load that straddles the turn is done again.
 */
static void load_one_version(struct rg_config *config, int64_t deadline)
{
	const struct rg_config empty = *config;
	struct rg_pool *pool = config->report.pool;

	for (int i = 0; i < MAX_LOADS; i++) {
		const char *before = real_stack_path(pool, &config->install);

		load(config, deadline);
		if (rg_text_is(before, real_stack_path(pool, &config->install)))
			return;
		*config = empty;
	}
	rg_report_error(&config->report, RG_NOWHERE,
			"%s was replaced each time that it was read; try again once it is at rest",
			config->install.config);
}

bool rg_config_load(struct rg_config *config, struct rg_pool *pool, const char *folder,
		    int64_t deadline)
{
	rg_error problem;

	*config = (struct rg_config){ .report = { .pool = pool } };
	problem = rg_config_find_install(&config->install, pool, folder);
	if (!problem)
		problem = rg_error_of(
			rg_trusted_resolve(pool, config->install.owner, config->install.config)
				.problem);
	if (problem)
		rg_report_error(&config->report, RG_NOWHERE, "%s", rg_error_text(problem));
	else
		load_one_version(config, deadline);
	rg_report_sort(&config->report);
	return config->report.refusals == 0;
}

struct search {
	const char *folder;
	struct rg_line line;
};

/* The plugin folder comes first, so that a broken stack cannot change how a job is stopped. */
static bool find_plugin(struct rg_config *config, struct rg_line *line)
{
	if (access(rg_pool_format(config->report.pool, "%s/plugins/%s.so", config->install.home,
				  line->name),
		   F_OK) == 0)
		return true;
	load_stack(config);
	for (size_t i = 0; i < config->stack.count && !line->path; i++)
		if (config->stack.lines[i].phase == RG_IDENTIFY &&
		    rg_text_is(config->stack.lines[i].name, line->name))
			line->path = config->stack.lines[i].path;
	return line->path != NULL;
}

static void describe_in_child(void *context, struct rg_buf *outbox)
{
	struct search *search = context;
	struct rg_config config = { .report.pool = outbox->pool };
	struct rg_report failure = { .pool = outbox->pool };
	rg_error problem = rg_config_find_install(&config.install, outbox->pool, search->folder);
	const struct rg_plugin *plugin = NULL;

	if (clearenv() != 0)
		rg_pool_exhausted();
	if (!config.install.home)
		rg_report_error(&failure, RG_NOWHERE, "%s", rg_error_text(problem));
	else if (find_plugin(&config, &search->line))
		plugin = rg_plugin_load(&config.install, &search->line, &failure);
	if (plugin)
		rg_platform_post(outbox, plugin);
	rg_answer_post_notes(outbox, &failure);
}

rg_error rg_config_describe(struct rg_pool *pool, const char *folder, const char *name,
			    const struct rg_platform **platform)
{
	struct search search = { folder, { .name = name } };
	struct rg_facts members = { .pool = pool };
	struct rg_reply reply;
	rg_error problem;

	*platform = NULL;
	if (!rg_name_is_valid(name))
		return RG_OK;
	reply = rg_child_run(pool, describe_in_child, &search,
			     rg_clock_deadline(DESCRIBE_SECONDS, RG_NEVER));
	if (reply.fault)
		return rg_error_new(pool, "the plugin %s while it was being loaded",
				    rg_error_text(reply.fault));
	for (size_t i = 0; i < reply.count; i++) {
		if (reply.messages[i].kind != RG_SENT_PLATFORM)
			return rg_error_of(reply.messages[i].value);
		rg_facts_add(&members, reply.messages[i].name, reply.messages[i].value);
	}
	problem = rg_platform_read(&members, &search.line);
	*platform = search.line.platform;
	return problem;
}

/* An action without a target has no role in any cloud, so it keeps no cloud's credentials. */
bool rg_line_conceals_from(const struct rg_line *line, const struct rg_target *target)
{
	return !line->takes_role || !target ||
	       rg_roles_find(&target->roles[RG_PLAN_ROLE], line->name) ||
	       rg_roles_find(&target->roles[RG_APPLY_ROLE], line->name);
}
