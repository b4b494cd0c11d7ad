#include "loader/base/text.h"
#include "module/commands/commands.h"
#include "module/terraform/wrapper.h"

int rg_command_terraform(struct rg_cli *cli)
{
	rg_pool_exit_status = RG_WRAPPER_FAILURE;
	return rg_wrapper_run(cli, rg_text_is(cli->command, "tofu") ? RG_TOFU : RG_TERRAFORM);
}
