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

void parse_rule(struct rf_rule *rule, const char *text);
char *own_processes(void);
char *aimed_rule(const char *text);
bool starts_filter(const char *argument);
void rule_print_filter(char filter[RF_LINE_MAX], const struct rf_rule *rule);

size_t rules_count_active(const struct rule_list *list);
void rules_free(struct rule_list *list);
json_object *rule_json(const struct rule_record *rule);
void rules_print(const struct rule_list *list, FILE *stream);

#endif
