#include "loader/site.h"

#include <dlfcn.h>

#include "loader/base/trust.h"

const char *rg_site_path(struct rg_pool *pool, const struct rg_site *site, const char *path)
{
	return *path == '/' ? rg_pool_string(pool, path)
			    : rg_pool_format(pool, "%s/%s", site->config, path);
}

const void *rg_site_load(struct rg_pool *pool, const struct rg_site *site, const char *path,
			 const char *symbol, const char **problem)
{
	const struct rg_file resolved = rg_trust_resolve(pool, site->owner, path);
	const void *address;
	void *object;

	if (!resolved.data) {
		*problem = resolved.problem;
		return NULL;
	}
	object = dlopen(resolved.data, RTLD_NOW | RTLD_LOCAL);
	if (!object) {
		*problem = rg_pool_format(pool, "%s", dlerror());
		return NULL;
	}
	address = dlsym(object, symbol);
	if (!address)
		*problem = rg_pool_format(pool, "%s does not export %s", path, symbol);
	return address;
}
