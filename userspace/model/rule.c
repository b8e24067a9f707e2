// SPDX-License-Identifier: GPL-2.0
/* These parse and print rules and filters. */
#include <unistd.h>

#include "rule.h"

/* This is the module's own parser, so a mistake is found even without the module. */
void rule_parse(struct rf_rule *rule, const char *text)
{
	struct rf_error error;

	if (!rf_rule_parse(rule, text, strlen(text), &error))
		die_at(STATUS_USAGE, text, &error);
}

/* A NULL @text selects everything. */
void filter_parse(struct rf_selection *filter, const char *text)
{
	struct rf_error error;

	text = text ?: "";
	if (!rf_filter_parse(filter, text, strlen(text), &error))
		die_at(STATUS_USAGE, text, &error);
}

/* Return: a selector for this process and its descendants. */
const char *own_tree_selector(void)
{
	static char selector[32];

	snprintf(selector, sizeof(selector), "tree %d", getpid());
	return selector;
}

/* Return: the rule, with our own processes as its target if it names none. The caller frees it. */
char *rule_with_target(const char *text)
{
	struct rf_error error;
	struct rf_rule rule;
	char *aimed;

	rule_parse(&rule, text);
	if (rf_selection_names_target(&rule.selection))
		return checked(strdup(text));
	aimed = format_string("%s %s", own_tree_selector(), text);
	if (!rf_rule_parse(&rule, aimed, strlen(aimed), &error))
		die(STATUS_USAGE, "'%s' names no target, so it is aimed at the command's own processes. With that target, %s",
		    text, error.text);
	return aimed;
}

/* This tells a selector from a file's name. One argument may hold all the selectors. */
bool argument_starts_filter(const char *argument)
{
	struct rf_error error;
	struct rf_scan scan;

	return rf_scan_start(&scan, argument, strlen(argument), &error) && rf_scan_next(&scan) &&
	       rf_selector_starts(&scan);
}

/* Prints the rule's selectors that choose QPs, except for the state. */
void rule_print_filter(char filter[RF_LINE_MAX], const struct rf_rule *rule)
{
	struct rf_selection selection = rule->selection;
	struct rf_text text = rf_text_in(filter, RF_LINE_MAX);
	const struct rf_clause *clause;
	const char *before = " type ";
	int type;

	selection.clause_count = 0;
	rf_for_each_clause(clause, &rule->selection)
		if (clause->stage & RF_STAGES_BIND && clause->selector != RF_SEL_TYPE)
			selection.clauses[selection.clause_count++] = *clause;
	rf_selection_print(&text, &selection);
	for (type = 0; type <= RDMAFAULT_QPT_GSI; type++) {
		if (!(rule->types & BIT(type)))
			continue;
		rf_text_add(&text, "%s%s", before, rf_type_names[type]);
		before = ",";
	}
}

size_t rules_count_active(const struct rule_list *list)
{
	size_t count = 0;

	array_for_each(rule, list->rules, list->count)
		count += !rule->expired;
	return count;
}

void rules_free(struct rule_list *list)
{
	array_for_each(rule, list->rules, list->count)
		free(rule->text);
	free(list->rules);
}

json_object *rule_json(const struct rule_record *rule)
{
	json_object *object = checked(json_object_new_object());

	json_add_number(object, "id", rule->id);
	json_add_string(object, "rule", rule->text);
	json_add_string(object, "plane", rule->plane);
	json_add_number(object, "matched", rule->matched);
	json_add_number(object, "fired", rule->fired);
	json_add_bool(object, "expired", rule->expired);
	json_add_bool(object, "leased", rule->leased);
	if (rule->pid)
		json_add_number(object, "pid", rule->pid);
	return object;
}

void rules_print(const struct rule_list *list, FILE *stream)
{
	struct table table;

	if (!list->count)
		return;
	table_begin(&table, WORDS(">ID", "PLANE", "STATUS", ">MATCHED", ">FIRED", "RULE"));
	array_for_each(rule, list->rules, list->count) {
		table_add(&table, "%u", rule->id);
		table_add(&table, "%s", rule->plane);
		table_add(&table, "%s",
			  rule->expired ? "spent" : rule->leased ? "leased" : "armed");
		table_add(&table, "%llu", rule->matched);
		table_add(&table, "%llu", rule->fired);
		if (rule->pid)
			table_add(&table, "%s  # in process %u", rule->text, rule->pid);
		else
			table_add(&table, "%s", rule->text);
	}
	table_print(&table, stream);
}
