/* Warnings about a configuration that is legal but risky. No decision spends time on them. */
#ifndef RG_ADVICE_H
#define RG_ADVICE_H

#include "module/config.h"

void rg_advice_add(struct rg_config *config);

/* Its parts. */
void rg_advice_on_rules(struct rg_config *config);
void rg_advice_on_targets(struct rg_config *config);
void rg_advice_warn(struct rg_config *config, struct rg_spot spot, const char *format, ...)
	RG_PRINTF(3, 4);

#endif
