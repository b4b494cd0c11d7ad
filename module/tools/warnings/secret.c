/* Warnings about secret files that a job could read, and about what a sandbox sees. */
#include <string.h>
#include <sys/stat.h>

#include "loader/base/file.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "module/broker/sandbox.h"
#include "module/tools/warnings/warnings.h"

/* With a last "/", and without links as far as it exists: `check` may run on another machine. */
static const char *real_path(struct rg_pool *pool, const char *path)
{
	const char *rest = "";
	const char *start;

	while (!(start = rg_file_resolve(pool, path)) && !rg_text_is(path, "/")) {
		const char *folder = rg_path_folder(pool, path);

		rest = rg_pool_format(pool, "%s/%s", path + strlen(folder), rest);
		path = folder;
	}
	path = rg_pool_format(pool, "%s/%s", start ? start : "", rest);
	while (strstr(path, "//"))
		path = rg_text_replace(pool, path, "//", "/");
	return path;
}

static bool is_within(struct rg_pool *pool, const char *path, const char *folder)
{
	return rg_text_after(real_path(pool, path), real_path(pool, folder)) != NULL;
}

/* The folder that no sandbox sees and that holds the path, or NULL. */
static const char *find_cover(const struct rg_warner *warner,
			      const struct rg_broker_settings *settings, const char *path)
{
	if (is_within(warner->pool, path, warner->install->config))
		return warner->install->config;
	return is_within(warner->pool, path, settings->state) ? settings->state : NULL;
}

void rg_warnings_check_exposed(struct rg_warner *warner, const struct rg_broker_settings *settings)
{
	for (size_t i = 0; i < settings->exposed.count; i++) {
		const char *cover = find_cover(warner, settings, settings->exposed.at[i]);

		if (cover)
			rg_warn(warner, RG_WHOLE_FILE(RG_BROKER_FILE),
				"`expose %s` has no effect, because %s is hidden from every "
				"sandbox; keep the file elsewhere",
				settings->exposed.at[i], cover);
	}
}

/* Terraform runs as the broker's user, so a file's mode does not keep a commit's code out. */
static void check_unseen(struct rg_warner *warner, const struct rg_broker_settings *settings,
			 struct rg_location location, struct rg_pair file)
{
	const struct rg_list visible = rg_sandbox_visible(warner->pool, settings);

	if (find_cover(warner, settings, file.value))
		return;
	for (size_t i = 0; i < visible.count; i++) {
		if (!is_within(warner->pool, file.value, visible.at[i]))
			continue;
		rg_warn_about(warner, file.key, location,
			      "sandboxes see %s, so any job that may plan can read %s=%s; move it "
			      "into %s",
			      visible.at[i], file.key, file.value, warner->install->config);
		return;
	}
}

static void check_file(struct rg_warner *warner, const struct rg_broker_settings *settings,
		       const struct rg_line *line, struct rg_pair file)
{
	struct stat status;

	if (settings->listener_count > 0)
		check_unseen(warner, settings, line->location, file);
	else
		rg_warn(warner, line->location,
			"plugins run as the job's user, so any job can read %s=%s if %s can; keep "
			"the secret on a broker, see runnergate-broker(8)",
			file.key, file.value, line->name);
	if (stat(file.value, &status) == 0 && (status.st_mode & S_IROTH))
		rg_warn(warner, line->location, "everyone may read %s=%s; run chmod o-r on it",
			file.key, file.value);
}

static void check_line(struct rg_warner *warner, const struct rg_broker_settings *settings,
		       const struct rg_line *line)
{
	struct rg_map seen = { 0 }; /* each of a line's roles names them again */

	for (size_t i = 0; i < line->secret_files.count; i++) {
		const struct rg_pair file = line->secret_files.at[i];

		if (rg_map_add(warner->pool, &seen, file.value))
			check_file(warner, settings, line, file);
	}
}

static void check_target(struct rg_warner *warner, const struct rg_broker_settings *settings,
			 const struct rg_target *target)
{
	for (size_t i = 0; i < target->secret_count; i++) {
		const struct rg_secret *secret = &target->secrets[i];
		const char *path = rg_install_path(warner->pool, warner->install, secret->path);

		check_unseen(warner, settings, secret->location,
			     (struct rg_pair){ secret->variable, path });
	}
}

void rg_warnings_check_secrets(struct rg_warner *warner, const struct rg_broker_settings *settings)
{
	for (size_t i = 0; i < warner->stack->count; i++)
		check_line(warner, settings, &warner->stack->lines[i]);
	for (size_t i = 0; i < settings->listener_count; i++)
		if (settings->listeners[i].key)
			check_unseen(warner, settings, RG_WHOLE_FILE(RG_BROKER_FILE),
				     (struct rg_pair){ "key", settings->listeners[i].key });
	for (size_t i = 0; settings->listener_count > 0 && i < warner->rules->target_count; i++)
		check_target(warner, settings, &warner->rules->targets[i]);
}
