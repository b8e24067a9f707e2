// SPDX-License-Identifier: GPL-2.0
/* This file has the module's table of operations, and handles links, limits and captures. */
#include <unistd.h>

#include "genl.h"

struct visitor {
	link_handler *link;
	limit_handler *limit;
	void *context;
};

static void reset_qps(void)
{
	debugfs_command("qps", "reset\n");
}

static void take_port(const struct message *message, void *context)
{
	const struct visitor *visitor = context;
	char *name = message_link(message);

	visitor->link(&(struct link_record){
		.name = name,
		.device = message_string(message, RDMAFAULT_A_LINK),
		.port = message_number(message, RDMAFAULT_A_PORT),
		.transport = message_number(message, RDMAFAULT_A_TRANSPORT),
		.netdev = message_string(message, RDMAFAULT_A_NETDEV),
		.no_wire = message_string(message, RDMAFAULT_A_NO_WIRE),
	}, visitor->context);
	free(name);
}

static void take_netdev(const struct message *message, void *context)
{
	const struct visitor *visitor = context;

	visitor->link(&(struct link_record){
		.name = message_string(message, RDMAFAULT_A_NETDEV),
		.netdev = message_string(message, RDMAFAULT_A_NETDEV),
		.in_line = true,
		.added = message->attr[RDMAFAULT_A_ASKED_FOR],
		.netns = message_number(message, RDMAFAULT_A_NETNS),
	}, visitor->context);
}

static void list_links(link_handler *handler, void *context)
{
	struct visitor visitor = { .link = handler, .context = context };

	genl_get(RDMAFAULT_CMD_LINK_GET, NULL, 0, take_port, &visitor);
	genl_get(RDMAFAULT_CMD_NETDEV_GET, NULL, 0, take_netdev, &visitor);
}

static void watch_netdev(const char *netdev, bool watch)
{
	debugfs_command("rules", temp_format("%s %s\n", watch ? "watch" : "unwatch", netdev));
}

static void take_limit(const struct message *message, void *context)
{
	const struct visitor *visitor = context;

	visitor->limit(&(struct limit_record){
		.name = message_string(message, RDMAFAULT_A_LIMIT_NAME),
		.max = message_number(message, RDMAFAULT_A_LIMIT_MAX),
		.used = message_number(message, RDMAFAULT_A_LIMIT_USED),
		.hits = message_number(message, RDMAFAULT_A_LIMIT_HITS),
		.discarded = message_number(message, RDMAFAULT_A_DISCARDED_QPS),
	}, visitor->context);
}

static void list_limits(limit_handler *handler, void *context)
{
	genl_get(RDMAFAULT_CMD_LIMIT_GET, NULL, 0, take_limit,
		 &(struct visitor){ .limit = handler, .context = context });
}

static void add_limit_losses(const struct limit_record *limit, void *context)
{
	struct qp_losses *losses = context;

	if (!strcmp(limit->name, "closed_qps")) {
		losses->discarded = limit->discarded;
		losses->closed = limit->discarded + limit->used;
		losses->room_for_closed = limit->max;
	} else if (!strcmp(limit->name, "qps") || !strcmp(limit->name, "connection_ends")) {
		losses->uncounted += limit->hits;
	} else if (!strcmp(limit->name, "bindings")) {
		losses->unbound += limit->hits;
	}
}

static void add_losses(struct qp_losses *losses)
{
	list_limits(add_limit_losses, losses);
}

static void warn_if_hit(const struct limit_record *limit, void *unused)
{
	/* The other limits cause an error of their own, or are reached in normal use. */
	static const char *const silent[] = {
		"qps", "connection_ends", "bindings", "held_packet_bytes", "held_requests"
	};
	size_t i;

	for (i = 0; limit->hits && i < ARRAY_SIZE(silent); i++)
		if (!strcmp(limit->name, silent[i]))
			warning("warning: the limit on %s was reached %llu times since the module was loaded, so QPs or faults may be missing",
				limit->name, limit->hits);
}

static void warn_of_limits(void)
{
	list_limits(warn_if_hit, NULL);
}

static void open_capture(const struct rdmafault_capture *setup, const char *filter, int *fd)
{
	size_t len = strlen(filter), size = sizeof(*setup) + len;
	char *request = checked(malloc(size));

	memcpy(mempcpy(request, setup, sizeof(*setup)), filter, len);
	*fd = debugfs_open("capture");
	if (write(*fd, request, size) < 0)
		die(STATUS_REFUSED, "cannot start the capture: %s", errno == ENOSPC ?
		    "its buffer would exceed the limit on capture_bytes; use a smaller --buffer, or see 'rdmafault limit show'" :
		    strerror(errno));
	free(request);
}

const struct backend_ops module_ops = {
	.list_qps = module_list_qps,
	.reset_qps = reset_qps,
	.add_losses = add_losses,
	.list_totals = module_list_totals,
	.list_links = list_links,
	.list_limits = list_limits,
	.warn_of_limits = warn_of_limits,
	.list_rules = module_list_rules,
	.delete_rules = module_delete_rules,
	.lease_add = module_lease_add,
	.lease_list = module_lease_list,
	.lease_delete = module_lease_delete,
	.lease_close = module_lease_close,
	.watch_netdev = watch_netdev,
	.open_capture = open_capture,
	.open_events = module_open_events,
	.read_events = module_read_events,
};
