// SPDX-License-Identifier: GPL-2.0
/* "scenario check" prints how a valid scenario was understood. */
#include "report.h"
#include "run.h"

#define TIME_TEXT_MAX 32

static const char *time_text(char buffer[TIME_TEXT_MAX], u64 ns)
{
	struct rf_text text = rf_text_in(buffer, TIME_TEXT_MAX);

	rf_text_time(&text, ns);
	return ns ? buffer : "0s";
}

/* The rule's "start" and "for" are left out, because FROM and UNTIL already include them. */
static void print_rule(char buffer[RF_LINE_MAX], const struct timed_rule *timed)
{
	struct rf_text text = rf_text_in(buffer, RF_LINE_MAX);
	struct rf_rule rule = timed->rule;

	rule.triggers.given &= ~(BIT(RF_TRIG_START) | BIT(RF_TRIG_FOR));
	rf_rule_print(&text, &rule);
}

static json_object *description(const struct scenario_run *run)
{
	json_object *object = checked(json_object_new_object()), *rules, *expectations;
	const struct scenario *scenario = run->scenario;
	char text[RF_LINE_MAX];
	size_t i;

	json_add_string(object, "scenario", run->source.name);
	json_add_bool(object, "valid", true);
	json_add_string(object, "title", *scenario->title ? scenario->title : NULL);
	json_add_number(object, "duration_ns", scenario->duration);
	json_add_bool(object, "start_on_traffic", scenario->starts_on_traffic);
	json_add_known(object, "seed", scenario->has_seed, scenario->seed);
	json_object_object_add(object, "parameters", parameters_json(scenario));
	rules = json_add_array(object, "rules");
	for (i = 0; i < scenario->rule_count; i++) {
		const struct timed_rule *timed = &scenario->rules[i];
		json_object *rule = json_append_object(rules);

		print_rule(text, timed);
		json_add_string(rule, "name", *timed->name ? timed->name : NULL);
		json_add_string(rule, "rule", text);
		json_add_number(rule, "from_ns", timed->begin);
		json_add_number(rule, "until_ns", timed->end);
	}
	expectations = json_add_array(object, "expectations");
	for (i = 0; i < scenario->expectation_count; i++)
		json_add_string(json_append_object(expectations), "expect",
				scenario->expectations[i].text);
	return object;
}

void scenario_describe(const struct scenario_run *run)
{
	const struct scenario *scenario = run->scenario;
	char time[TIME_TEXT_MAX], text[RF_LINE_MAX];
	struct table table;
	size_t i;

	if (json_output) {
		json_print_line(description(run));
		return;
	}
	table_begin(&table, WORDS(">FROM", ">UNTIL", "NAME", "RULE"));
	for (i = 0; i < scenario->rule_count; i++) {
		const struct timed_rule *timed = &scenario->rules[i];

		print_rule(text, timed);
		table_add(&table, "%s", time_text(time, timed->begin));
		table_add(&table, "%s", time_text(time, timed->end));
		table_add(&table, "%s", *timed->name ? timed->name : "-");
		table_add(&table, "%s", text);
	}
	table_print(&table, stdout);
	for (i = 0; i < scenario->expectation_count; i++) {
		char *expected = printable(scenario->expectations[i].text);

		printf("expect %s\n", expected);
		free(expected);
	}
	printf("The scenario is valid. Its faults end no later than %s after %s.\n",
	       time_text(time, scenario->duration),
	       scenario->starts_on_traffic ? "the first traffic" : "it starts");
}
