#include "module/tools/diff/differences.h"

#include <stdlib.h>
#include <string.h>

#include "loader/base/map.h"
#include "loader/base/text.h"
#include "module/plan/render.h"

#define MAX_LISTED 5

void rg_words_add(struct rg_words *words, const char *own, const char *quoted)
{
	rg_pairs_add(words->pool, &words->parts, own, quoted);
}

static void list(struct rg_words *words, const char *own, const struct rg_list *quoted,
		 const char *conjunction, size_t shown)
{
	for (size_t i = 0; i < shown; i++)
		rg_words_add(words,
			     i == 0		      ? own
			     : i + 1 == quoted->count ? conjunction
						      : ", ",
			     quoted->at[i]);
	if (shown < quoted->count)
		rg_words_add(words,
			     rg_pool_format(words->pool, "%s%zu more", conjunction,
					    quoted->count - shown),
			     NULL);
}

void rg_words_list(struct rg_words *words, const char *own, const struct rg_list *quoted,
		   const char *conjunction)
{
	list(words, own, quoted, conjunction,
	     quoted->count > MAX_LISTED + 1 ? MAX_LISTED : quoted->count);
}

void rg_words_replaced(struct rg_words *words, const struct rg_list *removed,
		       const struct rg_list *added)
{
	const bool both = removed->count > 0 && added->count > 0;

	list(words, both ? "" : "without ", removed, " and ", removed->count);
	list(words, both ? " becomes " : "with ", added, " and ", added->count);
}

static const char *spell(struct rg_pool *pool, const struct rg_words *words, bool markdown)
{
	struct rg_buf text = { .pool = pool };

	for (size_t i = 0; i < words->parts.count; i++) {
		const char *quoted = words->parts.at[i].value;

		rg_buf_add_text(&text, words->parts.at[i].key);
		if (quoted)
			rg_buf_add_text(&text, markdown ? rg_markdown_code(pool, quoted) : quoted);
	}
	return rg_buf_text(&text);
}

const char *rg_words_text(struct rg_pool *pool, const struct rg_words *words)
{
	return spell(pool, words, false);
}

const char *rg_words_markdown(struct rg_pool *pool, const struct rg_words *words)
{
	return spell(pool, words, true);
}

struct rg_list rg_values_added(struct rg_pool *pool, const struct rg_list *before,
			       const struct rg_list *after)
{
	struct rg_pool scratch = { 0 };
	struct rg_map known = { 0 };
	struct rg_list added = { 0 };

	for (size_t i = 0; i < before->count; i++)
		rg_map_put(&scratch, &known, before->at[i], &known);
	for (size_t i = 0; i < after->count; i++)
		if (rg_map_add(&scratch, &known, after->at[i]))
			rg_list_add(pool, &added, after->at[i]);
	rg_pool_release(&scratch);
	rg_list_sort(&added);
	return added;
}

void rg_values_hide(struct rg_pool *pool, const struct rg_list *values, const char *prefix)
{
	for (size_t i = 0; i < values->count; i++) {
		const char *variable = rg_text_after(values->at[i], prefix);

		if (variable)
			values->at[i] = rg_pool_format(pool, "%s%.*s=...", prefix,
						       (int)strcspn(variable, "="), variable);
	}
}

static struct rg_words copy_words(struct rg_pool *pool, const struct rg_words *words)
{
	struct rg_words copy = { .pool = pool };

	for (size_t i = 0; i < words->parts.count; i++) {
		const struct rg_pair part = words->parts.at[i];

		rg_words_add(&copy, rg_pool_string(pool, part.key),
			     part.value ? rg_pool_string(pool, part.value) : NULL);
	}
	return copy;
}

struct rg_difference *rg_differences_add(struct rg_differences *changes,
					 const struct rg_difference *draft, const char *distinction)
{
	struct rg_pool *scratch = draft->what.pool;
	const char *key =
		rg_pool_format(scratch, "%s\n%s\n%s\n%d %d", rg_words_text(scratch, &draft->what),
			       rg_words_text(scratch, &draft->when), distinction,
			       (int)draft->effect, (int)draft->stake);
	struct rg_difference *change = rg_map_get(&changes->by_key, key);

	if (change)
		return change;
	change = rg_pool_alloc(changes->pool, 1, sizeof(*change));
	*change = *draft;
	change->what = copy_words(changes->pool, &draft->what);
	change->when = copy_words(changes->pool, &draft->when);
	change->key = rg_pool_string(changes->pool, key);
	rg_map_put(changes->pool, &changes->by_key, change->key, change);
	return *RG_APPEND(changes->pool, changes->at, changes->count) = change;
}

void rg_differences_place(struct rg_differences *changes, struct rg_list *places, const char *name)
{
	if (name && (places->count == 0 || !rg_text_is(places->at[places->count - 1], name)))
		rg_list_add(changes->pool, places, name);
}

struct rg_words *rg_differences_detail(struct rg_differences *changes, struct rg_difference *change)
{
	struct rg_words *detail = RG_APPEND(changes->pool, change->details, change->detail_count);

	detail->pool = changes->pool;
	return detail;
}

static int order(size_t a, size_t b)
{
	return (a > b) - (a < b);
}

/* What may be a gain of the apply role matters more than what surely is a gain of `start`. */
static int compare(const void *left, const void *right)
{
	static const size_t groups[RG_IMPACTS] = {
		[RG_NEITHER] = 1, [RG_LOSS] = 2, [RG_MAY_LOSE] = 2
	};
	const struct rg_difference *a = *(struct rg_difference *const *)left;
	const struct rg_difference *b = *(struct rg_difference *const *)right;
	const int orders[] = {
		order(groups[a->effect], groups[b->effect]),
		order(a->stake, b->stake),
		order(a->effect, b->effect),
		order(b->targets.count + b->repositories.count,
		      a->targets.count + a->repositories.count),
	};

	for (size_t i = 0; i < RG_COUNT(orders); i++)
		if (orders[i] != 0)
			return orders[i];
	return strcmp(a->key, b->key);
}

void rg_differences_sort(struct rg_differences *changes)
{
	for (size_t i = 0; i < changes->count; i++) {
		rg_list_sort(&changes->at[i]->targets);
		rg_list_sort(&changes->at[i]->repositories);
	}
	if (changes->count > 1)
		qsort(changes->at, changes->count, sizeof(*changes->at), compare);
}
