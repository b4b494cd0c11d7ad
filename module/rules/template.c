/*
 * `template NAME { ... }`. Its lines are kept as words, and once every repository is declared, they
 * are read as a target's for each repository and each `each` line. A value never comes from a job.
 */
#include <string.h>

#include "loader/base/buf.h"
#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/rules/parser.h"

#define MAX_TARGETS 100000
#define MAX_GLOBS 1000 /* each costs a pass over the repositories */
#define MAX_VALUES 32  /* on an `each` line */
#define MAX_EXPANDED (64 * RG_MIB)

struct line {
	struct rg_location location;
	struct rg_list words;
	const bool *quoted;
};

struct rg_template {
	struct rg_location location;
	const char *name;
	struct rg_list repositories; /* globs */
	struct rg_pairs *each;
	size_t each_count;
	struct line *lines;
	size_t line_count;
};

static void take_repositories(struct rg_parser *parser, struct rg_template *template)
{
	for (size_t i = 1; i < parser->line.count; i++)
		if (rg_parser_check_repository(parser, parser->line.words[i], true))
			rg_list_add(parser->pool, &template->repositories, parser->line.words[i]);
}

static bool has_same_names(const struct rg_pairs *a, const struct rg_pairs *b)
{
	for (size_t i = 0; i < a->count; i++)
		if (!rg_pairs_get(b, a->at[i].key))
			return false;
	return a->count == b->count;
}

static void take_each(struct rg_parser *parser, struct rg_template *template)
{
	struct rg_pairs values = { 0 };
	struct rg_pair value;

	for (size_t i = 1; i < parser->line.count; i++) {
		const char *word = parser->line.words[i];

		if (!rg_pair_parse(parser->pool, word, &value) ||
		    !rg_text_made_of(value.key, RG_ALPHANUMERIC "_-"))
			rg_parser_error(parser, "\"%s\" is not name=value", word);
		else if (strstr(value.value, "${"))
			rg_parser_error(parser,
					"\"%s\": a value of `each` is plain text; put the ${ "
					"where the value is used",
					word);
		else if (rg_text_is(value.key, "owner") || rg_text_is(value.key, "name") ||
			 rg_pairs_get(&values, value.key))
			rg_parser_error(parser, "${%s} has a value already; choose another name",
					value.key);
		else if (values.count == MAX_VALUES)
			rg_parser_error(parser, "an `each` line has at most 32 values");
		else
			rg_pairs_add(parser->pool, &values, value.key, value.value);
	}
	if (template->each_count > 0 && !has_same_names(&values, &template->each[0]))
		rg_parser_error(parser, "every `each` line needs the same names as the first");
	*RG_APPEND(parser->pool, template->each, template->each_count) = values;
}

static void keep_line(struct rg_parser *parser, struct rg_template *template)
{
	bool *quoted = rg_pool_alloc(parser->pool, parser->line.count, sizeof(*quoted));
	struct line line = { .location = parser->line.location, .quoted = quoted };

	memcpy(quoted, parser->line.quoted, parser->line.count * sizeof(*quoted));
	rg_parser_take_words(parser, 0, &line.words);
	*RG_APPEND(parser->pool, template->lines, template->line_count) = line;
}

void rg_parse_template(struct rg_parser *parser)
{
	const size_t errors = parser->report->refusals;
	const size_t count = rg_parser_open(parser);
	struct rg_template template = { .location = parser->line.location,
					.name = count > 1 ? parser->line.words[1] : "" };
	struct rg_list keys = rg_target_keys(parser->pool);
	const char *const *key;

	if (count != 2)
		rg_parser_error(parser,
				"write `template NAME {`, with a name such as ${name}-${env}");
	rg_list_add(parser->pool, &keys, "repositories");
	rg_list_add(parser->pool, &keys, "each");
	while ((key = rg_parser_next_key(parser, template.location, RG_KEYWORDS_OF(&keys)))) {
		if (rg_text_is(*key, "repositories"))
			take_repositories(parser, &template);
		else if (rg_text_is(*key, "each"))
			take_each(parser, &template);
		else if (rg_text_is(*key, "repository"))
			rg_parser_error(parser, "a template has `repositories` in place of this");
		else
			keep_line(parser, &template);
	}
	if (template.repositories.count == 0 && parser->report->refusals == errors)
		rg_report_error(parser->report, template.location,
				"a template needs a line such as `repositories OWNER/*`");
	if (template.each_count == 0)
		*RG_APPEND(parser->pool, template.each, template.each_count) =
			(struct rg_pairs){ 0 };
	if (parser->report->refusals == errors)
		*RG_APPEND(parser->pool, parser->rules->templates, parser->rules->template_count) =
			template;
	else
		parser->rules->lacks_targets = true;
}

struct expansion {
	struct rg_parser parser; /* its line is the one that is being filled in */
	const struct rg_template *template;
	struct rg_pairs values;
	const char *label; /* of those, for messages */
	size_t targets;	   /* these three are totals, over all templates */
	size_t globs;
	size_t size;
};

static void report_unknown(struct expansion *expansion, const char *word)
{
	struct rg_parser *parser = &expansion->parser;
	struct rg_list names = { 0 };

	for (size_t i = 0; i < expansion->values.count; i++)
		rg_list_add(parser->pool, &names,
			    rg_pool_format(parser->pool, "${%s}", expansion->values.at[i].key));
	rg_parser_error(parser, "\"%s\" has a ${ that is none of %s", word,
			rg_list_join(parser->pool, &names, ", "));
}

static const char *fill_in(struct expansion *expansion, const char *word)
{
	struct rg_buf filled = { .pool = expansion->parser.pool };
	const char *rest = word;

	expansion->size += sizeof(word);
	for (const char *start; (start = strstr(rest, "${")) && filled.size <= RG_MAX_WORD;) {
		const size_t size = strcspn(start + 2, "}");
		const char *value = rg_pairs_get(&expansion->values,
						 rg_pool_copy(filled.pool, start + 2, size));

		if (!value || start[2 + size] != '}') {
			report_unknown(expansion, word);
			return word;
		}
		rg_buf_add(&filled, rest, (size_t)(start - rest));
		rg_buf_add_text(&filled, value);
		rest = start + size + 3;
	}
	if (rest == word)
		return word;
	rg_buf_add_text(&filled, rest);
	expansion->size += filled.size;
	if (filled.size > RG_MAX_WORD)
		rg_parser_error(&expansion->parser,
				"a word has more than 4096 bytes with these values");
	return rg_buf_text(&filled);
}

/* A word that took a value counts as quoted, so no repository's name can be a keyword like `any`.
 */
static void load_line(struct expansion *expansion, const struct line *line)
{
	struct rg_lexer *current = &expansion->parser.line;

	current->location = line->location;
	current->location.values = expansion->label;
	current->count = line->words.count;
	for (size_t i = 0; i < line->words.count; i++) {
		current->words[i] = fill_in(expansion, line->words.at[i]);
		current->quoted[i] = line->quoted[i] || current->words[i] != line->words.at[i];
	}
	current->words[current->count] = NULL;
}

static void set_values(struct expansion *expansion, const char *repository,
		       const struct rg_pairs *each)
{
	struct rg_pool *pool = expansion->parser.pool;

	expansion->values = (struct rg_pairs){ 0 };
	rg_pairs_add(pool, &expansion->values, "owner", rg_repository_owner(pool, repository));
	rg_pairs_add(pool, &expansion->values, "name", strrchr(repository, '/') + 1);
	for (size_t i = 0; i < each->count; i++)
		rg_pairs_add(pool, &expansion->values, each->at[i].key, each->at[i].value);
}

static const char *label_of(struct rg_pool *pool, const char *repository,
			    const struct rg_pairs *each)
{
	const struct rg_list values = rg_pairs_spell(pool, each);

	return rg_pool_format(pool, "%s%s%.200s", repository, values.count > 0 ? " " : "",
			      rg_list_join(pool, &values, " "));
}

/* False if it has an error, which the template's other targets would only repeat. */
static bool add_target(struct expansion *expansion, const char *repository,
		       const struct rg_pairs *each)
{
	const struct rg_template *template = expansion->template;
	struct rg_parser *parser = &expansion->parser;
	const size_t errors = parser->report->refusals;
	const struct rg_pin *pin = rg_map_get(&parser->rules->repositories, repository);
	struct rg_target_draft draft;

	/* Whoever names a repository chooses its capitals, and must not so escape a team's filter.
	 */
	set_values(expansion, rg_text_lower(parser->pool, repository), each);
	expansion->label = label_of(parser->pool, repository, each);
	parser->line.location = template->location;
	parser->line.location.values = expansion->label;
	if (++expansion->targets > MAX_TARGETS || expansion->size > MAX_EXPANDED) {
		rg_parser_error(parser,
				"templates give at most 100,000 targets, and 64 MiB of words");
		return false;
	}
	if (pin->has_two_spellings)
		rg_report_error(
			parser->report, pin->location,
			"%s is also declared with other capitals, so a template cannot tell "
			"its ${name}; spell it one way",
			repository);
	draft = rg_target_start(parser, fill_in(expansion, template->name));
	set_values(expansion, repository, each);
	draft.target.repository = repository;
	draft.target.repository_location = draft.target.location;
	for (size_t i = 0; i < template->line_count; i++) {
		load_line(expansion, &template->lines[i]);
		rg_target_take_line(parser, &draft);
	}
	rg_target_finish(parser, &draft);
	return parser->report->refusals == errors;
}

/* In the order of the globs, and then of the declarations. */
static struct rg_list find_repositories(struct expansion *expansion)
{
	const struct rg_list *globs = &expansion->template->repositories;
	const struct rg_rules *rules = expansion->parser.rules;
	struct rg_pool *pool = expansion->parser.pool;
	struct rg_list found = { 0 };
	struct rg_map seen = { 0 };

	for (const char *const *glob = globs->at; *glob; glob++) {
		const struct rg_pin *pin = rg_map_get(&rules->repositories, *glob);
		const struct rg_list *names =
			pin ? &(struct rg_list){ (const char *[]){ pin->name }, 1 }
			    : &rules->declared;
		bool fits = false;

		if (!pin && ++expansion->globs > MAX_GLOBS)
			break;
		for (size_t i = 0; i < names->count; i++) {
			/* No "*" reaches into a subgroup, which is another owner. */
			if (!rg_glob_match_folded(*glob, names->at[i], RG_FOLD_ALL) ||
			    strchr(names->at[i] + (strrchr(*glob, '/') - *glob) + 1, '/'))
				continue;
			fits = true;
			if (rg_map_add(pool, &seen, names->at[i]))
				rg_list_add(pool, &found, names->at[i]);
		}
		if (!fits)
			rg_report_error(
				expansion->parser.report, expansion->template->location,
				"no declared repository fits %s; add `repository OWNER/NAME id "
				"NUMBER` for each",
				*glob);
	}
	return found;
}

static void expand(struct expansion *expansion)
{
	const struct rg_template *template = expansion->template;
	const struct rg_list repositories = find_repositories(expansion);

	for (size_t i = 0; i < repositories.count; i++)
		for (size_t j = 0; j < template->each_count; j++)
			if (!add_target(expansion, repositories.at[i], &template->each[j]))
				return;
}

void rg_templates_expand(struct rg_rules *rules, struct rg_report *report)
{
	struct expansion expansion = {
		.parser = { .rules = rules, .report = report, .pool = report->pool }
	};

	for (size_t i = 0; i < rules->template_count && !rg_report_is_full(report); i++) {
		const size_t errors = report->refusals;

		expansion.template = &rules->templates[i];
		expand(&expansion);
		rules->lacks_targets |= report->refusals > errors;
		if (expansion.globs > MAX_GLOBS) {
			rg_report_error(report, expansion.template->location,
					"at most 1,000 names after `repositories` may have a *");
			return;
		}
	}
}
