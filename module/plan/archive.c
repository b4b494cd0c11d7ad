#include "module/plan/archive.h"

#include <string.h>

#include "loader/base/map.h"
#include "loader/base/text.h"
#include "module/plan/internal.h"

/* Sizes of the fixed parts, from PKWARE's APPNOTE.TXT section 4.3. */
#define LOCAL_HEADER 30
#define DESCRIPTOR 16
#define CENTRAL_HEADER 46
#define END_RECORD 22
#define ZIP64_LOCATOR 20
#define TIMESTAMP_FIELD 9

#define MAX_RATIO 1032 /* of deflate: 258 bytes for two bits */
#define MAX_STATE (1024 * RG_MIB)

#define NOT_CANONICAL \
	"is not one archive as Terraform writes it; was it edited, or joined to another?"
#define DAMAGED "is damaged: a member does not inflate"

struct walk {
	const char *data;
	size_t local;	  /* where the next member has to begin */
	size_t directory; /* where the members end */
	size_t central;	  /* the next entry of the directory */
	size_t end;	  /* where the directory ends */
	struct rg_map seen;
};

static size_t little_endian(const char *at, size_t size)
{
	size_t value = 0;

	while (size-- > 0)
		value = value << 8 | (unsigned char)at[size];
	return value;
}

/* Any other extra field could rename or move the member for some readers. */
static bool is_plain_extra(const char *extra, size_t size)
{
	return size == 0 || (size == TIMESTAMP_FIELD && memcmp(extra, "UT\5\0", 4) == 0);
}

/* Members must follow each other without a gap, in the directory's order. Returns the name. */
static const char *next_member(struct rg_pool *pool, struct walk *walk)
{
	const char *central = walk->data + walk->central;
	const char *local = walk->data + walk->local;
	size_t name;
	size_t extra;

	if (walk->central + CENTRAL_HEADER > walk->end ||
	    walk->local + LOCAL_HEADER > walk->directory || memcmp(central, "PK\1\2", 4) != 0 ||
	    memcmp(local, "PK\3\4", 4) != 0 || little_endian(central + 42, 4) != walk->local ||
	    little_endian(central + 32, 2) != 0)
		return NULL;
	name = little_endian(central + 28, 2);
	extra = little_endian(central + 30, 2);
	walk->central += CENTRAL_HEADER + name + extra;
	walk->local += LOCAL_HEADER + name + extra + little_endian(central + 20, 4) +
		       (central[8] & 8 ? DESCRIPTOR : 0);
	if (walk->central > walk->end || walk->local > walk->directory ||
	    memcmp(local + 26, central + 28, 4) != 0 ||
	    memcmp(local + LOCAL_HEADER, central + CENTRAL_HEADER, name + extra) != 0 ||
	    !is_plain_extra(central + CENTRAL_HEADER + name, extra) ||
	    memchr(central + CENTRAL_HEADER, '\0', name))
		return NULL;
	return rg_pool_copy(pool, central + CENTRAL_HEADER, name);
}

static rg_error check_shape(struct rg_archive *archive, const char *data, size_t size)
{
	struct walk walk = { .data = data, .end = size - END_RECORD };
	const char *end;

	if (size < LOCAL_HEADER + END_RECORD || memcmp(data, "PK\3\4", 4) != 0)
		return rg_error_of("is not a saved plan; give the file that `plan -out` wrote");
	end = data + walk.end;
	walk.directory = walk.central = little_endian(end + 16, 4);
	if (memcmp(end, "PK\5\6\0\0\0\0", 8) != 0 || little_endian(end + 20, 2) != 0)
		return rg_error_of(
			"does not end as an archive does; was it cut short, or added to?");
	if (walk.directory + little_endian(end + 12, 4) != walk.end ||
	    memcmp(end - ZIP64_LOCATOR, "PK\6\7", 4) == 0)
		return rg_error_of(NOT_CANONICAL);
	for (size_t left = little_endian(end + 10, 2); left > 0; left--) {
		const char *name = next_member(archive->pool, &walk);

		if (!name)
			return rg_error_of(NOT_CANONICAL);
		if (rg_map_get(&walk.seen, name))
			return rg_error_of(
				"has two members of one name, and readers differ on which counts");
		rg_map_put(archive->pool, &walk.seen, name, archive);
		rg_list_add(archive->pool, &archive->names, name);
	}
	return walk.central == walk.end && walk.local == walk.directory
		       ? RG_OK
		       : rg_error_of(NOT_CANONICAL);
}

rg_error rg_archive_open(struct rg_archive *archive, const char *data, size_t size)
{
	rg_error problem = check_shape(archive, data, size);
	zip_source_t *source;

	if (problem)
		return problem;
	source = zip_source_buffer_create(data, size, 0, NULL);
	archive->zip =
		source ? zip_open_from_source(source, ZIP_RDONLY | ZIP_CHECKCONS, NULL) : NULL;
	if (!archive->zip)
		zip_source_free(source);
	return zip_get_num_entries(archive->zip, 0) == (zip_int64_t)archive->names.count
		       ? RG_OK
		       : rg_error_of(NOT_CANONICAL);
}

struct rg_file rg_archive_read(struct rg_archive *archive, size_t index)
{
	struct rg_file member = { .problem = DAMAGED };
	zip_stat_t status;
	zip_file_t *stream;
	char *data;

	if (zip_stat_index(archive->zip, index, 0, &status) != 0 ||
	    (status.comp_method != ZIP_CM_DEFLATE && status.comp_method != ZIP_CM_STORE))
		return member;
	if (status.size > archive->budget)
		return (struct rg_file){ .problem = "inflates to more than the limit of 256 MiB" };
	/* Or a few bytes could have that much memory set aside, and wiped. */
	if (status.size > status.comp_size * MAX_RATIO)
		return member;
	archive->budget -= status.size;
	data = rg_pool_alloc(archive->pool, status.size + 1, 1);
	stream = zip_fopen_index(archive->zip, index, 0);
	if (!stream)
		return member;
	/* Reading past the end proves that it is the end, and has libzip check the CRC. */
	if (zip_fread(stream, data, status.size) == (zip_int64_t)status.size &&
	    zip_fread(stream, data + status.size, 1) == 0)
		member = (struct rg_file){ .data = data, .size = status.size };
	zip_fclose(stream);
	return member;
}

void rg_archive_close(struct rg_archive *archive)
{
	if (archive->zip)
		zip_discard(archive->zip);
	archive->zip = NULL;
}

/* The blocks grow, because yajl scans an unfinished string from its start again with each one. */
static bool parse_stream(yajl_handle parser, zip_file_t *stream)
{
	zip_int64_t got = 1;

	for (size_t total = 0; got > 0; total += (size_t)got) {
		const size_t room = 64 * RG_KIB + total / 16;
		struct rg_pool scratch = { 0 };
		unsigned char *block = rg_pool_alloc(&scratch, room, 1);

		got = zip_fread(stream, block, room);
		if (got > 0 && (total + (size_t)got > MAX_STATE ||
				yajl_parse(parser, block, (size_t)got) != yajl_status_ok))
			got = -1;
		rg_pool_release(&scratch);
	}
	return got == 0 && yajl_complete_parse(parser) == yajl_status_ok;
}

bool rg_state_stream(const struct rg_plan *plan, const char *member,
		     const yajl_callbacks *callbacks, void *context)
{
	struct rg_pool pool = { 0 };
	struct rg_archive archive = { .pool = &pool };
	zip_file_t *stream = rg_archive_open(&archive, plan->file.data, plan->file.size)
				     ? NULL
				     : zip_fopen(archive.zip, member, 0);
	yajl_handle parser = rg_json_stream(callbacks, context);
	const bool whole = stream && parse_stream(parser, stream);

	yajl_free(parser);
	if (stream)
		zip_fclose(stream);
	rg_archive_close(&archive);
	rg_pool_release(&pool);
	return whole;
}

/* The state is most of a plan, and all that is wanted of it stands in its first lines. */
struct state_reader {
	struct rg_pool *pool;
	struct rg_plan *plan;
	const char *key;
};

static bool is_done(const struct state_reader *reader)
{
	return reader->plan->lineage && reader->plan->serial >= 0;
}

static int on_key(void *context, const unsigned char *key, size_t size)
{
	struct state_reader *reader = context;

	reader->key = rg_pool_copy(reader->pool, (const char *)key, size);
	return true;
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
	struct state_reader *reader = context;

	if (rg_text_is(reader->key, "lineage"))
		reader->plan->lineage = rg_pool_copy(reader->pool, (const char *)text, size);
	return !is_done(reader);
}

static int on_integer(void *context, long long number)
{
	struct state_reader *reader = context;

	if (rg_text_is(reader->key, "serial"))
		reader->plan->serial = number;
	return !is_done(reader);
}

/* Only the outermost object: both come before anything that is nested. */
static int on_object(void *context)
{
	return ((const struct state_reader *)context)->key == NULL;
}

rg_error rg_state_read(struct rg_archive *archive, size_t index, struct rg_plan *plan)
{
	static const yajl_callbacks callbacks = {
		.yajl_integer = on_integer,
		.yajl_string = on_string,
		.yajl_start_map = on_object,
		.yajl_map_key = on_key,
	};
	struct state_reader reader = { archive->pool, plan, NULL };
	unsigned char *head = rg_pool_alloc(archive->pool, 4 * RG_KIB, 1);
	zip_file_t *stream = zip_fopen_index(archive->zip, index, 0);
	const zip_int64_t size = stream ? zip_fread(stream, head, 4 * RG_KIB) : -1;
	yajl_handle parser = rg_json_stream(&callbacks, &reader);

	plan->serial = -1;
	if (size > 0)
		yajl_parse(parser, head, (size_t)size);
	yajl_free(parser);
	if (stream)
		zip_fclose(stream);
	return is_done(&reader) ? RG_OK
				: rg_error_of("holds a state without a lineage and a serial");
}
