/*
 * The state that a surgery in the job will change. A runner has no place that can remember a used
 * approval. But the request names the state, and the surgery itself changes that.
 */
#include <string.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/run/surgery.h"

/* Terraform writes a state's members in a fixed order. */
#define FIRST_CONTENT "\"outputs\""
#define LAST_MEMBER "\"check_results\""
#define IN_EACH_ENTRY "\"type\"" /* of the outputs and of the resources */

/* Terraform makes no workspace twice, an unlock changes no state, and init has no backend yet. */
static const char *const stateless[] = { "workspace new", "workspace select", "force-unlock",
					 "init", NULL };

/* From these versions on, a backend or a module's source may need them. Earlier ones take none. */
static bool pass_variables(const struct rg_wrapper *wrapper, const struct rg_invocation *call,
			   struct rg_invocation *pull)
{
	static const char *const since[] = { [RG_TERRAFORM] = "1.15", [RG_TOFU] = "1.8" };
	struct rg_pairs flags = { 0 };
	const char *version;

	for (size_t i = 0; i < call->flags.count; i++) {
		const struct rg_pair *flag = &call->flags.at[i];

		if (rg_text_is(flag->key, "var") || rg_text_is(flag->key, "var-file"))
			rg_pairs_add(wrapper->pool, &flags, flag->key, flag->value);
	}
	if (flags.count == 0)
		return true;
	version = rg_wrapper_ask_version(wrapper, call->product);
	if (version && strverscmp(version, since[call->product]) >= 0)
		pull->flags = flags;
	return version != NULL;
}

/* A `read` of its own, with the plan role. False after saying why. */
static bool pull_state(const struct rg_wrapper *wrapper, const struct rg_invocation *call,
		       struct rg_file *state)
{
	struct rg_invocation pull = {
		.product = call->product,
		.subcommand = rg_subcommand_find(wrapper->pool, call->product, "state pull"),
		.chdir = call->chdir,
	};
	struct rg_request request = rg_wrapper_request(wrapper, &pull);
	struct rg_admission admission;
	bool exists = true;

	if (!pass_variables(wrapper, call, &pull) ||
	    !rg_wrapper_admit(wrapper, &pull, &request, &admission))
		return false;
	/* Some backends create the workspace that they are asked for. */
	if (!rg_text_is(wrapper->folder.workspace, "default") &&
	    rg_wrapper_find_workspace(wrapper, &pull, &admission.environment, &exists) != 0)
		return false;
	if (call->subcommand->traits & RG_NAMES_WORKSPACE)
		rg_environment_set(&admission.environment, "TF_WORKSPACE",
				   wrapper->folder.workspace);
	return !exists || rg_wrapper_ask(wrapper, &pull, &admission.environment, state) == 0;
}

/*
 * A forced push can take the serial back, so the content counts too. The last member is left out,
 * because some versions write it in no fixed order.
 */
static const char *hash_content(struct rg_pool *pool, const char *content)
{
	size_t size = strlen(content);

	for (const char *at = content; (at = strstr(at, LAST_MEMBER)); at++)
		size = (size_t)(at - content);
	return rg_sha256(pool, content, size);
}

/*
 * Only what comes before the content is parsed. Without a state, Terraform prints nothing, or an
 * empty one with no lineage. One that was written by hand may lack a lineage too.
 */
static bool describe(struct rg_pool *pool, const char *text, json_t *state)
{
	const char *content = strstr(text, FIRST_CONTENT);
	const char *head = rg_pool_format(pool, "%.*s" FIRST_CONTENT ":{}}",
					  content ? (int)(content - text) : 0, text);
	const json_t *members = rg_json_parse(pool, head, strlen(head), NULL);
	const char *lineage = rg_json_string(members, "lineage");
	json_t *serial = json_object_get(members, "serial");

	if (!content || !lineage || !json_is_integer(serial))
		return !text[strspn(text, RG_BLANKS)];
	if (*lineage)
		rg_json_put_text(state, "lineage", lineage);
	if (*lineage || strstr(content, IN_EACH_ENTRY)) {
		rg_json_put(state, "serial", serial);
		rg_json_put_text(state, "content", hash_content(pool, content));
	}
	return true;
}

rg_error rg_surgery_read_state(const struct rg_wrapper *wrapper, const struct rg_invocation *call,
			       struct rg_surgery_sources *sources)
{
	struct rg_file state = { .data = "" };
	bool pulled;

	if (rg_glob_match_any(stateless, call->subcommand->name))
		return RG_OK;
	pulled = pull_state(wrapper, call, &state);
	rg_signals_allow_stop(); /* the surgery's own decision goes on */
	if (!pulled)
		return rg_error_of("its request names the state, and `state pull` failed with the "
				   "plan role; the lines above say why");
	sources->state = rg_json_object(wrapper->pool);
	return describe(wrapper->pool, state.data, sources->state)
		       ? RG_OK
		       : rg_error_of("its request names the state, and `state pull` printed no "
				     "lineage and serial; take any script in between off PATH");
}
