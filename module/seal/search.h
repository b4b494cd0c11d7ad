/* The search for references, while it goes on. */
#ifndef RG_SEAL_SEARCH_H
#define RG_SEAL_SEARCH_H

#include "module/plan/expressions.h"
#include "module/seal/files.h"

struct rg_search {
	const struct rg_seal_inputs *inputs;
	const struct rg_folder *folder;
	struct rg_pool *pool;
	struct rg_references found;
	struct rg_map by_reason; /* and by path */
	struct rg_map listings;	 /* of folders, each a map of its names */
	const char *downloads;	 /* the folder of the downloaded modules, or NULL */
	struct rg_list aliases;	 /* absolute names of the Terraform folder that a string gave */
	bool reads_absolute;

	struct rg_expressions expressions;
	/* The changes whose values the apply hands to a provider, by address. */
	struct rg_map given;
	struct rg_map given_blocks; /* the same, without keys */
	struct rg_list computed;    /* a glob for the names that each computed path may end in */
	/* Files to look into, each as a path and a glob for the files there. */
	struct rg_pairs templates;
	struct rg_pairs sources; /* of values */
	struct rg_map queued;	 /* both of those */
	struct rg_list climbs;	 /* values with ".." that name something as they are */
	bool computes_any;	 /* path, be it in a download */
	size_t guessed;		 /* how many references were tried as templates */
	bool any_template;	 /* nothing is known of some template's path */
	bool leads_anywhere;
	bool may_escape; /* something could take a computed path out of its folder */
	bool unreadable;
	bool uses_outputs; /* of terraform_data, which hands a value on */
};

/* Merges it with an earlier one of that reason and path. The glob may be NULL. */
struct rg_reference *rg_search_add(struct rg_search *search, enum rg_reason reason,
				   const char *path, const char *glob);
/*
 * The same for a path as Terraform is given it, with the links that lead there. Returns NULL, and
 * adds nothing, unless it exists in the checkout.
 */
struct rg_reference *rg_search_add_path(struct rg_search *search, enum rg_reason reason,
					const char *path, const char *glob);
/* Adds what the text names, whole or by a word, from the Terraform folder or from `module`. */
bool rg_search_names(struct rg_search *search, const char *text, const char *module);
/* Adds what a provider reads if it is given this text. `surely` includes the Terraform folder. */
void rg_search_read(struct rg_search *search, const char *text, bool surely);

/* Notes a value that may lead a computed path out of its folder. `found`: it names something. */
void rg_search_climb(struct rg_search *search, const char *text, bool found);
/* Adds what those values name from the folder of each computed path. */
void rg_search_follow_climbs(struct rg_search *search);
/* Whether ".." is, or may be, a part of a path in the text. */
RG_MUST_USE bool rg_path_climbs(const char *text);

/*
 * Adds what the call reads, if `at` is the name of a file function. `is_final`: the result goes
 * into no other expression.
 */
void rg_search_call(struct rg_search *search, const struct rg_module *module,
		    const struct rg_hcl_token *at, bool is_final);
/* Queues the files that were named since the last call, if any file could be a template. */
void rg_search_guess_templates(struct rg_search *search);
RG_MUST_USE bool rg_is_file_function(const struct rg_hcl_token *name);

#define RG_MAX_TEMPLATE (16 * RG_MIB)

#endif
