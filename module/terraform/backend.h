/*
 * A backend's settings as flat pairs, such as assume_role.role_arn: where they are read from, and
 * what each one means. No error quotes any of the text.
 */
#ifndef RG_TERRAFORM_BACKEND_H
#define RG_TERRAFORM_BACKEND_H

#include "loader/base/json.h"
#include "loader/base/list.h"
#include "module/terraform/product.h"

#define RG_MAX_SETTINGS_SIZE RG_MIB
#define RG_MAX_SETTINGS_DEPTH 8
#define RG_MAX_SETTINGS_KEY 512

/* A list gives its key once for each element. Null and "" are left out. */
RG_MUST_USE rg_error rg_settings_from_json(struct rg_pool *pool, json_t *object,
					   struct rg_pairs *settings);
/*
 * The same from HCL's literals, objects, lists and blocks. Anything that would have to be
 * evaluated is refused, so no setting can hide in it. `names` gets each top-level name, even one
 * that gives no setting; it may be NULL.
 */
RG_MUST_USE rg_error rg_settings_from_file(struct rg_pool *pool, const char *text,
					   struct rg_pairs *settings, struct rg_list *names);
RG_MUST_USE rg_error rg_settings_from_value(struct rg_pool *pool, const char *key, const char *text,
					    struct rg_pairs *settings);
RG_MUST_USE const char *rg_settings_join(struct rg_pool *pool, const char *outer, const char *key);

/* A secret, or the name of a file that holds one. */
RG_MUST_USE bool rg_setting_is_credential(const struct rg_pair *setting);
/* Makes the backend act as someone else than the role. */
RG_MUST_USE bool rg_setting_is_identity(const struct rg_pair *setting);

struct rg_backend_block {
	const char *type;
	struct rg_pairs settings;
};

/* The backend that a folder's configuration declares. An error says why it is not certain. */
RG_MUST_USE rg_error rg_backend_block_read(struct rg_pool *pool, const char *folder,
					   enum rg_product product,
					   struct rg_backend_block *backend);

#endif
