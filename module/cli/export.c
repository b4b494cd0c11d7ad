#include <stdio.h>
#include <sysexits.h>

#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "module/broker/keys.h"
#include "module/broker/settings.h"
#include "module/cli/cli.h"
#include "module/decide/outcome.h"
#include "module/platform/output.h"
#include "module/tools/export/export.h"

#define FORMAT_VERSION 1
#define BROKER_FILE RG_WHOLE_FILE(RG_BROKER_FILE)
#define BY_HAND "add `broker yes` to the target, or write the trust by hand, as clouds.md shows"

typedef json_t *renderer(const struct rg_export *export, struct rg_role_policy *policy);

static const struct cloud {
	const char *name; /* also its plugin's */
	renderer *render; /* NULL if the rules are not translated for it */
	renderer *render_brokered;
	json_t *(*providers)(const struct rg_export *export); /* or NULL */
} clouds[] = {
	{ "aws", rg_export_aws, rg_export_aws_brokered, NULL },
	{ "vault", rg_export_vault, rg_export_vault_brokered, NULL },
	{ "gcp", NULL, rg_export_gcp, rg_export_gcp_providers },
	{ "azure", NULL, rg_export_azure, NULL },
};

struct selection {
	const struct cloud *cloud;
	const char *target;
	const char *role;
};

/* Reports every error, and a file that names no issuer. */
static bool load_broker(struct rg_broker_settings *settings, const struct rg_install *install,
			struct rg_report *report)
{
	const size_t earlier = report->refusals;

	rg_broker_settings_load(settings, install, report);
	if (report->refusals == earlier && !settings->issuer)
		rg_report_error(
			report, BROKER_FILE,
			"%s/" RG_BROKER_FILE " %s, so the broker's issuer is not known; give "
			"--config the broker's own folder",
			install->config, settings->exists ? "has no issuer line" : "is missing");
	return report->refusals == earlier;
}

static json_t *describe_gaps(const struct rg_export *export, const struct rg_role_policy *policy)
{
	json_t *gaps = rg_json_array(export->pool);

	for (size_t i = 0; i < policy->gap_count; i++) {
		const struct rg_gap *gap = &policy->gaps[i];
		const char *text =
			rg_pool_format(export->pool, "%s: %s", gap->condition, gap->consequence);
		json_t *object = rg_json_object(export->pool);

		rg_role_policy_warn(export, policy,
				    rg_pool_format(export->pool, "%s %s", gap->key, text),
				    gap->location, text);
		rg_json_put_text(object, "rule", rg_location_text(export->pool, gap->rule));
		rg_json_put_text(object, "condition", gap->condition);
		rg_json_put_text(object, "leaves_open", gap->consequence);
		rg_json_append(gaps, object);
	}
	return gaps;
}

/* What a person should read is also reported, since the JSON may go down a pipe. */
static json_t *describe(const struct rg_export *export, const struct cloud *cloud,
			struct rg_role_policy *policy)
{
	const char *mount = rg_facts_one(&policy->options, "mount");
	renderer *render = policy->unbrokered ? cloud->render : cloud->render_brokered;
	json_t *object = rg_json_object(export->pool);

	rg_json_put_text(object, "kind",
			 rg_role_kinds[policy->applies ? RG_APPLY_ROLE : RG_PLAN_ROLE]);
	rg_json_put_list(object, "targets", &policy->targets);
	if (!policy->unbrokered)
		rg_json_put_text(object, "issuer", export->broker_issuer);
	if (rg_facts_one(&policy->options, "lifetime"))
		rg_json_put_integer(object, "lifetime", policy->lifetime);
	if (mount)
		rg_json_put_text(object, "path",
				 rg_text_replace(export->pool,
						 rg_pool_format(export->pool, "auth/%s/role/%s",
								mount, policy->name),
						 "//", "/"));
	rg_json_put(object, "trust", render(export, policy));
	rg_json_put(object, "gaps", describe_gaps(export, policy));
	if (policy->unbrokered && policy->count == 0)
		rg_role_policy_add_caution(export, policy, "%s this role, so it admits nobody",
					   policy->denied ? "a deny takes away" : "no rule gives");
	for (size_t i = 0; i < policy->cautions.count; i++)
		rg_role_policy_warn(export, policy, policy->cautions.at[i], policy->role->location,
				    policy->cautions.at[i]);
	rg_json_put_list(object, "cautions", &policy->cautions);
	return object;
}

static bool is_chosen(const struct rg_role_policy *policy, const struct selection *selection)
{
	return (!selection->target || rg_list_has(&policy->targets, selection->target)) &&
	       (!selection->role || rg_text_is_folded(policy->name, selection->role));
}

/* The file `broker` is read only for a role that needs it. */
static void find_broker_issuer(struct rg_export *export, const struct selection *selection)
{
	struct rg_broker_settings settings;

	for (size_t i = 0; i < export->count; i++) {
		if (export->policies[i]->unbrokered || !is_chosen(export->policies[i], selection))
			continue;
		if (load_broker(&settings, &export->config->install, export->report))
			export->broker_issuer = settings.issuer;
		return;
	}
}

/* Says why, if not. */
static bool can_describe(const struct rg_export *export, const struct cloud *cloud,
			 const struct rg_role_policy *policy)
{
	if (!policy->unbrokered)
		return export->broker_issuer != NULL;
	if (policy->subject_count > 0)
		rg_report_error(export->report, policy->subjects[0].role->location,
				"%s has a broker and shares the role %s with %s, which has none, "
				"so a job could take the role and skip the broker; give each its "
				"own role",
				policy->subjects[0].target->name, policy->name, policy->unbrokered);
	else if (!cloud->render)
		rg_role_policy_warn(export, policy, "left out", policy->role->location,
				    rg_pool_format(export->pool,
						   "left out, since %s has no broker; " BY_HAND,
						   policy->unbrokered));
	return policy->subject_count == 0 && cloud->render;
}

/* A broker's roles trust the broker, so only the others depend on the description. */
static bool is_translatable(const struct rg_export *export, const struct rg_role_policy *policy)
{
	const char *lacking = NULL;

	if (!*export->issuer)
		lacking = "its issuer, and no authenticate line has issuer=";
	else if (!export->id_claim)
		lacking = "a claim with the repository's id";
	else if (!export->platform->subjects && rg_text_is(export->plugin, "aws"))
		lacking = "the form of its sub claim, which is all that AWS can test";
	if (lacking && policy->unbrokered)
		rg_report_error(export->report, policy->role->location,
				"the %s plugin does not name %s; write this role's trust by hand, "
				"or give its targets `broker yes`",
				export->platform->name, lacking);
	return !lacking || !policy->unbrokered;
}

/* NULL after an error. A chosen target's role still has the bindings of its other targets. */
static json_t *build(struct rg_export *export, const struct selection *selection)
{
	json_t *document = rg_json_object(export->pool);
	json_t *roles = rg_json_object(export->pool);
	bool all_brokered = true;

	if (selection->target)
		export->chosen = rg_rules_target_named(&export->config->rules, selection->target);
	rg_role_policies_collect(export);
	find_broker_issuer(export, selection);
	for (size_t i = 0; i < export->count; i++) {
		struct rg_role_policy *policy = export->policies[i];

		if (!is_chosen(policy, selection) ||
		    !can_describe(export, selection->cloud, policy) ||
		    !is_translatable(export, policy))
			continue;
		all_brokered = all_brokered && !policy->unbrokered;
		if (json_object_get(roles, policy->name))
			rg_report_error(export->report, policy->role->location,
					"%s is also the name of a role in another Vault or mount; "
					"rename one, or export one target at a time",
					policy->name);
		rg_json_put(roles, policy->name, describe(export, selection->cloud, policy));
	}
	rg_json_put_integer(document, "version", FORMAT_VERSION);
	rg_json_put_text(document, "cloud", export->plugin);
	rg_json_put_text(document, "issuer", all_brokered ? export->broker_issuer : export->issuer);
	if (selection->cloud->providers)
		rg_json_put(document, "providers", selection->cloud->providers(export));
	rg_json_put(document, "roles", roles);
	if (selection->role)
		document =
			json_object_get(json_object_iter_value(json_object_iter(roles)), "trust");
	return json_object_size(roles) > 0 ? document : NULL;
}

static int report_no_role(const struct rg_cli *cli, const struct selection *selection)
{
	return rg_cli_misuse(cli, "%s has no %s role%s%s%s",
			     selection->target ? selection->target : "the configuration",
			     selection->cloud->name, selection->role ? " named " : "",
			     selection->role ? selection->role : "",
			     selection->cloud->render
				     ? ""
				     : " behind a broker, and the rules themselves translate only "
				       "for aws or vault; " BY_HAND);
}

static int print(const struct rg_cli *cli, const struct rg_config *config,
		 const struct selection *selection)
{
	struct rg_report report = { .pool = cli->pool };
	struct rg_map told = { 0 };
	struct rg_export export = {
		.pool = cli->pool,
		.config = config,
		.platform = rg_platform_of(&config->stack),
		.plugin = selection->cloud->name,
		.report = &report,
		.told = &told,
	};
	const json_t *document;

	if (!export.platform) {
		rg_output_message("cannot export: " RG_NO_PLATFORM);
		return EX_CONFIG;
	}
	export.id_claim = rg_platform_claim_name(export.platform, RG_FACT_JOB_REPOSITORY_ID);
	export.issuer = rg_platform_issuer(export.platform, &config->stack);
	document = build(&export, selection);
	rg_report_sort(&report);
	fputs(rg_outcome_diagnostics(cli->pool, &report), stderr);
	if (report.refusals > 0) {
		rg_output_message(
			"nothing was exported; --target or --role leaves the other roles out");
		return EX_CONFIG;
	}
	if (!document)
		return report_no_role(cli, selection);
	fputs(rg_output_json_indented(cli->pool, document), stdout);
	return EX_OK;
}

/* Needs neither the stack nor the rules. NULL after an error. */
static json_t *find_keys(const char *config, struct rg_broker_settings *settings,
			 struct rg_report *report)
{
	struct rg_install install;
	json_t *keys = NULL;
	rg_error problem = rg_config_find_install(&install, report->pool, config);

	if (!problem && load_broker(settings, &install, report))
		problem = settings->state ? rg_keys_publish(report->pool, settings->state, &keys)
					  : rg_error_of("the file broker has no state line, which "
							"says where the keys are; add it");
	if (problem)
		rg_report_error(report, RG_NOWHERE, "%s", rg_error_text(problem));
	return problem ? NULL : keys;
}

static int write_issuer(const struct rg_cli *cli, const char *folder)
{
	struct rg_report report = { .pool = cli->pool };
	struct rg_broker_settings settings = { 0 };
	const json_t *keys = find_keys(cli->config, &settings, &report);
	rg_error problem;

	fputs(rg_outcome_diagnostics(cli->pool, &report), stderr);
	if (!keys)
		return EX_CONFIG;
	problem = rg_export_issuer(cli->pool, settings.issuer, keys, folder);
	if (problem)
		return rg_cli_fail(problem, EX_TEMPFAIL);
	printf("runnergate: wrote the broker's public keys; publish %s at %s\n",
	       rg_output_escape(cli->pool, folder), rg_output_escape(cli->pool, settings.issuer));
	return EX_OK;
}

int rg_command_export(struct rg_cli *cli)
{
	struct selection selection = { 0 };
	const char *folder = NULL;
	const struct rg_flag flags[] = {
		{ "--target", .value = &selection.target },
		{ "--role", .value = &selection.role },
		{ "--out", .value = &folder },
		{ 0 },
	};
	const char *name = NULL;
	struct rg_config config;

	if (!rg_cli_parse(cli, flags, &name))
		return EX_USAGE;
	if (rg_text_is_folded(name, "issuer"))
		return folder && *folder && !selection.target && !selection.role
			       ? write_issuer(cli, folder)
			       : rg_cli_misuse(cli, "issuer takes --out DIR, and no other flag");
	if (folder)
		return rg_cli_misuse(cli, "--out is only for issuer; redirect standard output");
	selection.cloud = name ? rg_keyword_find(RG_KEYWORDS(clouds), name) : NULL;
	if (!selection.cloud)
		return rg_cli_misuse(cli,
				     "name the cloud: aws or vault, or with a broker also gcp, "
				     "azure or issuer");
	if (!rg_cli_load(cli, &config))
		return EX_CONFIG;
	if (selection.target && !rg_rules_target_named(&config.rules, selection.target))
		return rg_cli_misuse(
			cli, "%s", rg_rules_no_target(cli->pool, &config.rules, selection.target));
	return print(cli, &config, &selection);
}
