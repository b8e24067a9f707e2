// SPDX-License-Identifier: GPL-2.0
#include "library.h"
#include "netlink.h"
#include "model/rule.h"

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

/* A module that is not loaded has no rules, which is no error. */
bool module_rules_are_wanted(void)
{
	return module_is_loaded() && (module_is_wanted() || module_answers_us());
}

static void merge_found(const struct users_shm *found, void *list)
{
	shm_merge_rules(&found->shm, found->pid, list);
}

/* All that we may see on the machine: the module's by rising ID, and then the library's. */
struct rule_list rules_fetch(u32 first_id, u32 last_id)
{
	struct rule_list list = {};
	size_t kept = 0, i;

	/* The ID under which a rule is listed can depend on the others. */
	if (module_rules_are_wanted())
		list = module_rules_fetch(1, U32_MAX);
	library_search(merge_found, &list);
	for (i = 0; i < list.count; i++)
		if (list.rules[i].id >= first_id && list.rules[i].id <= last_id)
			list.rules[kept++] = list.rules[i];
		else
			free(list.rules[i].text);
	list.count = kept;
	return list;
}
