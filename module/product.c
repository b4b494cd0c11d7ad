#include "module/product.h"

const char *const rg_products[RG_PRODUCTS] = { "terraform", "tofu" };
