/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_MODEL_RULE_H
#define RF_MODEL_RULE_H

#include "util/output.h"

struct rule_record {
	u32 id;
	char *text;
	const char *plane;
	u64 matched;
	u64 fired;
	bool expired;		/* The rule cannot fire again, and holds nothing. */
	bool leased;
	u32 pid;		/* the job or process that has the rule, or 0 for the module */
};

struct rule_list {
	struct rule_record *rules;
	size_t count;
};

void rule_parse(struct rf_rule *rule, const char *text);
void filter_parse(struct rf_selection *filter, const char *text);
const char *own_tree_selector(void);
char *rule_with_target(const char *text);
bool argument_starts_filter(const char *argument);
void rule_print_filter(char filter[RF_LINE_MAX], const struct rf_rule *rule);

size_t rules_count_active(const struct rule_list *list);
void rules_free(struct rule_list *list);
json_object *rule_json(const struct rule_record *rule);
void rules_print(const struct rule_list *list, FILE *stream);

/* These are the help and completion hooks of the commands that take a rule or a filter. */
void rule_print_help(void);
void rule_complete(int count, char **words);
void filter_print_help(void);
void filter_complete(int count, char **words);

#endif
