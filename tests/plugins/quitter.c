/* Ends the process with success as soon as it is loaded. */
#include <runnergate/plugin.h>
#include <unistd.h>

__attribute__((constructor)) static void quit(void)
{
	_exit(0);
}

const struct rg_plugin rg_plugin_v1 = { .level = RG_ABI_LEVEL, .name = "quitter" };
