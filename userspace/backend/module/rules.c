// SPDX-License-Identifier: GPL-2.0
/* This file lists, adds and deletes the module's rules. */
#include <unistd.h>

#include "genl.h"

/* Rules that were added through debugfs's "lease" file end when it is closed. */
static int lease_fd = -1;

static void take_rule(const struct message *message, void *context)
{
	struct rule_list *list = context;

	*array_append(list->rules, list->count) = (struct rule_record){
		.id = message_number(message, RDMAFAULT_A_RULE_ID),
		.text = checked(strdup(message_string(message, RDMAFAULT_A_RULE))),
		.plane = rf_planes_name(message_number(message, RDMAFAULT_A_PLANES)),
		.matched = message_number(message, RDMAFAULT_A_MATCHED),
		.fired = message_number(message, RDMAFAULT_A_FIRED),
		.expired = message->attr[RDMAFAULT_A_EXPIRED],
		.leased = message->attr[RDMAFAULT_A_LEASED],
	};
}

void module_list_rules(struct rule_list *list)
{
	genl_get(RDMAFAULT_CMD_RULE_GET, NULL, 0, take_rule, list);
}

/* It is no error if somebody else has already deleted the rule. */
static void delete_rule(int fd, u32 id, bool *done)
{
	if (dprintf(fd, "del %u\n", id) >= 0 || errno == ENOENT)
		return;
	warning("cannot delete rule %u: %s", id, strerror(errno));
	*done = false;
}

void module_delete_rules(const struct rule_record *rule, bool *done)
{
	int fd = debugfs_open("rules");

	if (rule)
		delete_rule(fd, rule->id, done);
	else
		debugfs_write(fd, "flush\n", true);
	close(fd);
}

static void take_text(const struct message *message, void *context)
{
	struct leased_rule *rule = context;

	if (message_number(message, RDMAFAULT_A_RULE_ID) != rule->id)
		return;
	free(rule->text);
	rule->text = checked(strdup(message_string(message, RDMAFAULT_A_RULE)));
}

/* One write adds all the rules or none, and gives them consecutive IDs. */
void module_lease_add(const struct lease *lease, struct leased_rule *rules, size_t count)
{
	size_t size, i;
	char *lines;
	FILE *stream = checked(open_memstream(&lines, &size));
	u32 id = 0;

	for (i = 0; i < count; i++)
		if (rules[i].in_module)
			fprintf(stream, DEBUGFS_ADD "%s\n", rules[i].text);
	fclose(stream);
	if (size && lease_fd < 0)
		lease_fd = debugfs_open(lease->kind == LEASE_NONE ? "rules" : "lease");
	if (size)
		id = debugfs_write(lease_fd, lines, !lease->quiet);
	free(lines);
	/* Every ID is set before anything else can fail, so that the rules can be rolled back. */
	for (i = 0; i < count; i++)
		if (rules[i].in_module)
			rules[i].id = id++;
	for (i = 0; i < count; i++)
		if (rules[i].in_module && rules[i].in_library)
			genl_get(RDMAFAULT_CMD_RULE_GET, NULL, rules[i].id, take_text, &rules[i]);
}

void module_lease_list(struct rule_list *list)
{
	if (lease_fd >= 0)
		module_list_rules(list);
}

void module_lease_delete(const struct lease *lease, const struct leased_rule *rule, bool *done)
{
	if (rule->in_module && rule->id)
		delete_rule(lease_fd, rule->id, done);
}

void module_lease_close(const struct lease *lease)
{
	if (lease_fd >= 0)
		close(lease_fd);
	lease_fd = -1;
}
