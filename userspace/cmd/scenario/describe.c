// SPDX-License-Identifier: GPL-2.0
/* "scenario check" prints how a valid scenario was understood. */
#include "run.h"

static const char *time_text(u64 ns)
{
	static char buffer[32];
	struct rf_text text = rf_text_in(buffer, sizeof(buffer));

	rf_text_time(&text, ns);
	return ns ? buffer : "0s";
}

/* The rule's "start" and "for" are left out, because FROM and UNTIL already include them. */
static const char *rule_text(const struct timed_rule *timed)
{
	static char buffer[RF_LINE_MAX];
	struct rf_text text = rf_text_in(buffer, RF_LINE_MAX);
	struct rf_rule rule = timed->rule;

	rule.triggers.given &= ~(BIT(RF_TRIG_START) | BIT(RF_TRIG_FOR));
	rf_rule_print(&text, &rule);
	return buffer;
}

static json_object *description(const struct scenario_run *run)
{
	json_object *object = checked(json_object_new_object()), *rules, *expectations;
	const struct scenario *scenario = run->scenario;

	json_add_string(object, "scenario", run->source.name);
	json_add_bool(object, "valid", true);
	json_add_string(object, "title", *scenario->title ? scenario->title : NULL);
	json_add_number(object, "duration_ns", scenario->duration);
	json_add_bool(object, "start_on_traffic", scenario->starts_on_traffic);
	json_add_known(object, "seed", scenario->has_seed, scenario->seed);
	json_object_object_add(object, "parameters", parameters_json(scenario));
	add_has_sections(object, scenario);
	add_section_used(object, run);
	rules = json_add_array(object, "rules");
	for_each_rule(timed, scenario) {
		json_object *rule = json_append_object(rules);

		json_add_string(rule, "name", *timed->name ? timed->name : NULL);
		json_add_string(rule, "rule", rule_text(timed));
		json_add_number(rule, "from_ns", timed->begin);
		json_add_number(rule, "until_ns", timed->end);
	}
	expectations = json_add_array(object, "expectations");
	for_each_expectation(expectation, scenario)
		json_add_string(json_append_object(expectations), "expect", expectation->text);
	return object;
}

void scenario_describe(const struct scenario_run *run)
{
	const struct scenario *scenario = run->scenario;
	struct table table;

	if (json_output) {
		json_print_line(description(run));
		return;
	}
	table_begin(&table, WORDS(">FROM", ">UNTIL", "NAME", "RULE"));
	for_each_rule(timed, scenario) {
		table_add(&table, "%s", time_text(timed->begin));
		table_add(&table, "%s", time_text(timed->end));
		table_add(&table, "%s", *timed->name ? timed->name : "-");
		table_add(&table, "%s", rule_text(timed));
	}
	table_print(&table, stdout);
	for_each_expectation(expectation, scenario)
		printf("expect %s\n", temp_text(printable(expectation->text)));
	printf("The scenario is valid. Its faults end no later than %s after %s.\n",
	       time_text(scenario->duration),
	       scenario->starts_on_traffic ? "the first traffic" : "it starts");
	if (scenario->section_lines[SECTION_CURE] && run->inputs.section != SECTION_CURE)
		puts("Its cure has other rules and expectations; --cure shows them.");
	if (scenario->section_lines[SECTION_WITHOUT_WIRE] && run->inputs.section == SECTION_MAIN)
		puts("Without the wire plane it has other rules and expectations; --plane verbs shows them.");
}
