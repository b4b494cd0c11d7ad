/* The functions that the host lends to plugins. Each expects its call inside an rg_session. */
#ifndef RG_SERVICES_H
#define RG_SERVICES_H

#include <runnergate/plugin.h>

extern const struct rg_call rg_services;

#endif
