#ifndef RG_BASE_URL_H
#define RG_BASE_URL_H

#include <stdbool.h>

#include "loader/base/pool.h"

#define RG_URL_FORM "an https URL (or http to a loopback address) without a user name"

/* Stricter than any URL parser, so that the one in libcurl cannot see another host in it. */
RG_MUST_USE bool rg_url_is_acceptable(const char *url);
RG_MUST_USE bool rg_url_is_loopback(const char *url);
/* The host and port of an acceptable URL: for messages, since the rest may hold a secret. */
RG_MUST_USE char *rg_url_authority(struct rg_pool *pool, const char *url);
/* RFC 3986 section 2.1, for a query or a form. */
RG_MUST_USE char *rg_url_encode(struct rg_pool *pool, const char *text);

#endif
