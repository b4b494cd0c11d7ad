/* The issuer's keys: from a local file, or by OpenID Connect Discovery 1.0 through a cache. */
#include <errno.h>
#include <string.h>
#include <time.h>

#include "loader/base/clock.h"
#include "loader/base/text.h"
#include "loader/base/url.h"
#include "plugins/common/facts.h"
#include "plugins/oidc/oidc.h"

#define CACHE_VERSION 1

/* Seconds. */
#define FRESH_FOR 900 /* so a key that the issuer withdraws stops working within this time */
#define OUTAGE 86400  /* how much longer keys serve while the issuer cannot be reached */
#define REFETCH_PAUSE 60

struct cached_keys {
	json_t *set;	 /* or NULL */
	int64_t fetched; /* Unix seconds */
	int64_t tried;	 /* the last fetch that failed or that an unknown kid caused */
};

/* The issuer is also inside the file, so two that share a shortened name cannot be confused. */
static const char *cache_path(struct rg_call *call, struct rg_pool *pool)
{
	const char *folder = call->option(call, "cache", 0);

	if (!folder)
		return NULL;
	return rg_pool_format(pool, "%s/%.200s.json", folder,
			      rg_url_encode(pool, call->option(call, "issuer", 0)));
}

/* There is no set without the option `cache`, or if the file is missing, corrupt or not trusted. */
static struct cached_keys load_cache(struct rg_call *call, struct rg_pool *pool)
{
	const char *path = cache_path(call, pool);
	struct cached_keys keys = { 0 };
	const struct rg_file *file;
	rg_error problem = RG_OK;

	if (!path)
		return keys;
	file = call->read_trusted(call, path, 2 * RG_MAX_KEY_SET);
	if (!file->data && file->error != ENOENT)
		call->say(call, RG_PASS, "the key cache is not used: %s", file->problem);
	if (file->data)
		keys.set = rg_jwk_parse_set(pool, file->data, file->size, &problem);
	if (file->data && !keys.set)
		call->say(call, RG_PASS, "the key cache is not used: %s %s", path,
			  rg_error_text(problem));
	if (json_integer_value(json_object_get(keys.set, "version")) != CACHE_VERSION ||
	    !rg_text_is(rg_json_string(keys.set, "issuer"), call->option(call, "issuer", 0)))
		return (struct cached_keys){ 0 };
	keys.fetched = json_integer_value(json_object_get(keys.set, "fetched"));
	keys.tried = json_integer_value(json_object_get(keys.set, "tried"));
	return keys;
}

static rg_error store_cache(struct rg_call *call, struct rg_pool *pool,
			    const struct cached_keys *keys)
{
	const char *path = cache_path(call, pool);
	json_t *document;
	const char *text;

	if (!path)
		return RG_OK;
	document = rg_json_object(pool);
	rg_json_put_integer(document, "version", CACHE_VERSION);
	rg_json_put_text(document, "issuer", call->option(call, "issuer", 0));
	rg_json_put_integer(document, "fetched", keys->fetched);
	rg_json_put_integer(document, "tried", keys->tried);
	rg_json_put(document, "keys", json_object_get(keys->set, "keys"));
	text = rg_pool_format(pool, "%s\n", rg_json_line(pool, document));
	return rg_error_of(call->write_trusted(call, path, text, strlen(text)));
}

static const struct rg_http_response *get(struct rg_call *call, const char *url, bool retry)
{
	static const char *const headers[] = { "Accept: application/json", NULL };
	const struct rg_http_request request = {
		.url = url,
		.headers = headers,
		.ca = call->option(call, "ca", 0),
		.limit = RG_MAX_KEY_SET,
		.attempts = retry ? 4 : 1,
		.timeout_ms = retry ? 0 : 3000,
	};

	return call->http(call, &request);
}

static rg_error check_document(struct rg_pool *pool, const json_t *document, const char *issuer)
{
	const char *named = rg_json_string(document, "issuer");
	const char *keys = rg_json_string(document, "jwks_uri");

	if (!rg_text_is(named, issuer)) /* section 4.3 */
		return rg_error_new(pool, "is for the issuer \"%.200s\"", named ? named : "");
	if (!keys || !rg_url_is_acceptable(keys) ||
	    (rg_text_after(issuer, "https:") && !rg_text_after(keys, "https:")))
		return rg_error_of("has no https jwks_uri");
	return RG_OK;
}

static const char *discover_jwks_uri(struct rg_call *call, struct rg_pool *pool, bool retry,
				     rg_error *problem)
{
	const char *base = rg_option_base(call, pool, "issuer", 0);
	const struct rg_http_response *response =
		get(call, rg_pool_format(pool, "%s/.well-known/openid-configuration", base), retry);
	rg_error reason = RG_OK;
	json_t *document;

	*problem = rg_error_of(response->problem);
	if (response->problem)
		return NULL;
	document = rg_json_parse(pool, response->body, response->size, &reason);
	if (document)
		reason = check_document(pool, document, call->option(call, "issuer", 0));
	if (!reason)
		return rg_json_string(document, "jwks_uri");
	*problem = rg_error_new(pool, "its discovery document %s", rg_error_text(reason));
	return NULL;
}

/* NULL sets `problem`. A caller that has keys to fall back on does not `retry`. */
static json_t *fetch_keys(struct rg_call *call, struct rg_pool *pool, bool retry, rg_error *problem)
{
	const char *url = discover_jwks_uri(call, pool, retry, problem);
	const struct rg_http_response *response;
	rg_error reason;
	json_t *set;

	if (!url)
		return NULL;
	response = get(call, url, retry);
	*problem = rg_error_of(response->problem);
	if (response->problem)
		return NULL;
	set = rg_jwk_parse_set(pool, response->body, response->size, &reason);
	if (!set)
		*problem = rg_error_new(pool, "its key set %s", rg_error_text(reason));
	return set;
}

json_t *rg_jwks_read_local(struct rg_call *call, struct rg_pool *pool)
{
	const char *path = call->option(call, "jwks", 0);
	const struct rg_file *file = call->read_trusted(call, path, RG_MAX_KEY_SET);
	rg_error problem;
	const char *text;
	json_t *set;

	if (!file->data) {
		call->say(call, RG_ERROR, "jwks: %s", file->problem);
		return NULL;
	}
	text = rg_text_unmarked(file->data);
	set = rg_jwk_parse_set(pool, text, file->size - (size_t)(text - file->data), &problem);
	if (!set)
		call->say(call, RG_ERROR, "jwks: %s %s; save the issuer's key set there", path,
			  rg_error_text(problem));
	return set;
}

static rg_verdict verdict_of(struct rg_call *call, const struct rg_jws *jws,
			     enum rg_signature result)
{
	if (result == RG_SIGNATURE_GOOD)
		return RG_PASS;
	if (result == RG_SIGNATURE_BAD)
		return call->say(call, RG_DENY, "the token's signature does not verify");
	return call->say(call, RG_DENY,
			 "the token's signature cannot be verified: %s has no usable %s key with "
			 "the kid \"%.100s\"",
			 call->option(call, call->option(call, "jwks", 0) ? "jwks" : "issuer", 0),
			 jws->algorithm->name, jws->key_id ? jws->key_id : "");
}

/* A timestamp in the future is not recent: the clock was wrong then, or is now. */
static bool is_within(int64_t timestamp, int64_t now, int64_t span)
{
	return timestamp <= now && timestamp > now - span;
}

static rg_verdict verify_with_issuer(struct rg_call *call, struct rg_pool *pool,
				     const struct rg_jws *jws, struct cached_keys *cached)
{
	/* Not the host's clock: the age of keys has nothing to do with `explain --at`. */
	const int64_t now = time(NULL);
	const bool usable = cached->set && is_within(cached->fetched, now, FRESH_FOR + OUTAGE);
	enum rg_signature result =
		usable ? rg_jwk_verify(pool, cached->set, jws) : RG_SIGNATURE_NO_KEY;
	const bool known = result != RG_SIGNATURE_NO_KEY;
	const bool good = result == RG_SIGNATURE_GOOD;
	rg_error store_error;
	rg_error problem;
	json_t *fetched;

	/* A bad signature may be the cached key's fault: damaged, or replaced under its kid. */
	if ((good && is_within(cached->fetched, now, FRESH_FOR)) ||
	    (usable && is_within(cached->tried, now, REFETCH_PAUSE)))
		return verdict_of(call, jws, result);
	fetched = fetch_keys(call, pool, !known, &problem);
	if (fetched) {
		*cached = (struct cached_keys){ .set = fetched, .fetched = now };
		result = rg_jwk_verify(pool, fetched, jws);
	}
	if (!fetched || result != RG_SIGNATURE_GOOD || (usable && !good))
		cached->tried = now;
	store_error = cached->set ? store_cache(call, pool, cached) : RG_OK;
	if (store_error && !usable)
		call->say(call, RG_PASS,
			  "no keys are cached, so an outage of the issuer would stop jobs (%s); "
			  "have root run `runnergate refresh` every 10 minutes",
			  rg_error_text(store_error));
	if (!fetched && !known)
		return call->say(call, RG_ERROR, "cannot get the issuer's keys: %s",
				 rg_error_text(problem));
	if (!fetched)
		call->say(call, RG_PASS, "using the keys of %s, since the issuer is failing: %s",
			  rg_clock_format(pool, cached->fetched), rg_error_text(problem));
	return verdict_of(call, jws, result);
}

rg_verdict rg_jwks_verify_token(struct rg_call *call, struct rg_pool *pool,
				const struct rg_jws *jws)
{
	struct cached_keys cached;

	if (call->option(call, "jwks", 0)) {
		const json_t *set = rg_jwks_read_local(call, pool);

		return set ? verdict_of(call, jws, rg_jwk_verify(pool, set, jws)) : RG_ERROR;
	}
	cached = load_cache(call, pool);
	return verify_with_issuer(call, pool, jws, &cached);
}

rg_verdict rg_jwks_refresh(struct rg_call *call)
{
	struct cached_keys keys = { .fetched = time(NULL) };
	struct rg_pool pool = { 0 };
	rg_verdict verdict = RG_PASS;
	rg_error problem;

	if (!call->option(call, "cache", 0) || call->option(call, "jwks", 0))
		return RG_PASS;
	keys.set = fetch_keys(call, &pool, true, &problem);
	if (keys.set)
		problem = store_cache(call, &pool, &keys);
	if (problem)
		verdict = call->say(call, RG_ERROR, "cannot refresh the issuer's keys: %s",
				    rg_error_text(problem));
	rg_pool_release(&pool);
	return verdict;
}
