// SPDX-License-Identifier: GPL-2.0
/* The sets of counters that are bound to QPs, from RDMA netlink. */
#include "driver.h"
#include "backend/nldev.h"

/* A QP that has a set, by its index in the list's. */
struct membership {
	const char *link;
	u32 lqpn;
	size_t set;
};

struct fetch {
	struct qp_list *list;
	struct membership *members;
	size_t member_count;
};

static const struct nlattr *find_in(const void *payload, size_t len, u16 type)
{
	const struct nlattr *attr;

	mnl_attr_for_each_payload((void *)payload, len)
		if (mnl_attr_get_type(attr) == type)
			return attr;
	return NULL;
}

static const struct nlattr *top_attr(const struct nlmsghdr *message, u16 type)
{
	return find_in(mnl_nlmsg_get_payload(message), mnl_nlmsg_get_payload_len(message), type);
}

static const struct nlattr *nested_attr(const struct nlattr *nest, u16 type)
{
	return find_in(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest), type);
}

static u32 nested_u32(const struct nlattr *nest, u16 type)
{
	const struct nlattr *attr = nested_attr(nest, type);

	return attr ? mnl_attr_get_u32(attr) : 0;
}

static void take_values(struct qp_record *set, const struct nlattr *table)
{
	struct readings readings = {};
	const struct nlattr *entry;

	mnl_attr_for_each_nested(entry, table) {
		const struct nlattr *name, *value;

		name = nested_attr(entry, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME);
		value = nested_attr(entry, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE);
		if (name && value)
			readings_add(&readings,
				     format_string("hw_counters/%s", mnl_attr_get_str(name)), NULL,
				     mnl_attr_get_u64(value));
	}
	readings_translate(&readings, set);
}

static void take_set(struct fetch *fetch, const char *device, const struct nlattr *entry)
{
	const struct nlattr *values = nested_attr(entry, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
	const struct nlattr *qps = nested_attr(entry, RDMA_NLDEV_ATTR_RES_QP), *qp;
	size_t first = fetch->member_count;
	struct qp_record *set;
	char *link;

	if (!values || !qps)
		return;
	link = format_string("%s/%u", device, nested_u32(entry, RDMA_NLDEV_ATTR_PORT_INDEX));
	set = driver_add_set(fetch->list, link, SCOPE_GROUP,
			     nested_u32(entry, RDMA_NLDEV_ATTR_STAT_COUNTER_ID));
	take_values(set, values);
	mnl_attr_for_each_nested(qp, qps) {
		fetch->members = grown(fetch->members, fetch->member_count,
				       sizeof(*fetch->members));
		fetch->members[fetch->member_count++] = (struct membership){
			link, nested_u32(qp, RDMA_NLDEV_ATTR_RES_LQPN), set - fetch->list->sets
		};
	}
	/* An automatic set with one QP may still hold the counts of others that have closed. */
	if (fetch->member_count == first + 1 &&
	    nested_u32(entry, RDMA_NLDEV_ATTR_STAT_MODE) != RDMA_COUNTER_MODE_AUTO)
		set->scope = SCOPE_QP;
}

static int take_sets(const struct nlmsghdr *message, void *fetch)
{
	const struct nlattr *table = top_attr(message, RDMA_NLDEV_ATTR_STAT_COUNTER), *entry;
	const struct nlattr *device = top_attr(message, RDMA_NLDEV_ATTR_DEV_NAME);

	if (table && device)
		mnl_attr_for_each_nested(entry, table)
			take_set(fetch, mnl_attr_get_str(device), entry);
	return MNL_CB_OK;
}

static int compare_members(const void *first, const void *second)
{
	const struct membership *a = first, *b = second;

	return (a->lqpn > b->lqpn) - (a->lqpn < b->lqpn) ?: strcmp(a->link, b->link);
}

/* Adds the sets to the list, and lends their counts to those of their QPs that need them. */
void driver_fetch_bound(struct qp_list *list)
{
	struct fetch fetch = { list };
	size_t i;

	/* After an error, the QPs are left with their port's counts. */
	nldev_dump_devices(RDMA_NLDEV_CMD_STAT_GET, take_sets, &fetch);
	if (!fetch.members)
		return;

	qsort(fetch.members, fetch.member_count, sizeof(*fetch.members), compare_members);
	for (i = 0; i < list->count; i++) {
		struct qp_record *qp = &list->qps[i];
		const struct membership *found;

		/* A closed QP's number may be another's by now. */
		if (!needs_driver(qp) || qp->closed)
			continue;
		found = bsearch(&(struct membership){ qp->link, qp->lqpn }, fetch.members,
				fetch.member_count, sizeof(*found), compare_members);
		if (found)
			driver_lend(qp, &list->sets[found->set]);
	}
	free(fetch.members);
}
