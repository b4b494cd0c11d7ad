/* Built for an ABI level that does not exist yet. */
#include <runnergate/plugin.h>

const struct rg_plugin rg_plugin_v1 = { .level = RG_ABI_LEVEL + 1, .name = "future" };
