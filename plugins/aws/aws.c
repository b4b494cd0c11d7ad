/* The aws plugin: exchanges the job's token for a role's temporary keys. */
#include <string.h>

#include <runnergate/facts.h>
#include <runnergate/plugin.h>

#include "loader/base/buf.h"
#include "loader/base/clock.h"
#include "loader/base/glob.h"
#include "loader/base/json.h"
#include "loader/base/text.h"
#include "loader/base/url.h"
#include "plugins/aws/sts.h"
#include "plugins/common/facts.h"
#include "plugins/common/issue.h"

#define MIN_LIFETIME 900
#define MAX_LIFETIME 43200
#define MAX_SESSION_NAME 64

/* Every way in which an SDK would find other credentials in the environment. */
static const char *const inherited[] = {
	"AWS_ACCESS_KEY*",    "AWS_SECRET_*",
	"AWS_SESSION_*",      "AWS_SECURITY_TOKEN",
	"AWS_PROFILE",	      "AWS_DEFAULT_PROFILE",
	"AWS_CONFIG_FILE",    "AWS_SHARED_*",
	"AWS_WEB_IDENTITY_*", "AWS_ROLE_*",
	"AWS_CONTAINER_*",    "AWS_CREDENTIAL_*",
	"AWS_BEARER_TOKEN_*", NULL,
};

/* Each has its own accounts and its own STS. The last one has all the other regions. */
static const struct partition {
	const char *arn_prefix;
	const char *region_prefix;
	const char *default_region;
	const char *domain;
} partitions[] = {
	{ "arn:aws-us-gov:", "us-gov-", "us-gov-west-1", "amazonaws.com" },
	{ "arn:aws-cn:", "cn-", "cn-northwest-1", "amazonaws.com.cn" },
	{ "arn:aws-eusc:", "eusc-", "eusc-de-east-1", "amazonaws.eu" },
	{ "arn:aws:", "", "us-east-1", "amazonaws.com" },
};

/* NULL if we know no STS for the role. region= counts only for the roles of its own partition. */
static const char *endpoint(struct rg_call *call, struct rg_pool *pool)
{
	const char *given = call->option(call, "endpoint", 0);
	const char *region = call->option(call, "region", 0);
	const struct partition *of_region = partitions;

	while (!rg_text_after(region, of_region->region_prefix))
		of_region++;
	for (size_t i = 0; !given && i < RG_COUNT(partitions); i++)
		if (rg_text_after(call->option(call, "role", 0), partitions[i].arn_prefix))
			return rg_pool_format(
				pool, "https://sts.%s.%s/",
				of_region == &partitions[i] ? region : partitions[i].default_region,
				partitions[i].domain);
	return given;
}

/* Without one, says so with this verdict: RG_PASS makes it a warning. */
static rg_verdict check_endpoint(struct rg_call *call, rg_verdict verdict)
{
	struct rg_pool pool = { 0 };
	const bool known = endpoint(call, &pool) != NULL;

	rg_pool_release(&pool);
	if (known)
		return RG_PASS;
	return call->say(
		call, verdict,
		"no STS is known for the partition of %s; name one with endpoint= in the stack",
		call->option(call, "role", 0));
}

static rg_verdict validate_role(struct rg_call *call)
{
	const int64_t lifetime = call->number(call, "lifetime");
	const char *role = call->option(call, "role", 0);
	rg_verdict verdict = RG_PASS;

	if (!rg_glob_match("arn:*:iam:*:role/*", role))
		verdict = call->say(call, RG_ERROR,
				    "\"%s\" is not a role; write arn:aws:iam::ACCOUNT:role/NAME",
				    role);
	if (lifetime < MIN_LIFETIME || lifetime > MAX_LIFETIME)
		verdict = call->say(call, RG_ERROR, "lifetime= is from 15m to 12h, as STS demands");
	return verdict == RG_PASS ? check_endpoint(call, RG_PASS) : verdict;
}

static rg_verdict validate(struct rg_call *call)
{
	if (call->option(call, "role", 0))
		return validate_role(call);
	rg_issue_conceal(call, inherited);
	if (!rg_text_made_of(call->option(call, "region", 0), RG_LOWER RG_DIGITS "-"))
		return call->say(call, RG_ERROR, "region= needs a name such as eu-west-1");
	return rg_issue_check_renew(call) == RG_PASS ? rg_option_check_ca(call) : RG_ERROR;
}

static const char *fact_or(struct rg_call *call, const char *name, const char *otherwise)
{
	const char *value = call->fact(call, name, 0);

	return value ? value : otherwise;
}

/* OWNER.REPOSITORY@RUN.ATTEMPT, which CloudTrail shows on every call. The run is never cut. */
static const char *session_name(struct rg_call *call, struct rg_pool *pool)
{
	const char *run =
		rg_pool_format(pool, "@%.36s.%.8s", fact_or(call, RG_FACT_JOB_RUN_ID, "0"),
			       fact_or(call, RG_FACT_JOB_RUN_ATTEMPT, "1"));
	char *name = rg_pool_format(pool, "%.*s%s", (int)(MAX_SESSION_NAME - strlen(run)),
				    fact_or(call, RG_FACT_JOB_REPOSITORY, "job"), run);

	for (char *at = name; *at; at++)
		if (!strchr(RG_ALPHANUMERIC "_+=,.@-", *at))
			*at = '.';
	return name;
}

/* What AWS's SDKs retry besides 5xx. STS reports its own failure to reach the issuer as a 400. */
static bool is_passing(const char *code)
{
	static const char *const codes[] = { "IDPCommunicationError",
					     "Throttl*",
					     "RequestThrottled*",
					     "TooManyRequests*",
					     "RequestLimitExceeded",
					     "RequestTimeout*",
					     NULL };

	return code && rg_glob_match_any(codes, code);
}

static bool is_transient(struct rg_call *call, const struct rg_http_response *response)
{
	struct rg_pool pool = { 0 };
	const char *code =
		rg_sts_parse(&pool, response->body, response->size).field[RG_STS_ERROR_CODE];
	const bool transient = is_passing(code) || rg_text_is(code, "InvalidIdentityToken");

	(void)call;
	rg_pool_release(&pool);
	return transient;
}

static const struct rg_http_response *assume_role(struct rg_call *call, struct rg_pool *pool,
						  const char *token)
{
	static const char *const headers[] = { "Content-Type: application/x-www-form-urlencoded",
					       NULL };
	const char *form = rg_pool_format(
		pool,
		"Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=%s&RoleSessionName=%s"
		"&DurationSeconds=%s&WebIdentityToken=%s",
		rg_url_encode(pool, call->option(call, "role", 0)),
		rg_url_encode(pool, session_name(call, pool)), call->option(call, "lifetime", 0),
		rg_url_encode(pool, token));
	const struct rg_http_request request = {
		.url = endpoint(call, pool),
		.headers = headers,
		.body = form,
		.body_size = strlen(form),
		.ca = call->option(call, "ca", 0),
		.attempts = 5,
		.transient = is_transient,
	};

	return call->http(call, &request);
}

/* STS never says which condition of a trust policy failed, so show all that one can test. */
static const char *presented(struct rg_call *call, struct rg_pool *pool)
{
	static const char *const claims[] = { "iss",
					      "sub",
					      "repository_id",
					      "repository_owner_id",
					      "ref",
					      "environment",
					      "job_workflow_ref",
					      "project_id",
					      "pipeline_source" };
	struct rg_buf text = { .pool = pool };

	rg_buf_format(&text, "aud \"%s\"", call->option(call, "audience", 0));
	if (rg_call_is_on_broker(call))
		return rg_pool_format(pool, "%s, iss \"%s\", sub \"target:%s:role:%s\"",
				      rg_buf_text(&text),
				      call->fact(call, RG_FACT_REQUEST_BROKER, 0),
				      fact_or(call, RG_FACT_REQUEST_TARGET, ""),
				      fact_or(call, RG_FACT_GRANT_ROLE, ""));
	for (size_t i = 0; i < RG_COUNT(claims); i++) {
		const char *value =
			call->fact(call, rg_pool_format(pool, RG_FACTS_CLAIM "%s", claims[i]), 0);

		if (value)
			rg_buf_format(&text, ", %s \"%s\"", claims[i], value);
	}
	return rg_buf_text(&text);
}

static rg_verdict refuse(struct rg_call *call, struct rg_pool *pool,
			 const struct rg_http_response *response, const struct rg_sts_reply *reply)
{
	const char *message = reply->field[RG_STS_ERROR_MESSAGE];
	const char *code = reply->field[RG_STS_ERROR_CODE];
	const char *role = call->option(call, "role", 0);

	if (!response->problem || !code)
		return call->say(call, RG_ERROR, "cannot assume %s: %s", role,
				 response->problem ? response->problem
						   : "the reply of STS holds no credentials");
	if (response->status / 100 != 4 || response->status == 429 || is_passing(code))
		return call->say(call, RG_ERROR, "cannot assume %s: %s: %s", role,
				 response->problem, code);
	call->say(call, RG_DENY, "STS refused %s: %s: %s", role, code, message ? message : "");
	return call->say(call, RG_DENY, "it was shown %s, as the session %s for %ss",
			 presented(call, pool), session_name(call, pool),
			 call->option(call, "lifetime", 0));
}

static rg_verdict export_keys(struct rg_call *call, const struct rg_sts_reply *reply)
{
	call->set(call, RG_FACTS_ENV "AWS_ACCESS_KEY_ID", reply->field[RG_STS_ACCESS_KEY]);
	call->set(call, RG_FACTS_ENV "AWS_SECRET_ACCESS_KEY", reply->field[RG_STS_SECRET_KEY]);
	call->set(call, RG_FACTS_ENV "AWS_SESSION_TOKEN", reply->field[RG_STS_SESSION_TOKEN]);
	return RG_PASS;
}

/* As a container's credentials endpoint, which an SDK asks again when its keys near their end. */
static rg_verdict serve_keys(struct rg_call *call, struct rg_pool *pool,
			     const struct rg_sts_reply *reply)
{
	const char *expiration = reply->field[RG_STS_EXPIRATION];
	json_t *keys = rg_json_object(pool);
	int64_t end;

	if (!expiration || !rg_clock_parse(expiration, &end))
		return call->say(
			call, RG_ERROR,
			"the reply of STS does not say when the keys expire, which renew= needs");
	rg_json_put_text(keys, "AccessKeyId", reply->field[RG_STS_ACCESS_KEY]);
	rg_json_put_text(keys, "SecretAccessKey", reply->field[RG_STS_SECRET_KEY]);
	rg_json_put_text(keys, "Token", reply->field[RG_STS_SESSION_TOKEN]);
	rg_json_put_text(keys, "Expiration", rg_clock_format(pool, end));
	call->set(call, RG_FACTS_FILE "aws_keys", rg_json_line(pool, keys));
	call->set(call, RG_FACTS_ENV "AWS_CONTAINER_CREDENTIALS_FULL_URI", "${file.aws_keys.url}");
	call->set(call, RG_FACTS_ENV "AWS_CONTAINER_AUTHORIZATION_TOKEN",
		  "Bearer ${file.aws_keys.secret}");
	/* The SDKs prefer keys in these files, such as the runner's ~/.aws, to the endpoint. */
	call->set(call, RG_FACTS_ENV "AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
	call->set(call, RG_FACTS_ENV "AWS_CONFIG_FILE", "/dev/null");
	call->set(call, RG_FACTS_ENV "BOTO_CONFIG", "/dev/null");
	rg_issue_renew_within(call, call->number(call, "lifetime"), call->number(call, "renew"));
	return RG_PASS;
}

static rg_verdict exchange(struct rg_call *call, struct rg_pool *pool, const char *token)
{
	const struct rg_http_response *response = assume_role(call, pool, token);
	const struct rg_sts_reply reply = rg_sts_parse(pool, response->body, response->size);

	if (response->problem || !reply.field[RG_STS_ACCESS_KEY] ||
	    !reply.field[RG_STS_SECRET_KEY] || !reply.field[RG_STS_SESSION_TOKEN])
		return refuse(call, pool, response, &reply);
	return call->option(call, "renew", 0) ? serve_keys(call, pool, &reply)
					      : export_keys(call, &reply);
}

static rg_verdict issue(struct rg_call *call)
{
	struct rg_pool pool = { 0 };
	const char *token = NULL;
	rg_verdict verdict = check_endpoint(call, RG_ERROR);

	if (verdict == RG_PASS)
		verdict = call->token(call, call->option(call, "audience", 0), &token);
	if (verdict == RG_PASS)
		verdict = exchange(call, &pool, token);
	rg_pool_release(&pool);
	return verdict;
}

static const struct rg_option options[] = {
	{ .name = "region",
	  .type = RG_STRING,
	  .fallback = "us-east-1",
	  .help = "the region whose STS to ask" },
	{ .name = "endpoint", .type = RG_URL, .help = "an STS to ask instead, such as MinIO's" },
	{ .name = "ca",
	  .type = RG_PATH,
	  .help = "that endpoint's certificate authorities, as PEM" },
	{ .name = "renew",
	  .type = RG_DURATION,
	  .help = "serve the keys on loopback, and get new ones this often" },
	{ .name = "role",
	  .type = RG_STRING,
	  .flags = RG_ROLE | RG_REQUIRED,
	  .help = "the role's ARN" },
	{ .name = "audience",
	  .type = RG_STRING,
	  .flags = RG_ROLE,
	  .fallback = "sts.amazonaws.com",
	  .help = "the aud claim that the role's trust policy expects" },
	{ .name = "lifetime",
	  .type = RG_DURATION,
	  .flags = RG_ROLE,
	  .fallback = "1h",
	  .help = "how long the keys last, from 15m to 12h" },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "aws",
	.summary = "Assumes an AWS role with the job's token",
	.options = options,
	.validate = validate,
	.issue = issue,
};
