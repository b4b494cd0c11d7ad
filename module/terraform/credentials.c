#include "module/terraform/credentials.h"

#include <errno.h>
#include <string.h>

#include "loader/base/memfile.h"
#include "loader/base/text.h"

struct memory_file {
	const char *fact;
	struct rg_memfile memory;
};

struct memory_files {
	struct memory_file *at;
	size_t count;
};

static const char *expand(struct rg_pool *pool, const char *value, const struct memory_files *files)
{
	for (size_t i = 0; i < files->count; i++)
		value = rg_text_replace(pool, value,
					rg_pool_format(pool, "${%s}", files->at[i].fact),
					files->at[i].memory.path);
	return value;
}

static bool create_files(struct rg_pool *pool, const struct rg_facts *credentials,
			 struct memory_files *files)
{
	for (size_t i = 0; i < credentials->names.count; i++) {
		struct memory_file file = { .fact = credentials->names.at[i] };

		if (!rg_text_after(file.fact, "file."))
			continue;
		if (!rg_memfile_create(pool, &file.memory))
			return false;
		*RG_APPEND(pool, files->at, files->count) = file;
	}
	for (size_t i = 0; i < files->count; i++) {
		const char *text =
			expand(pool, rg_facts_one(credentials, files->at[i].fact), files);

		if (!rg_memfile_fill(&files->at[i].memory, text, strlen(text)))
			return false;
	}
	return true;
}

const char *rg_credentials_deliver(struct rg_environment *environment,
				   const struct rg_facts *credentials)
{
	struct rg_pool *pool = environment->pool;
	struct memory_files files = { 0 };

	if (!create_files(pool, credentials, &files))
		return rg_pool_format(pool, "cannot keep a credential in memory: %s",
				      strerror(errno));
	for (size_t i = 0; i < credentials->names.count; i++) {
		const char *fact = credentials->names.at[i];
		const char *name = rg_text_after(fact, "env.");

		if (name)
			rg_environment_set(environment, name,
					   expand(pool, rg_facts_one(credentials, fact), &files));
	}
	return NULL;
}
