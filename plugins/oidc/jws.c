/*
 * The strict front end. libjwt accepts many spellings of one token and takes the algorithm from
 * it, so it is shown only tokens of the one canonical form, with a key that fits the algorithm.
 */
#include <string.h>

#include "loader/base/crypto.h"
#include "loader/base/list.h"
#include "loader/base/text.h"
#include "plugins/oidc/oidc.h"

/* No HS* and no "none". These six are what every libjwt and AWS STS have in common. */
static const struct rg_algorithm algorithms[] = {
	{ "RS256", "RSA", NULL, 0 },	{ "RS384", "RSA", NULL, 0 },
	{ "RS512", "RSA", NULL, 0 },	{ "ES256", "EC", "P-256", 32 },
	{ "ES384", "EC", "P-384", 48 }, { "ES512", "EC", "P-521", 66 },
};

static json_t *decode_object(struct rg_pool *pool, const char *segment, const char *part,
			     rg_error *problem)
{
	const struct rg_bytes bytes = rg_base64url_decode(pool, segment);
	rg_error reason = rg_error_of("is not canonical base64url");
	json_t *object = NULL;

	if (bytes.data && memchr(bytes.data, '\0', bytes.size))
		reason = rg_error_of("holds a NUL byte");
	else if (bytes.data)
		object = rg_json_parse(pool, (const char *)bytes.data, bytes.size, &reason);
	if (!object)
		*problem = rg_error_new(pool, "has a %s that %s", part, rg_error_text(reason));
	return object;
}

/* jku, jwk, x5u and x5c are never read: keys come from the configured issuer alone. */
static rg_error read_header(struct rg_pool *pool, const json_t *header, struct rg_jws *jws)
{
	const char *algorithm = rg_json_string(header, "alg");
	const char *key_id = rg_json_string(header, "kid");

	for (size_t i = 0; i < RG_COUNT(algorithms); i++)
		if (rg_text_is(algorithm, algorithms[i].name))
			jws->algorithm = &algorithms[i];
	if (!jws->algorithm)
		return rg_error_new(pool,
				    "uses the algorithm \"%.32s\"; only RS256, RS384, RS512, "
				    "ES256, ES384 and ES512 are accepted",
				    algorithm ? algorithm : "");
	if (json_object_get(header, "crit"))
		return rg_error_of(
			"names critical extensions, and none is supported"); /* RFC 7515 4.1.11 */
	if (json_object_get(header, "typ") &&
	    !rg_text_is_folded(rg_json_string(header, "typ"), "JWT"))
		return rg_error_of(
			"has a typ other than JWT, so it is no ID token"); /* RFC 8725 3.11 */
	if (json_object_get(header, "kid") && !key_id)
		return rg_error_of("has a kid that is not a string");
	jws->key_id = key_id;
	return RG_OK;
}

rg_error rg_jws_parse(struct rg_pool *pool, const char *text, struct rg_jws *jws)
{
	struct rg_list segments = { 0 };
	rg_error problem = RG_OK;
	json_t *header;

	*jws = (struct rg_jws){ .text = text };
	if (strlen(text) > RG_MAX_TOKEN)
		return rg_error_of("is over the limit of 16 KiB");
	if (*text == '"' || *text == '\'' || rg_text_after(text, "\xe2\x80\x9c") ||
	    rg_text_after(text, "\xe2\x80\x98"))
		return rg_error_of("starts with a straight or curly quote; remove the quotes, as "
				   "`jq -r` does");
	rg_list_split(pool, &segments, text, '.');
	if (segments.count != 3)
		return rg_error_of("does not have three parts, so it is no signed JWT");
	header = decode_object(pool, segments.at[0], "header", &problem);
	if (header)
		problem = read_header(pool, header, jws);
	if (problem)
		return problem;
	jws->signature_size = rg_base64url_decode(pool, segments.at[2]).size;
	if (jws->signature_size == 0)
		return rg_error_of("has a signature that is empty or not canonical base64url");
	jws->claims = decode_object(pool, segments.at[1], "payload", &problem);
	return problem;
}
