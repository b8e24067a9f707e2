// SPDX-License-Identifier: GPL-2.0
/* These are the module's operations on links, limits, captures and rules. */
#include <unistd.h>

#include "module.h"

struct visitor {
	link_handler *link;
	void *context;
};

static void reset_qps(void)
{
	debugfs_command("qps", "reset\n");
}

static void take_link(const struct message *message, void *context)
{
	const char *netdev = message_string(message, RDMAFAULT_A_NETDEV);
	bool in_line = message->cmd == RDMAFAULT_CMD_NETDEV_GET;
	char *name = in_line ? NULL : message_link(message);
	const struct visitor *visitor = context;

	visitor->link(&(struct link_record){
		.name = name ?: netdev,
		.device = message_string(message, RDMAFAULT_A_LINK),
		.port = message_number(message, RDMAFAULT_A_PORT),
		.transport = message_number(message, RDMAFAULT_A_TRANSPORT),
		.netdev = netdev,
		.no_wire = message_string(message, RDMAFAULT_A_NO_WIRE),
		.profile = message_string(message, RDMAFAULT_A_PROFILE),
		.in_line = in_line,
		.added = message->attr[RDMAFAULT_A_ASKED_FOR],
		.netns = message_number(message, RDMAFAULT_A_NETNS),
		.ingress_only = message_string(message, RDMAFAULT_A_INGRESS_ONLY),
	}, visitor->context);
	free(name);
}

static void list_links(link_handler *handler, void *context)
{
	struct visitor visitor = { handler, context };

	genl_get(RDMAFAULT_CMD_LINK_GET, NULL, 0, take_link, &visitor);
	genl_get(RDMAFAULT_CMD_NETDEV_GET, NULL, 0, take_link, &visitor);
}

void netdev_watch(const char *netdev, bool watch)
{
	debugfs_command("rules", temp_format("%s %s\n", watch ? "watch" : "unwatch", netdev));
}

void device_set_profile(const char *device, const struct rf_nic_settings *settings)
{
	char line[RF_LINE_MAX];
	struct rf_text text = rf_text_in(line, sizeof(line));

	rf_text_add(&text, "link %s profile", temp_text(escaped(device)));
	rf_nic_settings_print(&text, settings);
	debugfs_command("rules", temp_format("%s\n", line));
}

static void take_limit(const struct message *message, void *array)
{
	json_object *limit = json_append_object(array);

	json_add_string(limit, "name", message_string(message, RDMAFAULT_A_LIMIT_NAME));
	json_add_number(limit, "max", message_number(message, RDMAFAULT_A_LIMIT_MAX));
	json_add_number(limit, "used", message_number(message, RDMAFAULT_A_LIMIT_USED));
	json_add_number(limit, "hits", message_number(message, RDMAFAULT_A_LIMIT_HITS));
}

json_object *limits_fetch(void)
{
	json_object *limits = checked(json_object_new_array());

	genl_get(RDMAFAULT_CMD_LIMIT_GET, NULL, 0, take_limit, limits);
	return limits;
}

static void add_limit_losses(const struct message *message, void *context)
{
	const char *name = message_string(message, RDMAFAULT_A_LIMIT_NAME);
	struct qp_losses *losses = context;

	if (!strcmp(name, "closed_qps")) {
		losses->discarded = message_number(message, RDMAFAULT_A_DISCARDED_QPS);
		losses->closed = losses->discarded +
				 message_number(message, RDMAFAULT_A_LIMIT_USED);
		losses->room_for_closed = message_number(message, RDMAFAULT_A_LIMIT_MAX);
	} else if (!strcmp(name, "qps") || !strcmp(name, "connection_ends")) {
		losses->uncounted += message_number(message, RDMAFAULT_A_LIMIT_HITS);
	} else if (!strcmp(name, "bindings")) {
		losses->unbound += message_number(message, RDMAFAULT_A_LIMIT_HITS);
	}
}

static void add_losses(struct qp_losses *losses)
{
	genl_get(RDMAFAULT_CMD_LIMIT_GET, NULL, 0, add_limit_losses, losses);
}

static void warn_if_hit(const struct message *message, void *unused)
{
	/* Only these limits need a warning. The others cause an error, or are reached normally. */
	static const char *const silent[] = {
		"qps", "connection_ends", "bindings", "held_packet_bytes", "held_requests"
	};
	const char *name = message_string(message, RDMAFAULT_A_LIMIT_NAME);
	u64 hits = message_number(message, RDMAFAULT_A_LIMIT_HITS);

	array_for_all(limit, silent)
		if (hits && !strcmp(name, *limit))
			warning("warning: the limit on %s was reached %llu times since the module was loaded, so QPs or faults may be missing",
				name, hits);
}

static void warn_of_limits(void)
{
	genl_get(RDMAFAULT_CMD_LIMIT_GET, NULL, 0, warn_if_hit, NULL);
}

int capture_open(const struct rdmafault_capture *setup, const char *filter)
{
	size_t len = strlen(filter), size = sizeof(*setup) + len;
	char *request = checked(malloc(size));
	int fd = debugfs_open("capture");

	memcpy(mempcpy(request, setup, sizeof(*setup)), filter, len);
	if (write(fd, request, size) < 0)
		die(STATUS_REFUSED, "cannot start the capture: %s", errno == ENOSPC ?
		    "its buffer would exceed the limit on capture_bytes; use a smaller --buffer, or see 'rdmafault limit show'" :
		    strerror(errno));
	free(request);
	return fd;
}

/* Rules that were added through debugfs's "lease" file end when it is closed. */
static int lease_fd = -1;
static u32 first_leased_id;	/* Older rules cannot be ours. It is 0 until we have added one. */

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

static void list_rules(struct rule_list *list)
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

static void delete_rules(const struct rule_record *rule, bool *done)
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
static void module_lease_add(const struct lease *lease, struct leased_rule *rules, size_t count)
{
	size_t size;
	char *lines;
	FILE *stream = checked(open_memstream(&lines, &size));
	u32 id = 0;

	array_for_each(rule, rules, count)
		if (rule->in_module)
			fprintf(stream, DEBUGFS_ADD "%s\n", rule->text);
	fclose(stream);
	if (size && lease_fd < 0)
		lease_fd = debugfs_open(lease->kind == LEASE_NONE ? "rules" : "lease");
	if (size)
		id = debugfs_write(lease_fd, lines, !lease->quiet);
	free(lines);
	first_leased_id = first_leased_id ?: id;
	/* Every ID is set before anything else can fail, so that the rules can be rolled back. */
	array_for_each(rule, rules, count)
		if (rule->in_module)
			rule->id = id++;
	array_for_each(rule, rules, count)
		if (rule->in_module && rule->in_library)
			genl_get(RDMAFAULT_CMD_RULE_GET, NULL, rule->id, take_text, rule);
}

static void module_lease_list(struct rule_list *list)
{
	if (lease_fd >= 0)
		genl_get(RDMAFAULT_CMD_RULE_GET, NULL, first_leased_id, take_rule, list);
}

static void module_lease_delete(const struct lease *lease, const struct leased_rule *rule,
				bool *done)
{
	if (rule->in_module && rule->id)
		delete_rule(lease_fd, rule->id, done);
}

static void module_lease_close(const struct lease *lease)
{
	if (lease_fd >= 0)
		close(lease_fd);
	lease_fd = -1;
	first_leased_id = 0;
}

const struct backend_ops module_ops = {
	.list_qps = module_list_qps,
	.reset_qps = reset_qps,
	.add_losses = add_losses,
	.list_pfc = module_list_pfc,
	.list_links = list_links,
	.warn_of_limits = warn_of_limits,
	.list_rules = list_rules,
	.delete_rules = delete_rules,
	.lease_add = module_lease_add,
	.lease_list = module_lease_list,
	.lease_delete = module_lease_delete,
	.lease_close = module_lease_close,
};
