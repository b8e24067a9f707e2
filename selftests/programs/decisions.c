// SPDX-License-Identifier: GPL-2.0
/*
 * decisions COUNT RULE
 *
 * Puts COUNT matches to the module's own triggers, and prints how many fired and
 * in how many runs.
 */
#include <err.h>
#include <stdlib.h>

#include "core/rule/rule.h"

int main(int argc, char **argv)
{
	struct rf_error error = { .text = "usage: decisions COUNT RULE" };
	struct rf_trigger_shared shared = {};
	struct rf_trigger_state state = {};
	long count, fired = 0, runs = 0;
	bool fires, last = false;
	struct rf_rule rule;

	if (argc != 3 || !rf_rule_parse(&rule, argv[2], strlen(argv[2]), &error))
		errx(1, "%s", error.text);
	for (count = strtol(argv[1], NULL, 0); count > 0; count--, last = fires) {
		fires = rf_trigger_fires(&rule.triggers, &shared, &state);
		fired += fires;
		runs += fires && !last;
	}
	printf("%ld %ld\n", fired, runs);
	return 0;
}
