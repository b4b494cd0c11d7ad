#include "loader/base/text.h"
#include "module/commands/commands.h"
#include "module/terraform/wrapper.h"

int rg_command_terraform(struct rg_cli *cli)
{

	return rg_wrapper_run(cli, rg_text_is(cli->command, "tofu") ? RG_TOFU : RG_TERRAFORM);
}
