#include "module/tools/approve.h"

#include <string.h>

#include "loader/base/clock.h"
#include "loader/base/program.h"
#include "loader/base/text.h"
#include "module/plan/render.h"
#include "module/platform/output.h"

static const char *describe_plan(struct rg_pool *pool, const struct rg_seal *seal,
				 const struct rg_approval_terms *terms)
{
	const json_t *job = json_object_get(seal->body, "job");
	const struct rg_view view = {
		.summary = json_object_get(seal->body, "summary"),
		.target = rg_json_string(seal->body, "target"),
		.digest = seal->digest,
		.provenance = json_object_get(seal->body, "broker"),
	};
	struct rg_buf text = { .pool = pool };

	rg_buf_add_text(&text, rg_render_text(pool, &view));
	rg_output_line(&text, "Made in %s at %s, by %s's %s in run %s",
		       rg_seal_member(pool, job, "repository"), rg_seal_member(pool, job, "commit"),
		       rg_seal_member(pool, job, "actor"), rg_seal_member(pool, job, "event"),
		       rg_seal_member(pool, job, "run_id"));
	rg_output_line(&text, "For %s, workspace %s, serial %s of %s",
		       rg_seal_member(pool, seal->body, "directory"),
		       rg_seal_member(pool, seal->body, "workspace"),
		       rg_seal_member(pool, seal->body, "serial"),
		       rg_seal_member(pool, seal->body, "backend"));
	rg_output_line(&text, "The approval lasts until %s, and %s",
		       rg_clock_format(pool, terms->expires),
		       terms->allow_destroy ? "ALLOWS DESTRUCTION of protected resources"
					    : "does not lift the guard against destruction");
	if (terms->allow_targeted || json_is_true(json_object_get(seal->body, "targeted")))
		rg_output_line(&text, "It %s",
			       terms->allow_targeted ? "ALLOWS A TARGETED PLAN"
						     : "does not lift the guard against targeted "
						       "plans; --allow-targeted would");
	return rg_buf_text(&text);
}

static json_t *start_statement(struct rg_pool *pool, const char *digest, const json_t *body,
			       const struct rg_approval_terms *terms)
{
	static const char *const repeated[] = { "target", "lineage", "serial" };
	json_t *statement = rg_json_object(pool);

	rg_json_put_text(statement, "digest", digest);
	for (size_t i = 0; i < RG_COUNT(repeated); i++)
		if (json_object_get(body, repeated[i]))
			rg_json_put(statement, repeated[i], json_object_get(body, repeated[i]));
	rg_json_put_integer(statement, "expires", terms->expires);
	if (terms->ticket)
		rg_json_put_text(statement, "ticket", terms->ticket);
	return statement;
}

struct rg_proposal rg_approval_for_plan(struct rg_pool *pool, const struct rg_seal *seal,
					const struct rg_approval_terms *terms)
{
	json_t *statement = start_statement(pool, seal->digest, seal->body, terms);

	rg_json_put_boolean(statement, "allow_destroy", terms->allow_destroy);
	if (terms->allow_targeted)
		rg_json_put_boolean(statement, "allow_targeted", true);
	return (struct rg_proposal){ describe_plan(pool, seal, terms), statement,
				     RG_APPROVAL_NAMESPACE };
}

struct rg_proposal rg_approval_for_surgery(struct rg_pool *pool,
					   const struct rg_surgery_request *request,
					   const struct rg_approval_terms *terms)
{
	return (struct rg_proposal){
		rg_pool_format(pool, "%sThe approval lasts until %s\n",
			       rg_request_describe(pool, request),
			       rg_clock_format(pool, terms->expires)),
		start_statement(pool, request->digest, request->body, terms),
		RG_SURGERY_NAMESPACE,
	};
}

static const char *assemble(struct rg_pool *pool, json_t *statement, const char *signature)
{
	json_t *approval = rg_json_object(pool);

	rg_json_put_integer(approval, "version", RG_APPROVAL_VERSION);
	rg_json_put(approval, "statement", statement);
	rg_json_put_text(approval, "signature", rg_text_replace(pool, signature, "\n", ""));
	return rg_output_json(pool, approval);
}

rg_error rg_approval_sign(struct rg_pool *pool, const struct rg_proposal *proposal, const char *key,
			  const struct rg_pairs *variables, const char **line)
{
	const char *const argv[] = { rg_program_find(pool, "ssh-keygen",
						     rg_pairs_get(variables, "PATH")),
				     "-q",
				     "-Y",
				     "sign",
				     "-n",
				     proposal->namespace,
				     "-f",
				     key,
				     NULL };
	const char *text = rg_json_canonical(pool, proposal->statement);
	struct rg_memfile message;
	const struct rg_program program = {
		.argv = argv,
		.environment = rg_pairs_spell(pool, variables).at,
		.input = &message,
		.limit = 64 * RG_KIB,
		.share_errors = true,
	};
	struct rg_program_result ended;
	const char *signature;

	if (!argv[0])
		return rg_error_of("ssh-keygen is not on PATH; install OpenSSH's client");
	if (!rg_memfile_hold(pool, &message, text, strlen(text)))
		return rg_error_of("there is no room for a file in memory");
	ended = rg_program_run(pool, &program);
	if (ended.problem)
		return ended.problem;
	signature = rg_text_after(rg_memfile_text(pool, &ended.output), RG_SSHSIG_BEGIN);
	if (ended.status != 0 || !signature ||
	    !(signature = rg_text_before(pool, signature, RG_SSHSIG_END)))
		return rg_error_of("ssh-keygen did not sign, so there is no approval");
	*line = assemble(pool, proposal->statement, signature);
	return RG_OK;
}
