// SPDX-License-Identifier: GPL-2.0
#include "netlink.h"
#include "backend.h"

static void take_totals(const struct message *message, void *context)
{
	struct totals_list *list = context;
	struct link_totals *link;

	list->links = grown(list->links, list->count, sizeof(*list->links));
	link = &list->links[list->count++];
	*link = (struct link_totals){
		.counts.link = message_link(message),
		.netns = message_number(message, RDMAFAULT_A_NETNS),
		.rtt_sum = message_number(message, RDMAFAULT_A_RTT_SUM),
	};
	message_numbers(message, RDMAFAULT_A_COUNTERS, link->counts.counters.value,
			link->counts.measured, __RDMAFAULT_C_COUNT);
	message_rtt(message, link->rtt_buckets);
}

struct totals_list totals_fetch(void)
{
	struct totals_list list = {};

	netlink_get(RDMAFAULT_CMD_TOTALS_GET, NULL, 0, take_totals, &list);
	return list;
}

void totals_free(struct totals_list *list)
{
	size_t i;

	for (i = 0; i < list->count; i++)
		free(list->links[i].counts.link);
	free(list->links);
}
