/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_MODEL_RULE_H
#define RF_MODEL_RULE_H

#include "records.h"

void parse_rule(struct rf_rule *rule, const char *text);
char *own_processes(void);
char *aimed_rule(const char *text);
bool starts_filter(const char *argument);
void rule_print_filter(char filter[RF_LINE_MAX], const struct rf_rule *rule);

void rules_free(struct rule_list *list);
json_object *rule_json(const struct rule_record *rule);
void rules_print(const struct rule_list *list, FILE *stream);

#endif
