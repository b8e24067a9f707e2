// SPDX-License-Identifier: GPL-2.0
/* The input is a rule. Whatever parses must print to a text that parses to the same. */
#include <assert.h>

#include "core/rule/rule.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static char first[RF_LINE_MAX + 1], second[RF_LINE_MAX + 1];
	struct rf_text text = rf_text_in(first, sizeof(first));
	static struct rf_rule rule;
	struct rf_error error;

	rf_filter_parse(&rule.selection, (const char *)data, size, &error);
	if (!rf_rule_parse(&rule, (const char *)data, size, &error)) {
		assert(error.at.start + error.at.len <= size);
		return 0;
	}
	rf_rule_print(&text, &rule);
	if (text.len == RF_LINE_MAX)
		return 0;
	assert(rf_rule_parse(&rule, first, text.len, &error));
	text = rf_text_in(second, sizeof(second));
	rf_rule_print(&text, &rule);
	assert(!strcmp(first, second));
	return 0;
}
