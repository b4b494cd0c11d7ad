#include "module/step.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "loader/base/file.h"
#include "module/cli.h"

/* In one write, since Terragrunt plans several units at once. */
RG_PRINTF(3, 4)
static void append(const struct rg_pairs *variables, const char *variable, const char *format, ...)
{
	const char *path = rg_pairs_get_filled(variables, variable);
	struct rg_pool pool = { 0 };
	va_list arguments;
	const char *text;
	int fd;

	if (!path)
		return;
	va_start(arguments, format);
	text = rg_pool_vformat(&pool, format, arguments);
	va_end(arguments);
	fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
	if (fd < 0 || !rg_file_write_all(fd, text, strlen(text)))
		rg_cli_complain("warning: cannot write to %s: %s", variable, strerror(errno));
	if (fd >= 0)
		close(fd);
	rg_pool_release(&pool);
}

void rg_step_output(const struct rg_pairs *variables, const char *name, const char *value)
{
	append(variables, "GITHUB_OUTPUT", "%s=%s\n", name, value);
}

void rg_step_summarise(const struct rg_pairs *variables, const char *markdown)
{
	append(variables, "GITHUB_STEP_SUMMARY", "%s\n", markdown);
}
