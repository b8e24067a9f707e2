// SPDX-License-Identifier: GPL-2.0
/* An error must point inside the file, and every rule of an accepted scenario must be armable. */
#include <assert.h>

#include "cmd/scenario/measure.c"
#include "cmd/scenario/parse.c"
#include "cmd/scenario/parse_common.c"
#include "cmd/scenario/parse_expect.c"
#include "cmd/scenario/parse_param.c"
#include "cmd/scenario/parse_timeline.c"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static void check_error(const struct scenario_error *error, const char *text, size_t size)
{
	const struct location *location = &error->location;

	assert(*error->cause.text);
	if (!location->line)
		return;
	assert(location->text >= text && location->text + location->len <= text + size);
	assert(location->word.start + location->word.len <= location->len);
}

static void check_rule(const struct scenario *scenario, const struct timed_rule *timed)
{
	static struct rf_rule again;
	char line[RF_LINE_MAX + 1];
	struct rf_text text = rf_text_in(line, sizeof(line));
	struct rf_error error;

	assert(timed->begin < timed->end && timed->end <= scenario->duration);
	assert(rf_selection_names_target(&timed->rule.selection));
	rf_rule_print(&text, &timed->rule);
	assert(text.len == RF_LINE_MAX || rf_rule_parse(&again, line, text.len, &error));
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static char *setting = "time=20s";
	static const struct scenario_inputs inputs[] = {
		{ .selectors = "", .command = "tree 7", .needs_targets = true },
		{ &setting, 1, "link rxe0", .needs_targets = true },
		{ .selectors = "all", .needs_targets = true, .section = SECTION_CURE },
	};
	static struct scenario scenario;
	struct scenario_error error;
	size_t i, rule;

	for (i = 0; i < ARRAY_SIZE(inputs); i++) {
		if (!scenario_parse(&scenario, (const char *)data, size, &inputs[i], &error)) {
			check_error(&error, (const char *)data, size);
			continue;
		}
		for (rule = 0; rule < scenario.rule_count; rule++)
			check_rule(&scenario, &scenario.rules[rule]);
	}
	return 0;
}
