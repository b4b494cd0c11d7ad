#ifndef RG_TERRAFORM_PRODUCT_H
#define RG_TERRAFORM_PRODUCT_H

enum rg_product {
	RG_TERRAFORM,
	RG_TOFU,
	RG_PRODUCTS,
};

/* Ends the message about anything of theirs that is not known. */
#define RG_UPGRADE_HINT "; if it comes from a new release, runnergate may need an upgrade"

/* The programs' names. */
extern const char *const rg_products[RG_PRODUCTS];

/* Terraform, unless the name is OpenTofu's. */
enum rg_product rg_product_named(const char *name);

/* Globs, ending with NULL, for the files that either product reads as such. */
extern const char *const rg_configuration_files[];
extern const char *const rg_variable_files[];
extern const char *const rg_automatic_files[]; /* variable files that no flag has to name */

#endif
