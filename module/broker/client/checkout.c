/* What the job sends of its checkout: how it differs from the commit, the inputs, and git's
 * objects. */
#include <fcntl.h>
#include <string.h>

#include <openssl/evp.h>

#include "loader/base/glob.h"
#include "loader/base/program.h"
#include "loader/base/text.h"
#include "module/broker/bundle.h"
#include "module/broker/client/client.h"
#include "module/broker/inputs.h"
#include "module/platform/output.h"
#include "module/run/surgery.h"
#include "module/seal/files.h"

#define SHA1_LENGTH 40
#define MAX_DIFFERENCES 10000 /* that are told */

/* `folder` is from the checkout's root. It needs a .git of its own, as a submodule has. */
static struct rg_program_result git(const struct rg_client *client, const char *folder,
				    const char *const *words, const struct rg_memfile *input)
{
	struct rg_pool *pool = client->pool;
	const char *path = rg_tracked_find_git(pool, client->variables);
	const char *const start[] = { path, "--git-dir=.git", "--work-tree=.",
				      "--no-replace-objects", "--no-optional-locks" };
	struct rg_environment environment = { .pool = pool };
	struct rg_program program = {
		.folder = rg_pool_format(pool, "%s/%s", client->wrapper->folder.root, folder),
		.input = input,
		.limit = RG_MAX_PACK,
	};
	struct rg_list argv = { 0 };

	if (!path)
		return (struct rg_program_result){ .status = -1, .errors = "git is not installed" };
	for (size_t i = 0; i < RG_COUNT(start); i++)
		rg_list_add(pool, &argv, start[i]);
	for (; *words; words++)
		rg_list_add(pool, &argv, *words);
	rg_environment_inherit_harmless(&environment, client->variables);
	program.argv = argv.at;
	program.environment = rg_pairs_spell(pool, &environment.variables).at;
	return rg_program_run(pool, &program);
}

/* Nothing if git failed, and the broker then says what it lacks. */
static bool send_output(struct rg_client *client, struct rg_program_result result)
{
	return result.status == 0 ? rg_channel_send_file(&client->broker, result.output.fd)
				  : rg_channel_send(&client->broker, rg_bytes_of("", 0));
}

static const char *folder_of(const struct rg_fields *question)
{
	const char *folder = rg_fields_get(question, "folder");

	return rg_path_is_plain(folder) ? folder : ".";
}

bool rg_client_list_objects(struct rg_client *client, const struct rg_fields *question)
{
	const char *commit = rg_fields_get(question, "commit");
	struct rg_program_result result;
	const char *listing;

	if (!commit || !rg_text_made_of(commit, RG_DIGITS "abcdef"))
		return false;
	/* A partial clone lists what it lacks after a "?". pack-objects then fetches that at once.
	 */
	result = git(client, folder_of(question),
		     RG_WORDS("rev-list", "--objects", "--no-object-names", "--missing=print",
			      "--no-walk", commit, "--"),
		     NULL);
	listing = result.status == 0 ? rg_memfile_text(client->pool, &result.output) : "";
	listing = rg_text_replace(client->pool, listing, "?", "");
	return rg_channel_send(&client->broker, rg_bytes_of(listing, strlen(listing)));
}

bool rg_client_send_pack(struct rg_client *client, const struct rg_fields *question)
{
	const char *objects = rg_fields_get(question, "objects");
	struct rg_memfile list;

	return objects && rg_memfile_hold(client->pool, &list, objects, strlen(objects)) &&
	       send_output(client,
			   git(client, folder_of(question),
			       RG_WORDS("pack-objects", "--stdout", "--quiet", "--window=0"),
			       &list));
}

bool rg_client_send_file(struct rg_client *client, const struct rg_fields *question)
{
	const char *name = rg_fields_get(question, "name");
	const int fd = rg_path_is_plain(name)
			       ? open(rg_pool_format(client->pool, "%s/%s",
						     client->wrapper->folder.root, name),
				      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
			       : -1;
	const bool sent = fd >= 0 ? rg_channel_send_file(&client->broker, fd)
				  : rg_channel_send(&client->broker, rg_bytes_of("", 0));

	if (fd >= 0)
		close(fd);
	return sent;
}

struct survey {
	struct rg_client *client;
	const struct rg_folder *folder;
	struct rg_seal_inputs sealing; /* for what a seal would leave out */
	struct rg_list globs;	       /* of the files that are inputs */
	struct rg_list tracked;
	struct rg_fields answer;
	struct rg_buf files;
	rg_error problem;
};

static void add_file(struct survey *survey, const char *name, const char *path, size_t limit)
{
	struct rg_pool scratch = { 0 };
	const struct rg_file file = rg_file_read(&scratch, path, limit);

	if (file.data)
		rg_bundle_add(&survey->files,
			      (struct rg_member){ name, rg_bytes_of(file.data, file.size),
						  access(path, X_OK) == 0 });
	else if (!survey->problem)
		survey->problem = rg_error_new(survey->client->pool, "%s", file.problem);
	rg_pool_release(&scratch);
}

/* With a saved plan, the inputs are those that it holds. */
static bool take_input(struct survey *survey, const char *name, const char *path)
{
	if (!rg_inputs_admit_file(&survey->globs, survey->folder, name))
		return false;
	if (!rg_invocation_plan(survey->client->invocation) && !survey->problem)
		add_file(survey, name, path, RG_MAX_INPUTS);
	if (survey->files.size > RG_MAX_INPUTS)
		survey->problem = rg_error_of("the files that `inputs` names are over 200 MiB");
	return true;
}

static void tell(struct survey *survey, const char *difference, const char *name, const char *path)
{
	struct rg_pool *pool = survey->client->pool;

	if (survey->answer.pairs.count < MAX_DIFFERENCES &&
	    !rg_walk_ignores(pool, &survey->sealing, path))
		rg_fields_add(&survey->answer, difference, rg_pool_string(pool, name));
}

/* A link is not sent, and without it a fileset() of its folder would be empty. */
static void check_link(struct survey *survey, struct rg_pool *pool, const char *name,
		       const char *path)
{
	const char *const names[] = {
		rg_pool_format(pool, "%s/", name),
		rg_pool_format(pool, "%s/", rg_folder_name(pool, survey->folder, path)),
	};

	for (size_t i = 0; i < survey->globs.count * RG_COUNT(names); i++) {
		const char *glob = survey->globs.at[i / RG_COUNT(names)];
		const char *start = names[i % RG_COUNT(names)];

		if (!rg_invocation_plan(survey->client->invocation) &&
		    (rg_text_after(glob, start) || rg_glob_match(glob, start)))
			survey->problem = rg_error_new(survey->client->pool,
						       "%s is a link to a folder, which cannot be "
						       "an input; make it a copy",
						       name);
	}
}

static bool visit(void *context, struct rg_pool *pool, const struct rg_entry *entry)
{
	struct survey *survey = context;
	const struct rg_folder *folder = survey->folder;
	const char *name = rg_text_after(entry->path, rg_pool_format(pool, "%s/", folder->root));

	if (!name || rg_tracked_has(&survey->tracked, folder, entry->path) ||
	    (!entry->is_link && take_input(survey, name, entry->path)))
		return !survey->problem;
	if (entry->is_link)
		check_link(survey, pool, name, entry->path);
	if (!entry->is_leftover &&
	    rg_text_after(entry->path, rg_pool_format(pool, "%s/", folder->path)))
		tell(survey, "new", name, entry->path);
	return true;
}

/* An input may be anywhere in the checkout, and may be among what the target ignores. */
static void find_new_files(struct survey *survey)
{
	const bool everywhere = survey->globs.count > 0;
	const struct rg_target ignoring_nothing = { 0 };
	struct rg_seal_inputs sealing = survey->sealing;
	const struct rg_map named = { 0 };
	const struct rg_walk walk = { &sealing, &named, .visit = visit, .context = survey };
	rg_error unlisted;

	sealing.target = &ignoring_nothing;
	survey->tracked = rg_tracked_read(survey->client->pool, &sealing);
	unlisted =
		rg_walk_run(&walk, ".", everywhere ? survey->folder->root : survey->folder->path);
	if (unlisted)
		rg_output_message("warning: %s", rg_error_text(unlisted));
}

static rg_error ask_git(const struct survey *survey, const char *const *words,
			struct rg_file *output)
{
	const struct rg_program_result result = git(survey->client, ".", words, NULL);
	struct rg_pool *pool = survey->client->pool;

	if (result.status != 0)
		return rg_error_new(pool,
				    "a broker needs a checkout that git made, and git says: %.500s",
				    rg_text_trim(pool, result.errors));
	*output = rg_memfile_read(pool, &result.output);
	return RG_OK;
}

/* Git also calls a file changed if the commit's own attributes would rewrite its line ends. */
static bool is_blob(const char *path, const char *id)
{
	struct rg_pool pool = { 0 };
	const struct rg_file file = rg_file_read(&pool, path, RG_MAX_INPUTS);
	struct rg_buf blob = { .pool = &pool };
	unsigned char sum[EVP_MAX_MD_SIZE];
	size_t size = 0;
	bool same;

	rg_buf_format(&blob, "blob %zu", file.size);
	rg_buf_add(&blob, "", 1);
	rg_buf_add(&blob, file.data ? file.data : "", file.size);
	same = file.data &&
	       EVP_Q_digest(NULL, strlen(id) == SHA1_LENGTH ? "SHA1" : "SHA256", NULL, blob.data,
			    blob.size, sum, &size) == 1 &&
	       rg_text_is(rg_hex(&pool, sum, size), id);
	rg_pool_release(&pool);
	return same;
}

static bool note_sealed(void *context, struct rg_pool *pool, const struct rg_entry *entry)
{
	(void)pool;
	*(bool *)context = !entry->is_leftover;
	return entry->is_leftover;
}

static bool would_be_sealed(const struct survey *survey, const char *path)
{
	const struct rg_map named = { 0 };
	bool sealed = access(path, F_OK) != 0;
	const struct rg_walk walk = { &survey->sealing, &named, .visit = note_sealed,
				      .context = &sealed };

	return rg_walk_run(&walk, ".", path) || sealed;
}

/* `entry` is ":MODE MODE ID ID STATUS", with the commit's side first. */
static void take_change(struct survey *survey, const char *entry, const char *name)
{
	struct rg_pool *pool = survey->client->pool;
	const char *path = rg_pool_format(pool, "%s/%s", survey->folder->root, name);
	struct rg_list words = { 0 };

	rg_list_split(pool, &words, entry, ' ');
	if ((words.count > 2 && is_blob(path, words.at[2])) ||
	    (access(path, F_OK) == 0 && take_input(survey, name, path)))
		return;
	if (would_be_sealed(survey, path))
		tell(survey, "changed", name, path);
}

static rg_error compare_with_commit(struct survey *survey)
{
	struct rg_pool *pool = survey->client->pool;
	struct rg_fields changes = { .pool = pool }; /* git's -z has the same form */
	struct rg_file changed = { 0 };
	struct rg_file head = { 0 };
	rg_error problem;

	if ((problem = ask_git(survey, RG_WORDS("rev-parse", "--verify", "HEAD"), &head)) ||
	    (problem = ask_git(survey,
			       RG_WORDS("-c", "core.fileMode=false", "diff", "--raw", "--no-abbrev",
					"-z", "--no-renames", "--ignore-submodules=untracked",
					"HEAD", "--"),
			       &changed)))
		return problem;
	rg_fields_add(&survey->answer, "head", rg_text_trim(pool, head.data));
	if (!rg_fields_decode(&changes, rg_bytes_of(changed.data, changed.size)))
		return rg_error_of("cannot read what `git diff` says");
	for (size_t i = 0; i < changes.pairs.count; i++)
		take_change(survey, changes.pairs.at[i].key, changes.pairs.at[i].value);
	find_new_files(survey);
	return survey->problem;
}

static void add_text(struct rg_buf *bundle, const char *name, const char *text)
{
	if (text)
		rg_bundle_add(bundle,
			      (struct rg_member){ .name = name,
						  .content = rg_bytes_of(text, strlen(text)) });
}

static void add_approvals(struct survey *survey, const char *folder)
{
	struct rg_pool *pool = survey->client->pool;
	struct rg_list names = { 0 };

	if (rg_file_list(pool, folder, &names))
		for (size_t i = 0; i < names.count; i++)
			if (rg_text_before(pool, names.at[i], RG_APPROVAL_SUFFIX))
				add_file(survey, names.at[i],
					 rg_pool_format(pool, "%s/%s", folder, names.at[i]),
					 RG_MAX_APPROVAL_SIZE);
}

bool rg_client_send_approvals(struct rg_client *client, const struct rg_fields *question)
{
	const struct rg_pairs salts = rg_requests_list(client->wrapper);
	struct survey survey = { .client = client, .files.pool = client->pool };
	struct rg_fields requests = { .pool = client->pool };

	(void)question;
	rg_fields_add_pairs(&requests, "request", &salts);
	rg_bundle_add(&survey.files, (struct rg_member){ .name = "requests",
							 .content = rg_fields_encode(&requests) });
	add_approvals(&survey, client->wrapper->folder.path);
	if (survey.problem)
		rg_output_message("warning: %s", rg_error_text(survey.problem));
	return rg_channel_send(&client->broker, rg_bundle_bytes(&survey.files));
}

/* The seal goes as the text that its digest is of, which the broker can verify unread. */
static rg_error gather_plan(struct survey *survey, const char *path)
{
	struct rg_pool *pool = survey->client->pool;
	struct rg_seal seal = { 0 };

	add_file(survey, "plan", path, RG_MAX_PLAN_SIZE);
	if (survey->problem || !rg_invocation_is(survey->client->invocation, "apply") ||
	    access(rg_seal_path(pool, path), F_OK) != 0 ||
	    (survey->problem = rg_seal_read(pool, &seal, rg_seal_path(pool, path))))
		return survey->problem;
	add_text(&survey->files, "seal-body", rg_json_canonical(pool, seal.body));
	add_text(&survey->files, "seal-token", seal.token);
	add_approvals(survey, rg_path_folder(pool, path));
	return survey->problem;
}

bool rg_client_describe_checkout(struct rg_client *client, const struct rg_fields *question)
{
	const struct rg_folder *folder = &client->wrapper->folder;
	const char *plan = rg_invocation_plan(client->invocation);
	const char *out = rg_invocation_flag(client->invocation, "out");
	const struct rg_saved_plan saved = { .path = plan  ? plan
						     : out ? out
							   : "plan.tfplan",
					     .folder = folder };
	struct survey survey = {
		.client = client,
		.folder = folder,
		.sealing = { .pool = client->pool,
			     .target = client->screened.target,
			     .saved = &saved,
			     .variables = client->variables },
		.globs = rg_inputs_files(client->pool, client->screened.target),
		.answer.pool = client->pool,
		.files.pool = client->pool,
	};
	rg_error problem = compare_with_commit(&survey);

	(void)question;
	if (!problem && plan)
		problem = gather_plan(&survey, rg_folder_path(client->pool, folder, plan));
	rg_fields_add(&survey.answer, "problem", rg_error_text(problem));
	client->files = rg_bundle_bytes(&survey.files);
	return rg_channel_send_fields(&client->broker, &survey.answer);
}
