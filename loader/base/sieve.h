/* A few members of a large JSON document. As a tree, all of it could take 80 times its size. */
#ifndef RG_BASE_SIEVE_H
#define RG_BASE_SIEVE_H

#include "loader/base/json.h"

/*
 * The object with only the members on these paths, such as "repository.id", or NULL and a problem
 * that never quotes the input. A NUL must follow the text. All of it must be valid, though yajl
 * takes more white space and more forms of UTF-8 than it should, and none of those members may
 * occur twice. An array, a real and an integer out of range become null. `paths` ends with NULL,
 * and the pool owns the result.
 */
RG_MUST_USE json_t *rg_sieve_json(struct rg_pool *pool, const char *data, size_t size,
				  const char *const *paths, const char **problem);

#endif
