#include "module/tools/audit/reader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "loader/base/buf.h"
#include "loader/base/crypto.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "module/platform/output.h"

#define MAX_WARNINGS 10
#define MAX_PEEKED_LINES 1000

struct file {
	const char *path;
	/* Of its first record. */
	int64_t sequence;
	const char *time;
};

struct rg_reader {
	struct rg_pool *pool;
	struct file *files;
	size_t count;
	size_t opened;
	struct rg_pool file_pool;
	struct rg_log_lines *lines; /* NULL between files */
	struct rg_record_parser *parser;
	struct rg_record record;
	struct rg_buf last_signed;
	struct rg_map beginnings; /* the hash of each file's first record, to its path */
	size_t skipped;
	rg_error problem;
};

static void close_file(void *object)
{
	struct rg_reader *reader = object;

	rg_pool_release(&reader->file_pool);
	reader->lines = NULL;
}

/* As LOG.1 and LOG.1.gz do. Either may have records that the other lacks, so both are read. */
static void notice_overlap(struct rg_reader *reader, const struct rg_log_line *line)
{
	const char *hash = rg_sha256(reader->pool, line->text, line->size);
	const char *other = rg_map_get(&reader->beginnings, hash);

	if (other)
		rg_output_message("warning: %s and %s begin with the same record; if one is a "
				  "copy, its records count twice",
				  other, line->file);
	else
		rg_map_put(reader->pool, &reader->beginnings, hash,
			   rg_pool_string(reader->pool, line->file));
}

/* Names do not give the order, since each tool rotates in its own way. False for a FILE.head. */
static bool peek(struct rg_reader *reader, struct file *file)
{
	const bool may_be_head = rg_text_before(&reader->file_pool, file->path, ".head") != NULL;
	struct rg_log_lines *lines = rg_log_lines_open(&reader->file_pool, file->path);
	const struct rg_record *record = &reader->record;
	const struct rg_log_line *line;
	bool found = false;

	for (size_t left = may_be_head ? 1 : MAX_PEEKED_LINES;
	     left > 0 && !found && (line = rg_log_lines_next(lines)); left--)
		found = rg_record_parse(reader->parser, line, &reader->record) == RG_OK;
	if (found) {
		const char *sequence = rg_record_text(record, RG_MEMBER_SEQUENCE);

		notice_overlap(reader, record->line);
		file->time = rg_pool_string(reader->pool, rg_record_text(record, RG_MEMBER_TIME));
		if (!sequence || !rg_value_number(sequence, &file->sequence))
			file->sequence = 0;
	}
	close_file(reader);
	return found || !may_be_head;
}

static int compare_files(const void *a, const void *b)
{
	const struct file *first = a;
	const struct file *second = b;
	const int by_time = strcmp(first->time, second->time);

	if (first->sequence != second->sequence)
		return first->sequence < second->sequence ? -1 : 1;
	return by_time != 0 ? by_time : strverscmp(second->path, first->path);
}

static bool is_new(struct rg_pool *pool, struct rg_map *seen, const struct stat *status)
{
	return rg_map_add(pool, seen,
			  rg_pool_format(pool, "%jx:%jx", (uintmax_t)status->st_dev,
					 (uintmax_t)status->st_ino));
}

struct rg_reader *rg_reader_open(struct rg_pool *pool, const struct rg_list *paths)
{
	struct rg_reader *reader = rg_pool_alloc(pool, 1, sizeof(*reader));
	struct rg_map seen = { 0 };
	bool can_sort = true;

	reader->pool = reader->last_signed.pool = pool;
	reader->parser = rg_record_parser_new(pool);
	rg_pool_adopt(pool, close_file, reader);
	for (size_t i = 0; i < paths->count; i++) {
		struct file file = { paths->at[i], INT64_MAX, "" };
		struct stat status;
		const bool is_regular = !rg_text_is(file.path, "-") &&
					stat(file.path, &status) == 0 && S_ISREG(status.st_mode);

		can_sort &= is_regular;
		if (!is_regular || (is_new(pool, &seen, &status) && peek(reader, &file)))
			*RG_APPEND(pool, reader->files, reader->count) = file;
	}
	if (can_sort && reader->count > 1)
		qsort(reader->files, reader->count, sizeof(*reader->files), compare_files);
	return reader;
}

const struct rg_record *rg_reader_next_line(struct rg_reader *reader, rg_error *problem)
{
	while (!reader->problem && (reader->lines || reader->opened < reader->count)) {
		const struct rg_log_line *line;
		rg_error failure;

		if (!reader->lines)
			reader->lines = rg_log_lines_open(&reader->file_pool,
							  reader->files[reader->opened++].path);
		if ((line = rg_log_lines_next(reader->lines))) {
			*problem = rg_record_parse(reader->parser, line, &reader->record);
			return &reader->record;
		}
		if ((failure = rg_log_lines_problem(reader->lines)))
			reader->problem = rg_error_new(reader->pool, "%s", rg_error_text(failure));
		close_file(reader);
	}
	return NULL;
}

/* After a crash, a broker may write its last record again. Unsigned records can be truly alike. */
static bool is_copy(struct rg_reader *reader)
{
	const char *signature = rg_record_text(&reader->record, RG_MEMBER_SIGNATURE);
	struct rg_buf *last = &reader->last_signed;

	if (!signature)
		return false;
	if (rg_text_is(last->data, reader->record.line->text))
		return true;
	last->size = 0;
	rg_buf_add_text(last, reader->record.line->text);
	return false;
}

const struct rg_record *rg_reader_next(struct rg_reader *reader)
{
	const struct rg_record *record;
	rg_error problem;

	while ((record = rg_reader_next_line(reader, &problem))) {
		const struct rg_log_line *line = record->line;

		if (!problem && !is_copy(reader))
			break;
		if (!line->text || strspn(line->text, RG_BLANKS) < line->size)
			rg_reader_skip(reader,
				       problem ? problem
					       : rg_error_of("repeats the record before it"));
	}
	return record;
}

json_t *rg_reader_json(struct rg_reader *reader, struct rg_pool *pool)
{
	const struct rg_log_line *line = reader->record.line;
	json_t *object = rg_json_parse(pool, line->text, line->size, NULL);

	if (!object)
		rg_reader_skip(reader, rg_error_of("is not valid JSON, or has a member twice"));
	return object;
}

void rg_reader_skip(struct rg_reader *reader, rg_error problem)
{
	const struct rg_log_line *line = reader->record.line;

	if (++reader->skipped <= MAX_WARNINGS)
		rg_output_message("warning: %s:%zu: skipped a line that %s", line->file,
				  line->number, rg_error_text(problem));
}

bool rg_reader_failed(const struct rg_reader *reader)
{
	return reader->problem != RG_OK;
}

rg_error rg_reader_finish(struct rg_reader *reader)
{
	if (reader->skipped > MAX_WARNINGS)
		rg_output_message("warning: skipped %zu lines in all", reader->skipped);
	return reader->problem;
}
