/*
 * Whether sudoers(5) has a rule for the user. Hosts, commands and passwords are not weighed: too
 * many commands lead to a shell.
 */
#include <errno.h>
#include <grp.h>
#include <string.h>

#include "loader/base/file.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "module/tools/doctor/exam.h"

#define SUDOERS "/etc/sudoers"
#define MAX_FILES 10000
#define MAX_ALIAS_DEPTH 128

static const struct rg_flaw is_root = {
	"root", RG_DEFEATS,
	"A job can replace runnergate, the rules and the logs. Run the runner as a user of its own."
};
static const struct rg_flaw has_sudo = {
	"sudo", RG_DEFEATS,
	"A job that becomes root can replace runnergate, the rules and the logs."
};

/* What a list of users says of ours. Its last word that says anything wins. */
struct verdict {
	enum {
		SILENT,
		INCLUDED,
		EXCLUDED,
	} says;
	const char *group; /* through which, or NULL */
};

/* A rule, or the definition of a User_Alias. */
struct entry {
	struct rg_location location;
	const char *alias; /* NULL for a rule */
	struct rg_list users;
	struct verdict verdict;
};

struct sudoers {
	struct rg_exam *exam;
	struct rg_list files; /* to read; it grows with each include */
	struct rg_map seen;
	struct entry *entries;
	size_t count;
	struct rg_map aliases; /* to struct verdict */
	bool incomplete;
};

static void give_up_on(struct sudoers *sudoers, const char *what)
{
	rg_exam_skip(sudoers->exam, has_sudo.id, "%s; as root, run `sudo -l -U %s`", what,
		     rg_mend_quote(sudoers->exam, sudoers->exam->user->name));
	sudoers->incomplete = true;
}

/* Up to one of `ends`, with quotes and backslashes taken out. */
static const char *take_word(struct rg_pool *pool, const char **at, const char *ends)
{
	struct rg_buf word = { .pool = pool };
	bool quoted = false;

	for (*at += strspn(*at, RG_BLANKS); **at && (quoted || !strchr(ends, **at)); ++*at) {
		if (**at == '"') {
			quoted = !quoted;
			continue;
		}
		*at += **at == '\\' && (*at)[1];
		rg_buf_add(&word, *at, 1);
	}
	*at += strspn(*at, RG_BLANKS);
	return rg_buf_text(&word);
}

static bool take_mark(const char **at, char mark)
{
	*at += strspn(*at, RG_BLANKS);
	if (**at != mark)
		return false;
	++*at;
	return true;
}

/* Each word begins with "!" if it is negated, and otherwise with a blank. */
static void take_users(struct sudoers *sudoers, struct entry entry, const char **at)
{
	struct rg_pool *pool = sudoers->exam->pool;

	do {
		bool negated = false;
		const char *word;

		while (take_mark(at, '!'))
			negated = !negated;
		word = take_word(pool, at,
				 rg_text_after(*at, "%:") ? RG_BLANKS "," : RG_BLANKS ",:=");
		if (*word == '+' || rg_text_after(word, "%:"))
			give_up_on(sudoers,
				   rg_pool_format(pool, "%s: who is in %s",
						  rg_location_text(pool, entry.location), word));
		rg_list_add(pool, &entry.users,
			    rg_pool_format(pool, "%c%s", negated ? '!' : ' ', word));
	} while (take_mark(at, ','));
	*RG_APPEND(pool, sudoers->entries, sudoers->count) = entry;
}

static void include(struct sudoers *sudoers, const char *from, const char *name, bool folder)
{
	struct rg_pool *pool = sudoers->exam->pool;
	const char *path =
		*name == '/' ? name
			     : rg_pool_format(pool, "%s/%s", rg_path_folder(pool, from), name);
	struct rg_list names = { 0 };

	if (!folder)
		rg_list_add(pool, &sudoers->files, path);
	else if (!rg_file_list(pool, path, &names) && errno != ENOENT)
		give_up_on(sudoers, rg_file_failure(pool, path, errno).problem);
	for (size_t i = 0; i < names.count; i++)
		if (!strchr(names.at[i], '.') && !rg_text_before(pool, names.at[i], "~"))
			rg_list_add(pool, &sudoers->files,
				    rg_pool_format(pool, "%s/%s", path, names.at[i]));
}

static bool is_comment(const char *line)
{
	line += strspn(line, RG_BLANKS);
	return *line == '#' && !(line[1] && strchr(RG_DIGITS, line[1]));
}

static void parse_line(struct sudoers *sudoers, struct rg_location location, const char *line)
{
	static const char *const others[] = { "Defaults", "Host_Alias", "Runas_Alias", "Cmnd_Alias",
					      "Cmd_Alias" };
	struct rg_pool *pool = sudoers->exam->pool;
	struct entry entry = { .location = location };
	const char *rest = line;
	const char *first = take_word(pool, &rest, RG_BLANKS);
	const char *directive = *first == '#' || *first == '@' ? first + 1 : "";

	for (size_t i = 0; i < RG_COUNT(others); i++) {
		const char *after = rg_text_after(first, others[i]);

		if (after && strchr(":@>!", *after)) /* which also finds the end */
			return;
	}
	if (rg_text_is(directive, "include") || rg_text_is(directive, "includedir")) {
		include(sudoers, location.file, take_word(pool, &rest, RG_BLANKS),
			rg_text_is(directive, "includedir"));
	} else if (rg_text_is(first, "User_Alias")) {
		do {
			entry.alias = take_word(pool, &rest, RG_BLANKS "=");
			if (take_mark(&rest, '='))
				take_users(sudoers, entry, &rest);
		} while (take_mark(&rest, ':'));
	} else if (*first && !is_comment(line)) {
		take_users(sudoers, entry, &line);
	}
}

/* A backslash continues a line, but not a comment. */
static bool continues(const char *line)
{
	for (const char *mark = line; (mark = strchr(mark, '#')); mark++)
		if (is_comment(mark))
			return false;
	return *line && line[strlen(line) - 1] == '\\';
}

static void parse_file(struct sudoers *sudoers, const char *path)
{
	struct rg_pool *pool = sudoers->exam->pool;
	const struct rg_file file = rg_file_read(pool, path, RG_MAX_EXAMINED);
	struct rg_list lines = { 0 };

	if (file.error == ENOENT && rg_text_is(path, SUDOERS))
		sudoers->incomplete = true; /* sudo may be installed tomorrow */
	else if (!file.data)
		give_up_on(sudoers, file.problem);
	else
		rg_list_split(pool, &lines, file.data, '\n');
	for (size_t i = 0; i < lines.count; i++) {
		const struct rg_location location = { .file = path, .line = (unsigned)i + 1 };
		struct rg_buf line = { .pool = pool };

		for (; continues(lines.at[i]) && i + 1 < lines.count; i++)
			rg_buf_format(&line, "%.*s ", (int)strlen(lines.at[i]) - 1, lines.at[i]);
		rg_buf_add_text(&line, lines.at[i]);
		parse_line(sudoers, location, rg_buf_text(&line));
	}
}

/* By default sudo ignores the case of names. */
static struct verdict judge_group(const struct rg_exam *exam, const char *name)
{
	int64_t number = -1;

	if (*name == '#' && !rg_value_number(name + 1, &number))
		return (struct verdict){ SILENT, NULL };
	for (size_t i = 0; i < exam->user->group_count; i++) {
		const struct group *group = getgrgid(exam->user->groups[i]);

		if (number == exam->user->groups[i] ||
		    (group && rg_text_is_folded(group->gr_name, name)))
			return (struct verdict){ INCLUDED,
						 group ? rg_pool_string(exam->pool, group->gr_name)
						       : NULL };
	}
	return (struct verdict){ SILENT, NULL };
}

static struct verdict judge_word(const struct sudoers *sudoers, const char *word)
{
	const struct rg_account *user = sudoers->exam->user;
	const struct verdict *alias = rg_map_get(&sudoers->aliases, word);
	int64_t number;

	if (alias)
		return *alias;
	if (*word == '%')
		return judge_group(sudoers->exam, word + 1);
	if (rg_text_is(word, "ALL") || rg_text_is_folded(word, user->name) ||
	    (*word == '#' && rg_value_number(word + 1, &number) && number == user->uid))
		return (struct verdict){ INCLUDED, NULL };
	return (struct verdict){ SILENT, NULL };
}

/* True if that changed its verdict. */
static bool judge(const struct sudoers *sudoers, struct entry *entry)
{
	const struct verdict before = entry->verdict;

	entry->verdict = (struct verdict){ SILENT, NULL };
	for (size_t i = 0; i < entry->users.count; i++) {
		const struct verdict verdict = judge_word(sudoers, entry->users.at[i] + 1);

		if (verdict.says == SILENT)
			continue;
		entry->verdict = verdict;
		if (entry->users.at[i][0] == '!')
			entry->verdict.says = verdict.says == INCLUDED ? EXCLUDED : INCLUDED;
	}
	return entry->verdict.says != before.says;
}

/* An alias may be used before it is defined, so this goes round until nothing changes. */
static void judge_all(struct sudoers *sudoers)
{
	bool changed = true;

	for (size_t i = 0; i < sudoers->count; i++)
		if (sudoers->entries[i].alias)
			rg_map_put(sudoers->exam->pool, &sudoers->aliases,
				   sudoers->entries[i].alias, &sudoers->entries[i].verdict);
	for (int round = 0; changed && round < MAX_ALIAS_DEPTH; round++) {
		changed = false;
		for (size_t i = 0; i < sudoers->count; i++)
			changed = judge(sudoers, &sudoers->entries[i]) || changed;
	}
	if (changed)
		give_up_on(sudoers, "aliases that are nested too deeply");
}

static void check_other_sources(struct sudoers *sudoers)
{
	struct rg_pool *pool = sudoers->exam->pool;
	const struct rg_file file = rg_file_read(pool, "/etc/nsswitch.conf", RG_MAX_EXAMINED);
	struct rg_list lines = { 0 };

	rg_list_split(pool, &lines, file.data ? file.data : "", '\n');
	for (size_t i = 0; i < lines.count; i++) {
		const char *rest = rg_text_after(rg_text_trim(pool, lines.at[i]), "sudoers:");
		const char *source;

		while (rest && *(source = take_word(pool, &rest, RG_BLANKS "#")))
			if (!rg_text_is(source, "files") && *source != '[')
				give_up_on(sudoers,
					   rg_pool_format(pool, "sudo's rules in %s", source));
	}
}

static bool report_rules(const struct sudoers *sudoers)
{
	struct rg_exam *exam = sudoers->exam;
	bool found = false;

	for (size_t i = 0; i < sudoers->count; i++) {
		const struct entry *entry = &sudoers->entries[i];
		const char *mend;

		if (entry->alias || entry->verdict.says != INCLUDED)
			continue;
		mend = rg_mend_leave(exam, entry->verdict.group);
		rg_exam_find(exam, &has_sudo,
			     mend ? mend
				  : rg_pool_format(exam->pool, "visudo -f %s",
						   rg_mend_quote(exam, entry->location.file)),
			     "%s: %s has sudo", rg_location_text(exam->pool, entry->location),
			     exam->user->name);
		found = true;
	}
	return found;
}

/* Where the rules cannot be read, the safe side is that they are the distribution's. */
static void report_usual_groups(struct rg_exam *exam)
{
	static const char *const groups[] = { "sudo", "wheel", "admin" };

	for (size_t i = 0; i < RG_COUNT(groups); i++) {
		const char *mend = rg_mend_leave(exam, groups[i]);

		if (rg_account_is_in(exam->user, groups[i]))
			rg_exam_find(exam, &has_sudo, mend ? mend : "visudo",
				     "%s is in the group %s, which usually has sudo",
				     exam->user->name, groups[i]);
	}
}

void rg_exam_sudo(struct rg_exam *exam)
{
	struct sudoers sudoers = { .exam = exam };

	if (exam->user->uid == 0) {
		rg_exam_find(exam, &is_root, "useradd --create-home --user-group runner",
			     "the runner's user is root");
		return;
	}
	rg_list_add(exam->pool, &sudoers.files, SUDOERS);
	for (size_t i = 0; i < sudoers.files.count && i < MAX_FILES; i++) {
		const char *real = rg_file_resolve(exam->pool, sudoers.files.at[i]);

		if (!real || rg_map_add(exam->pool, &sudoers.seen, real))
			parse_file(&sudoers, sudoers.files.at[i]);
	}
	if (sudoers.files.count > MAX_FILES)
		give_up_on(&sudoers, "so many files of sudo's rules");
	check_other_sources(&sudoers);
	judge_all(&sudoers);
	if (!report_rules(&sudoers) && sudoers.incomplete)
		report_usual_groups(exam);
}
