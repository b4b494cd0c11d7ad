/* Where the stack keeps its log. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "loader/base/file.h"
#include "loader/base/text.h"
#include "module/tools/audit/audit.h"

/* Any other line would give a part of the log, or the same records again. */
static const char *find_file(const struct rg_stack *stack)
{
	for (size_t i = 0; i < stack->count; i++) {
		const struct rg_line *line = &stack->lines[i];
		const char *file = rg_pairs_get(&line->options, "file");

		if (file && !line->path && rg_text_is(line->name, "log") &&
		    line->actions.count + line->targets.count == 0)
			return file;
	}
	return NULL;
}

/* As logrotate names them: LOG.1, LOG.2.gz or LOG-20270115.gz. */
static bool is_part(const char *name, const char *log)
{
	const char *rest = rg_text_after(name, log);

	return rest && (!*rest || rg_text_is(rest, ".head") ||
			(strchr(".-", *rest) && isdigit((unsigned char)rest[1])));
}

rg_error rg_audit_find_log(struct rg_pool *pool, const struct rg_config *config,
			   struct rg_list *paths)
{
	const char *file = find_file(&config->stack);
	struct rg_list names = { 0 };
	const char *folder;

	if (!file)
		return rg_error_of(
			"no log line of the stack writes every record to a file; name the "
			"files, or use: journalctl -o cat -t runnergate | runnergate "
			"audit");
	file = rg_install_path(pool, &config->install, file);
	folder = rg_path_folder(pool, file);
	if (!rg_file_list(pool, folder, &names))
		return rg_file_error(pool, folder);
	for (size_t i = 0; i < names.count; i++)
		if (is_part(names.at[i], basename(file)))
			rg_list_add(pool, paths,
				    rg_pool_format(pool, "%s/%s", folder, names.at[i]));
	return paths->count > 0 ? RG_OK
				: rg_error_new(pool, "nothing has been recorded in %s yet", file);
}
