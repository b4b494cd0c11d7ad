#include "module/seal/request.h"

#include <string.h>

#include <runnergate/facts.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/platform/output.h"
#include "module/seal/surgery.h"

#define FORMAT_VERSION 1
#define SALT_SIZE 16

static bool is_salt(const char *text)
{
	return text && strlen(text) == (size_t)SALT_SIZE * 2 &&
	       rg_text_made_of(text, RG_DIGITS "abcdef");
}

static void set_digest(struct rg_pool *pool, struct rg_surgery_request *request)
{
	struct rg_pool scratch = { 0 };
	const char *canonical = rg_json_canonical(&scratch, request->body);

	request->digest = rg_sha256(pool, canonical, strlen(canonical));
	rg_pool_release(&scratch);
}

/* Not the attempt or the job, so that a later job or a re-run can use the approval. */
static rg_error put_job(const struct rg_request_inputs *inputs, json_t *body)
{
	static const char *const names[] = { "repository", "commit", "run_id", "actor" };

	for (size_t i = 0; i < RG_COUNT(names); i++) {
		const char *fact = rg_pool_format(inputs->pool, RG_FACTS_JOB "%s", names[i]);

		if (!rg_facts_one(inputs->job, fact))
			return rg_error_new(inputs->pool,
					    "a request needs %s, and no identify line has set it",
					    fact);
		rg_json_put_text(body, names[i], rg_facts_one(inputs->job, fact));
	}
	return RG_OK;
}

static rg_error put_call(const struct rg_request_inputs *inputs, json_t *body)
{
	const struct rg_surgery_labels labels = rg_surgery_label(inputs->pool, inputs->call);

	rg_json_put_text(body, "product", rg_products[inputs->call->product]);
	rg_json_put_text(body, "subcommand", inputs->call->subcommand->name);
	rg_json_put_list(body, "flags", &labels.flags);
	rg_json_put_list(body, "addresses", &labels.addresses);
	rg_json_put_list(body, "broker_arguments", &inputs->sources->broker);
	return labels.unreadable
		       ? rg_error_of("an address cannot be shown to an approver; write it "
				     "without blanks, and quote it for the shell, as in "
				     "'aws_instance.web[\"key\"]'")
		       : RG_OK;
}

static void put_files(const struct rg_request_inputs *inputs, json_t *body)
{
	const struct rg_pairs *files = &inputs->sources->files;
	json_t *array = rg_json_put_array(body, "files");

	for (size_t i = 0; i < files->count; i++) {
		json_t *file = rg_json_object(inputs->pool);

		rg_json_put_text(file, "name", files->at[i].key);
		rg_json_put_text(file, "sha256", files->at[i].value);
		rg_json_append(array, file);
	}
	rg_json_put_text(body, "configuration", inputs->sources->configuration);
	rg_json_put_text(body, "checkout", inputs->sources->checkout);
	rg_json_put(body, "state", inputs->sources->state ? inputs->sources->state : json_null());
}

/* `backend` shows too little to tell two states apart: no query, and only the usual settings. */
static void add_backend(struct rg_fields *fields, const struct rg_place *place)
{
	struct rg_list settings = { 0 };

	for (size_t i = 0; i < place->count; i++) {
		const struct rg_setting *setting = &place->settings[i];

		if (!setting->secret &&
		    (!setting->backend || rg_text_is(setting->backend, place->backend)))
			rg_list_add(fields->pool, &settings,
				    rg_pool_format(fields->pool, "%s=%s", setting->key,
						   setting->value));
	}
	rg_fields_add_list(fields, "backend", &settings);
}

/* Returns all that `inputs` is a hash of. What keep-env names is a credential of this one job. */
static const char *put_variables(const struct rg_request_inputs *inputs, json_t *body)
{
	const struct rg_pairs *variables = &inputs->sources->variables;
	struct rg_fields fields = { .pool = inputs->pool };
	struct rg_pairs counted = { 0 };
	struct rg_list settings;
	struct rg_list names = { 0 };
	struct rg_bytes bytes;

	for (const struct rg_pair *at = variables->at; at && at < variables->at + variables->count;
	     at++) {
		if (rg_glob_match_any(inputs->target->keep_env.at, at->key))
			continue;
		rg_list_add(inputs->pool, &names, at->key);
		rg_pairs_add(inputs->pool, &counted, at->key, at->value);
	}
	settings = rg_pairs_spell(inputs->pool, &counted);
	rg_list_sort(&names);
	rg_list_sort(&settings);
	rg_json_put_list(body, "variables", &names);
	rg_fields_add_list(&fields, "variable", &settings);
	rg_fields_add_list(&fields, "hidden", &inputs->sources->hidden);
	add_backend(&fields, inputs->place);
	bytes = rg_fields_encode(&fields);
	return rg_sha256(inputs->pool, bytes.data, bytes.size);
}

static void set_salt(const struct rg_request_inputs *inputs, struct rg_surgery_request *request,
		     const char *unsalted, const char *salt)
{
	struct rg_pool scratch = { 0 };
	const char *salted = rg_pool_format(&scratch, "%s:%s", salt, unsalted);

	rg_json_put_text(request->body, "salt", salt);
	rg_json_put_text(request->body, "arguments", rg_surgery_hash(&scratch, salt, inputs->call));
	rg_json_put_text(request->body, "inputs", rg_sha256(&scratch, salted, strlen(salted)));
	set_digest(inputs->pool, request);
	rg_pool_release(&scratch);
}

/* A new request shares the salt of an old one, so that the job can be told how the two differ. */
static void choose_salt(const struct rg_request_inputs *inputs, struct rg_surgery_request *request,
			const char *unsalted)
{
	const struct rg_pairs *brought = &inputs->sources->brought;
	const char *first = NULL;

	for (size_t i = 0; i < brought->count && i < RG_MAX_REQUESTS; i++) {
		if (!is_salt(brought->at[i].value))
			continue;
		set_salt(inputs, request, unsalted, brought->at[i].value);
		if (rg_text_is(request->digest, brought->at[i].key))
			return;
		first = first ? first : brought->at[i].value;
	}
	set_salt(inputs, request, unsalted, first ? first : rg_random_hex(inputs->pool, SALT_SIZE));
}

rg_error rg_request_make(const struct rg_request_inputs *inputs, struct rg_surgery_request *request)
{
	json_t *body = rg_json_object(inputs->pool);
	rg_error problem;

	rg_json_put_text(body, "target", inputs->target->name);
	rg_json_put_text(body, "directory", inputs->place->directory);
	rg_json_put_text(body, "workspace", inputs->place->workspace);
	rg_json_put(body, "backend", rg_seal_describe_backend(inputs->pool, inputs->place));
	if ((problem = put_job(inputs, body)) || (problem = put_call(inputs, body)))
		return problem;
	put_files(inputs, body);
	request->body = body;
	choose_salt(inputs, request, put_variables(inputs, body));
	return strlen(rg_request_text(inputs->pool, request)) > RG_MAX_REQUEST_SIZE
		       ? rg_error_of(
				 "its request would be over the limit of 16 MiB; split the call")
		       : RG_OK;
}

const char *rg_request_name(struct rg_pool *pool, const struct rg_surgery_request *request)
{
	return rg_pool_format(pool, "surgery.%.8s" RG_REQUEST_SUFFIX, request->digest);
}

static json_t *document_of(struct rg_pool *pool, const struct rg_surgery_request *request)
{
	json_t *document = rg_json_object(pool);

	rg_json_put_integer(document, "version", FORMAT_VERSION);
	rg_json_put(document, "surgery", request->body);
	return document;
}

const char *rg_request_text(struct rg_pool *pool, const struct rg_surgery_request *request)
{
	return rg_output_json(pool, document_of(pool, request));
}

const char *rg_request_json(struct rg_pool *pool, const struct rg_surgery_request *request)
{
	json_t *document = document_of(pool, request);

	rg_json_put_text(document, "digest", request->digest);
	return rg_output_json(pool, document);
}

static void add_each(struct rg_buf *text, const char *heading, const json_t *array)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		rg_output_line(text, "  %-10s%s", heading,
			       rg_json_text(text->pool, json_array_get(array, i)));
}

const char *rg_request_describe(struct rg_pool *pool, const struct rg_surgery_request *request)
{
	const json_t *body = request->body;
	const json_t *files = json_object_get(body, "files");
	const json_t *state = json_object_get(body, "state");
	struct rg_buf text = { .pool = pool };

	rg_output_line(&text, "Surgery on %s: %s %s", rg_seal_member(pool, body, "target"),
		       rg_seal_member(pool, body, "product"),
		       rg_seal_member(pool, body, "subcommand"));
	add_each(&text, "flag", json_object_get(body, "flags"));
	add_each(&text, "address", json_object_get(body, "addresses"));
	add_each(&text, "argument", json_object_get(body, "broker_arguments"));
	add_each(&text, "variable", json_object_get(body, "variables"));
	for (size_t i = 0; i < json_array_size(files); i++)
		rg_output_line(&text, "  %-10s%s  %s", "file",
			       rg_seal_member(pool, json_array_get(files, i), "sha256"),
			       rg_seal_member(pool, json_array_get(files, i), "name"));
	rg_output_line(&text, "Digest: %s", request->digest);
	rg_output_line(&text, "Asked for in %s at %s, by %s in run %s",
		       rg_seal_member(pool, body, "repository"),
		       rg_seal_member(pool, body, "commit"), rg_seal_member(pool, body, "actor"),
		       rg_seal_member(pool, body, "run_id"));
	rg_output_line(
		&text, "For %s, workspace %s, of %s", rg_seal_member(pool, body, "directory"),
		rg_seal_member(pool, body, "workspace"), rg_seal_member(pool, body, "backend"));
	if (json_object_size(state) > 0)
		rg_output_line(&text, "Only while the state is at serial %s of lineage %s",
			       rg_seal_member(pool, state, "serial"),
			       rg_seal_member(pool, state, "lineage"));
	else if (json_is_object(state))
		rg_output_line(&text, "Only while there is no state");
	return rg_buf_text(&text);
}

/* Indented code, which no text inside can end. */
const char *rg_request_markdown(struct rg_pool *pool, const struct rg_surgery_request *request)
{
	const char *lines = rg_text_before(pool, rg_request_describe(pool, request), "\n");

	return rg_pool_format(pool, "### Request for surgery\n\n    %s\n\n",
			      rg_text_replace(pool, lines, "\n", "\n    "));
}

static rg_error take_document(struct rg_pool *pool, struct rg_surgery_request *request,
			      const json_t *document)
{
	const json_int_t version = json_integer_value(json_object_get(document, "version"));
	json_t *body = json_object_get(document, "surgery");

	if (version > FORMAT_VERSION)
		return rg_error_of("has a newer format than this runnergate; upgrade it");
	if (version != FORMAT_VERSION || !is_salt(rg_json_string(body, "salt")))
		return rg_error_of("is not a request; run the call again for a new one");
	request->body = body;
	set_digest(pool, request);
	return RG_OK;
}

rg_error rg_request_parse(struct rg_pool *pool, struct rg_surgery_request *request,
			  const char *data, size_t size)
{
	return take_document(pool, request, rg_json_parse(pool, data, size, NULL));
}

rg_error rg_request_read(struct rg_pool *pool, struct rg_surgery_request *request, const char *path)
{
	const struct rg_file file = rg_file_read(pool, path, RG_MAX_REQUEST_SIZE);
	const char *text = file.data ? rg_text_unmarked(file.data) : NULL;
	const json_t *document =
		text ? rg_json_parse(pool, text, file.size - (size_t)(text - file.data), NULL)
		     : NULL;
	rg_error problem;

	*request = (struct rg_surgery_request){ 0 };
	if (!json_object_get(document, "surgery") && !rg_text_before(pool, path, RG_REQUEST_SUFFIX))
		return RG_OK;
	if (!file.data)
		return rg_error_of(file.problem);
	problem = take_document(pool, request, document);
	return problem ? rg_error_new(pool, "%s %s", path, rg_error_text(problem)) : RG_OK;
}

rg_error rg_request_compare(struct rg_pool *pool, const struct rg_surgery_request *request,
			    const char *arguments)
{
	struct rg_invocation call = {
		.product = rg_product_named(rg_seal_member(pool, request->body, "product")),
	};
	const struct rg_pairs no_variables = { 0 };
	struct rg_list words = { 0 };
	rg_error problem = rg_invocation_split(pool, arguments, &words);

	if (!problem)
		problem = words.count > 0
				  ? rg_invocation_parse(pool, &call, words.at, &no_variables)
				  : rg_error_of("it is empty");
	if (problem)
		return rg_error_new(pool, "cannot read --arguments: %s", rg_error_text(problem));
	return rg_text_is(rg_surgery_hash(pool, rg_json_string(request->body, "salt"), &call),
			  rg_json_string(request->body, "arguments"))
		       ? RG_OK
		       : rg_error_of("the request is for other arguments than --arguments gives");
}
