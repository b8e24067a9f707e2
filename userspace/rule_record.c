// SPDX-License-Identifier: GPL-2.0
#include "boards.h"
#include "core/names.h"
#include "netlink.h"
#include "records.h"

struct fetch {
	struct rule_list list;
	u32 last_id;
};

static void take_rule(const struct message *message, void *context)
{
	struct fetch *fetch = context;
	struct rule_list *list = &fetch->list;

	if (message_number(message, RDMAFAULT_A_RULE_ID) > fetch->last_id)
		return;
	list->rules = grown(list->rules, list->count, sizeof(*list->rules));
	list->rules[list->count++] = (struct rule_record){
		.id = message_number(message, RDMAFAULT_A_RULE_ID),
		.text = checked(strdup(message_string(message, RDMAFAULT_A_RULE))),
		.plane = rf_planes_name(message_number(message, RDMAFAULT_A_PLANES)),
		.matched = message_number(message, RDMAFAULT_A_MATCHED),
		.fired = message_number(message, RDMAFAULT_A_FIRED),
		.expired = message->attr[RDMAFAULT_A_EXPIRED],
		.leased = message->attr[RDMAFAULT_A_LEASED],
	};
}

struct rule_list module_rules_fetch(u32 first_id, u32 last_id)
{
	struct fetch fetch = { .last_id = last_id };

	netlink_get(RDMAFAULT_CMD_RULE_GET, NULL, first_id, take_rule, &fetch);
	return fetch.list;
}

/* The module's and the attached jobs', by rising ID. */
struct rule_list rules_fetch(u32 first_id, u32 last_id)
{
	struct boards boards = boards_open();
	struct rule_list list = {};
	struct users_board *each;

	if (module_is_wanted())
		list = module_rules_fetch(first_id, last_id);
	for_each_board(each, &boards)
		board_merge_rules(&each->board, first_id, last_id, &list);
	boards_close(&boards);
	return list;
}

void rules_free(struct rule_list *list)
{
	size_t i;

	for (i = 0; i < list->count; i++)
		free(list->rules[i].text);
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
	return object;
}

void rules_print(const struct rule_list *list, FILE *stream)
{
	static const char *const headers[] = {
		">ID", "PLANE", "STATUS", ">MATCHED", ">FIRED", "RULE", NULL
	};
	const struct rule_record *rule;
	struct table table;

	if (!list->count)
		return;
	table_begin(&table, headers);
	for (rule = list->rules; rule < list->rules + list->count; rule++) {
		table_add(&table, "%u", rule->id);
		table_add(&table, "%s", rule->plane);
		table_add(&table, "%s",
			  rule->expired ? "spent" : rule->leased ? "leased" : "armed");
		table_add(&table, "%llu", rule->matched);
		table_add(&table, "%llu", rule->fired);
		table_add(&table, "%s", rule->text);
	}
	table_print(&table, stream);
}
