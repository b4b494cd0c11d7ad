#include "module/advice/advice.h"

void rg_advice_warn(struct rg_config *config, struct rg_spot spot, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	rg_report_add(&config->report, RG_WARNING, spot, "", "%s",
		      rg_pool_vformat(config->report.pool, format, arguments));
	va_end(arguments);
}

static bool has_phase(const struct rg_stack *stack, enum rg_phase phase)
{
	for (size_t i = 0; i < stack->count; i++)
		if (stack->lines[i].phase == phase)
			return true;
	return false;
}

void rg_advice_add(struct rg_config *config)
{
	const struct rg_spot stack = { "stack", 0 };

	if (config->stack.count > 0 && !has_phase(&config->stack, RG_AUTHENTICATE))
		rg_advice_warn(config, stack, "no line authenticates, so no job can get a role");
	if (config->stack.count > 0 && !has_phase(&config->stack, RG_AUDIT))
		rg_advice_warn(config, stack, "no line audits, so decisions leave no record");
	/* What was read past an error is incomplete, and advice on it would mislead. */
	if (config->report.refusals == 0) {
		rg_advice_on_rules(config);
		rg_advice_on_targets(config);
	}
	rg_report_sort(&config->report);
}
