#include "module/terraform/lent.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "loader/base/text.h"

const char *rg_lent_expand(struct rg_pool *pool, const struct rg_lent *lent, const char *value)
{
	for (size_t i = 0; i < lent->count; i++)
		value = rg_text_replace(pool, value,
					rg_pool_format(pool, "${%s}", lent->at[i].fact),
					rg_memfile_path(pool, lent->holder, lent->at[i].memory.fd));
	return value;
}

bool rg_lent_create(struct rg_pool *pool, struct rg_lent *lent, const struct rg_facts *credentials)
{
	*lent = (struct rg_lent){ .holder = getpid() };
	for (size_t i = 0; i < credentials->names.count; i++) {
		struct rg_lent_file file = { .fact = credentials->names.at[i] };

		if (!rg_text_after(file.fact, "file."))
			continue;
		if (!rg_memfile_create(pool, &file.memory))
			return false;
		*RG_APPEND(pool, lent->at, lent->count) = file;
	}
	return true;
}

static bool fill(struct rg_pool *pool, const struct rg_lent *lent, const struct rg_memfile *file,
		 const char *value)
{
	const char *text = rg_lent_expand(pool, lent, value);

	return rg_memfile_fill(file, text, strlen(text));
}

bool rg_lent_fill(struct rg_pool *pool, const struct rg_lent *lent,
		  const struct rg_facts *credentials)
{
	for (size_t i = 0; i < lent->count; i++)
		if (!fill(pool, lent, &lent->at[i].memory,
			  rg_facts_one(credentials, lent->at[i].fact)))
			return false;
	return true;
}

bool rg_lent_replace(struct rg_pool *pool, const struct rg_lent *lent,
		     const struct rg_facts *renewed)
{
	for (size_t i = 0; i < lent->count; i++) {
		const char *value = rg_facts_one(renewed, lent->at[i].fact);
		struct rg_memfile fresh;

		if (value &&
		    (!rg_memfile_create(pool, &fresh) || !fill(pool, lent, &fresh, value) ||
		     dup3(fresh.fd, lent->at[i].memory.fd, O_CLOEXEC) < 0))
			return false;
	}
	return true;
}
