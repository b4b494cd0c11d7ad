#ifndef RG_PRODUCT_H
#define RG_PRODUCT_H

enum rg_product {
	RG_TERRAFORM,
	RG_TOFU,
	RG_PRODUCTS,
};

/* The programs' names. */
extern const char *const rg_products[RG_PRODUCTS];

#endif
