#include "module/terraform/place.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "loader/base/file.h"
#include "loader/base/glob.h"
#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "module/terraform/backend.h"

#define MAX_PORT_DIGITS 5

struct search {
	struct rg_pool *pool;
	const struct rg_place_inputs *inputs;
	struct rg_list *objections;
	struct rg_place *place;
	/* By the -backend-config flags so far, which are read from the last to the first. */
	struct rg_map assigned; /* top-level names */
	struct rg_map given;	/* keys that have a value */
};

struct config {
	struct rg_pairs settings;
	struct rg_list names; /* each one's whole value is replaced, be it with nothing */
};

/* Variables that move a backend from outside its configuration. */
static const struct {
	const char *variable;
	const char *backend;
	const char *key;
} backend_variables[] = {
	{ "TF_HTTP_ADDRESS", "http", "address" },
	{ "TF_HTTP_LOCK_ADDRESS", "http", "lock_address" },
	{ "TF_HTTP_UNLOCK_ADDRESS", "http", "unlock_address" },
	{ "AWS_ENDPOINT_URL", "s3", "endpoints.s3" },
	{ "AWS_ENDPOINT_URL_S3", "s3", "endpoints.s3" },
	{ "AWS_S3_ENDPOINT", "s3", "endpoints.s3" },
	{ "GOOGLE_STORAGE_CUSTOM_ENDPOINT", "gcs", "storage_custom_endpoint" },
	{ "GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT", "gcs", "storage_custom_endpoint" },
	{ "CONSUL_HTTP_ADDR", "consul", "address" },
	{ "KUBE_NAMESPACE", "kubernetes", "namespace" },
	{ "PG_CONN_STR", "pg", "conn_str" },
	{ "PG_SCHEMA_NAME", "pg", "schema_name" },
	{ "PG_TABLE_NAME", "pg", "table_name" },
	{ "TF_CLOUD_HOSTNAME", "cloud", "hostname" },
	{ "TF_CLOUD_ORGANIZATION", "cloud", "organization" },
};

static const char *after_scheme(const char *value)
{
	return rg_text_after(value + strspn(value, RG_ALPHANUMERIC), "://");
}

/* [SCHEME://]HOST[:PORT][/PATH], and a query only after a scheme, which has it left out. */
static bool is_address(const char *value)
{
	const char *rest = after_scheme(value);
	const char *host = rest ? rest : value;
	const char *at = host + (*host == '[' ? strspn(host, "[" RG_DIGITS "abcdefABCDEF:.")
					      : strspn(host, RG_ALPHANUMERIC "._-"));

	at += *at == ']';
	if (*at == ':' && strspn(at + 1, RG_DIGITS) <= MAX_PORT_DIGITS)
		at += 1 + strspn(at + 1, RG_DIGITS);
	if (*at == '/')
		at += strcspn(at, rest ? "?#" : "?#@=" RG_BLANKS);
	return *at == '\0' || (rest && (*at == '?' || *at == '#'));
}

/* A value that no program has accepted yet may be a secret with a typing error around it. */
static bool is_malformed_address(const struct rg_pair *setting)
{
	static const char *const keys[] = { "*address", "*endpoint*", "hostname", "conn_str",
					    NULL };

	return rg_glob_match_any(keys, setting->key) && !is_address(setting->value);
}

/* Such as two settings in one argument. */
static bool may_hold_more(const char *value)
{
	return strpbrk(value, "=" RG_BLANKS) || rg_glob_match("*:*@*", value);
}

static struct rg_setting *add(struct search *search, struct rg_pair pair, const char *source)
{
	struct rg_setting *setting =
		RG_APPEND(search->pool, search->place->settings, search->place->count);

	*setting = (struct rg_setting){
		.key = rg_backend_key(pair.key),
		.value = pair.value,
		.source = source,
		.secret = rg_setting_is_credential(&pair),
	};
	return setting;
}

RG_PRINTF(2, 3) static void add_objection(struct search *search, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	rg_list_add(search->pool, search->objections,
		    rg_pool_vformat(search->pool, format, arguments));
	va_end(arguments);
}

/* Terraform copies these into every plan, and prefers them to the role's credentials. */
static void add_checked(struct search *search, const struct rg_pairs *settings, const char *source)
{
	for (size_t i = 0; i < settings->count; i++) {
		struct rg_setting *setting = add(search, settings->at[i], source);

		setting->must_name = rg_setting_is_identity(&settings->at[i]);
		if (setting->secret)
			add_objection(
				search,
				"%s sets %s, a credential that Terraform stores in plans and uses "
				"instead of the role; pass it by environment, if at all",
				source, settings->at[i].key);
	}
}

static rg_error parse_config_file(struct rg_pool *pool, const char *path, struct config *config)
{
	const struct rg_file file = rg_file_read(pool, path, RG_MAX_SETTINGS_SIZE);
	rg_error problem = RG_OK;
	const char *name;
	json_t *document;
	json_t *value;

	if (!file.data)
		return rg_error_new(pool, "cannot be read: %s", file.problem);
	if (strlen(file.data) != file.size)
		return rg_error_of("holds NUL bytes");
	if (!rg_text_before(pool, path, ".json"))
		return rg_settings_from_file(pool, file.data, &config->settings, &config->names);
	document = rg_json_parse(pool, file.data, file.size, &problem);
	json_object_foreach(document, name, value)
		rg_list_add(pool, &config->names, name);
	return document ? rg_settings_from_json(pool, document, &config->settings) : problem;
}

static const char *name_in(struct rg_pool *pool, const char *argument)
{
	return rg_text_trim(pool, rg_pool_copy(pool, argument, strcspn(argument, "=")));
}

/* As in Terraform, the value is literal text unless the key is that of an object. */
rg_error rg_settings_from_argument(struct rg_pool *pool, const char *argument,
				   struct rg_pairs *settings)
{
	static const char *const objects[] = { "assume_role", "assume_role_with_web_identity",
					       "endpoints",   "exec",
					       "headers",     "workspaces" };
	const char *value = rg_text_after(strchr(argument, '='), "=");
	const char *key = name_in(pool, argument);

	if (!value || !rg_text_made_of(key, RG_ALPHANUMERIC "_-."))
		return rg_error_of("has no setting's name before its =");
	if (rg_keyword_find(RG_KEYWORDS(objects), key))
		return rg_settings_from_value(pool, key, value, settings);
	if (*value)
		rg_pairs_add(pool, settings, key, value);
	return RG_OK;
}

static bool is_replaced(const struct search *search, const char *key)
{
	return rg_map_get(&search->assigned, rg_pool_copy(search->pool, key, strcspn(key, ".")));
}

/* A value that a later flag changes is still compared. One that it takes away is not there. */
static struct rg_pairs merge_config(struct search *search, const struct config *config)
{
	struct rg_pairs kept = { 0 };

	for (size_t i = 0; i < config->settings.count; i++) {
		const struct rg_pair *setting = &config->settings.at[i];

		if (is_replaced(search, setting->key) && !rg_map_get(&search->given, setting->key))
			continue;
		rg_pairs_add(search->pool, &kept, setting->key, setting->value);
		rg_map_put(search->pool, &search->given, setting->key, search);
	}
	for (size_t i = 0; i < config->names.count; i++)
		rg_map_put(search->pool, &search->assigned, config->names.at[i], search);
	return kept;
}

/* A file unless it holds "=". It is named only if it exists, since it may be a mistyped secret. */
static void add_backend_config(struct search *search, const char *argument, size_t number)
{
	struct rg_pool *pool = search->pool;
	const char *path = rg_folder_path(pool, search->inputs->folder, argument);
	const char *source = "-backend-config";
	const size_t first = search->place->count;
	struct config config = { 0 };
	struct rg_pairs settings;
	rg_error problem;

	if (strchr(argument, '=')) {
		problem = rg_settings_from_argument(pool, argument, &config.settings);
		rg_list_add(pool, &config.names, name_in(pool, argument));
	} else if (access(path, F_OK) != 0) {
		problem = rg_error_new(pool, "number %zu is neither KEY=VALUE nor a file (%s)",
				       number, strerror(errno));
	} else {
		source = rg_pool_format(pool, "-backend-config=%s", argument);
		problem = parse_config_file(pool, path, &config);
	}
	if (problem)
		add_objection(search, "%s %s, so it cannot be checked for credentials", source,
			      rg_error_text(problem));
	settings = merge_config(search, &config);
	add_checked(search, &settings, source);
	for (size_t i = 0; i < settings.count; i++)
		search->place->settings[first + i].secret |=
			is_malformed_address(&settings.at[i]) ||
			may_hold_more(settings.at[i].value);
}

static void add_flags(struct search *search, const struct rg_invocation *invocation)
{
	const bool imports_state = rg_invocation_is(invocation, "workspace new");
	struct rg_list configs = { 0 };

	for (size_t i = 0; i < invocation->flags.count; i++) {
		const struct rg_pair *flag = &invocation->flags.at[i];
		const bool moves_state = rg_text_is(flag->key, "state-out") ||
					 (rg_text_is(flag->key, "state") && !imports_state &&
					  !rg_invocation_is(invocation, "show"));

		if (rg_text_is(flag->key, "backend-config") && *flag->value)
			rg_list_add(search->pool, &configs, flag->value);
		else if (moves_state)
			add(search, (struct rg_pair){ "path", flag->value },
			    rg_pool_format(search->pool, "-%s", flag->key))
				->backend = "local";
	}
	for (size_t number = configs.count; number > 0; number--)
		add_backend_config(search, configs.at[number - 1], number);
}

static void add_variables(struct search *search)
{
	for (size_t i = 0; i < RG_COUNT(backend_variables); i++) {
		const char *variable = backend_variables[i].variable;
		const struct rg_pair pair = { backend_variables[i].key,
					      rg_pairs_get_filled(search->inputs->variables,
								  variable) };
		struct rg_setting *setting;

		if (!pair.value)
			continue;
		setting = add(search, pair, variable);
		setting->backend = backend_variables[i].backend;
		setting->secret |=
			is_malformed_address(&pair) ||
			(rg_text_is(setting->backend, "http") && !after_scheme(pair.value));
	}
}

/* A backend without a type keeps its state in a local file. */
static void add_backend(struct search *search, const char *type, const struct rg_pairs *settings,
			const char *source)
{
	struct rg_place *place = search->place;

	place->backend = type ? type : place->complete ? "local" : NULL;
	place->backend_source =
		rg_pool_format(search->pool, type ? "%s is" : "without init, %s is", source);
	if (place->complete)
		add_checked(search, settings, source);
	for (size_t i = 0; !place->complete && i < settings->count; i++)
		add(search, settings->at[i], source);
	if (rg_text_is(place->backend, "local") && !rg_pairs_get(settings, "path") &&
	    !rg_map_get(&search->given, "path"))
		add(search, (struct rg_pair){ "path", "terraform.tfstate" }, source);
}

/* The configuration's backend, whose settings -backend-config overrides. */
static void add_declared(struct search *search, const char *subject, const char *source)
{
	struct rg_backend_block declared;
	rg_error problem = rg_backend_block_read(search->pool, search->inputs->folder->path,
						 search->inputs->invocation->product, &declared);
	struct rg_pairs remaining = { 0 };

	if (problem) {
		add_objection(search, "%s cannot be checked: %s", subject, rg_error_text(problem));
		/* Or the refusal would blame the settings that could not be read. */
		search->place->complete = false;
		return;
	}
	for (size_t i = 0; i < declared.settings.count; i++)
		if (!is_replaced(search, declared.settings.at[i].key))
			*RG_APPEND(search->pool, remaining.at, remaining.count) =
				declared.settings.at[i];
	add_backend(search, declared.type, &remaining, source);
}

struct rg_place *rg_place_settle(struct rg_pool *pool, const struct rg_folder *folder,
				 const struct rg_invocation *init, struct rg_list *objections)
{
	const struct rg_place_inputs inputs = { .invocation = init, .folder = folder };
	struct search search = { pool, &inputs, objections,
				 .place = rg_pool_alloc(pool, 1, sizeof(*search.place)) };

	search.place->complete = true;
	add_flags(&search, init);
	add_declared(&search, "the backend", "the configuration's backend");
	return search.place;
}

static void add_settled(struct search *search, const struct rg_place *settled)
{
	struct rg_place *place = search->place;

	place->backend = settled->backend;
	place->backend_source = "the configuration's backend is";
	place->complete = settled->complete;
	for (size_t i = 0; i < settled->count; i++)
		*RG_APPEND(search->pool, place->settings, place->count) = settled->settings[i];
}

/* Apply obeys the plan's backend whatever the folder says, and plain init replaces the folder's. */
static void add_effective_backend(struct search *search, const struct rg_invocation *invocation)
{
	const struct rg_place_inputs *inputs = search->inputs;
	const struct rg_folder *folder = search->inputs->folder;
	const bool init = rg_invocation_is(invocation, "init");

	if (inputs->plan.backend)
		add_backend(search, inputs->plan.backend, &inputs->plan.settings,
			    "the plan's backend");
	else if (inputs->settled)
		add_settled(search, inputs->settled);
	else if (init && inputs->action == RG_SURGERY)
		add_declared(search, "the backend to migrate to", "the new backend");
	else if (!init || rg_invocation_clears(invocation, "backend"))
		add_backend(search, folder->backend, &folder->settings, "the folder's backend");
}

struct rg_place *rg_place_describe(struct rg_pool *pool, const struct rg_place_inputs *inputs,
				   struct rg_list *objections)
{
	const struct rg_folder *folder = inputs->folder;
	struct search search = { pool, inputs, objections,
				 .place = rg_pool_alloc(pool, 1, sizeof(*search.place)) };

	*search.place = (struct rg_place){
		.directory = folder->directory ? folder->directory : folder->path,
		.workspace = folder->workspace,
		.any_workspace = inputs->action == RG_READ &&
				 (inputs->invocation->subcommand->traits & RG_ANY_WORKSPACE),
		.complete = inputs->plan.backend || inputs->action == RG_DIRECT_APPLY ||
			    inputs->action == RG_SURGERY || inputs->action == RG_UNLOCK,
		.choice = rg_pairs_get_filled(inputs->variables, "RUNNERGATE_TARGET"),
	};
	if (!inputs->settled)
		add_flags(&search, inputs->invocation);
	add_effective_backend(&search, inputs->invocation);
	add_variables(&search);
	/* OpenTofu does not check this, and applies the plan to the selected workspace. */
	if (inputs->plan.backend && !rg_text_is(inputs->plan.workspace, folder->workspace))
		add_objection(&search,
			      "the workspace is \"%s\", and the plan was made for \"%.100s\"",
			      folder->workspace, inputs->plan.workspace);
	return search.place;
}
