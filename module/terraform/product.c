#include "module/terraform/product.h"

#include "loader/base/text.h"

const char *const rg_products[RG_PRODUCTS] = { "terraform", "tofu" };

const char *const rg_configuration_files[] = { "*.tf", "*.tf.json", "*.tofu", "*.tofu.json", NULL };
const char *const rg_variable_files[] = { "*.tfvars", "*.tfvars.json", NULL };
const char *const rg_automatic_files[] = { "terraform.tfvars", "terraform.tfvars.json",
					   "*.auto.tfvars", "*.auto.tfvars.json", NULL };

enum rg_product rg_product_named(const char *name)
{
	return rg_text_is(name, rg_products[RG_TOFU]) ? RG_TOFU : RG_TERRAFORM;
}
