/* Warnings about a configuration that is legal but risky. Only `check` spends time on them. */
#ifndef RG_ADVICE_H
#define RG_ADVICE_H

#include "module/config.h"

void rg_advice_add(struct rg_config *config);

#endif
