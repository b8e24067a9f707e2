// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel's RDMA netlink gives the counter sets that are bound to QPs, and lists the RDMA
 * objects that exist. It needs neither the module nor root.
 */
#include <rdma/rdma_netlink.h>

#include "driver.h"

/* A dump of @cmd gives each device's entries in the nested attribute @table. */
struct dump {
	u8 cmd;
	u16 table;
	void (*take)(struct dump *dump, const char *device, const struct nlattr *entry);
	const char *name;	/* of the kind of object */
	void *result;
};

/* A QP is bound to the counter set that has the index @set in its list. */
struct bound_qp {
	const char *link;
	u32 lqpn;
	size_t set;
};

struct bound_qps {
	struct bound_qp *list;
	size_t count;
};

struct bound_sets {
	struct qp_list *list;
	struct bound_qps qps;
};

static const struct nlattr *find_attr(void *payload, size_t len, u16 type)
{
	const struct nlattr *attr;

	mnl_attr_for_each_payload(payload, len)
		if (mnl_attr_get_type(attr) == type)
			return attr;
	return NULL;
}

static const struct nlattr *top_attr(const struct nlmsghdr *message, u16 type)
{
	return find_attr(mnl_nlmsg_get_payload(message), mnl_nlmsg_get_payload_len(message), type);
}

static const struct nlattr *nested_attr(const struct nlattr *nest, u16 type)
{
	return find_attr(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest), type);
}

static u32 nested_u32(const struct nlattr *nest, u16 type)
{
	const struct nlattr *attr = nested_attr(nest, type);

	return attr ? mnl_attr_get_u32(attr) : 0;
}

static int take_table(const struct nlmsghdr *message, void *data)
{
	struct dump *dump = data;
	const struct nlattr *device = top_attr(message, RDMA_NLDEV_ATTR_DEV_NAME);
	const struct nlattr *table = top_attr(message, dump->table), *entry;

	if (table && device)
		mnl_attr_for_each_nested(entry, table)
			dump->take(dump, mnl_attr_get_str(device), entry);
	return MNL_CB_OK;
}

/* Return: 0 or an errno. */
static int request_dump(u8 cmd, const u32 *device, mnl_cb_t callback, void *data)
{
	struct mnl_socket *socket = netlink_open(NETLINK_RDMA);
	char buffer[64] = {};
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	int err;

	request->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, cmd);
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	if (device)
		mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, *device);
	/* Counters can be bound only to QPs, but the kernel still requires this attribute. */
	if (cmd == RDMA_NLDEV_CMD_STAT_GET)
		mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_STAT_RES, RDMA_NLDEV_ATTR_RES_QP);
	err = netlink_talk(socket, request, callback, data);
	mnl_socket_close(socket);
	return err;
}

/* A device that was removed meanwhile answers with an error, which is ignored. */
static int dump_device(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *index = top_attr(message, RDMA_NLDEV_ATTR_DEV_INDEX);
	struct dump *dump = data;

	if (index)
		request_dump(dump->cmd, mnl_attr_get_payload(index), take_table, dump);
	return MNL_CB_OK;
}

/* A set of mlx5's lists these, but mlx5_ib_counter_update_stats() leaves them 0. */
static bool is_never_filled(const char *name)
{
	static const char *const of_the_port[] = {
		"np_cnp_sent", "np_ecn_marked_roce_packets", "rp_cnp_handled", "rp_cnp_ignored",
		"rx_icrc_encapsulated",
	};

	array_for_all(unfilled, of_the_port)
		if (!strcmp(name, *unfilled))
			return true;
	return false;
}

static struct raw_counters read_counters(const struct nlattr *table)
{
	const struct nlattr *entry, *name, *value;
	struct raw_counters counters = {};

	mnl_attr_for_each_nested(entry, table) {
		name = nested_attr(entry, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME);
		value = nested_attr(entry, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE);
		if (name && value && !is_never_filled(mnl_attr_get_str(name)))
			raw_counters_add(&counters,
					 format_string("hw_counters/%s", mnl_attr_get_str(name)),
					 NULL, mnl_attr_get_u64(value));
	}
	return counters;
}

static void take_set(struct dump *dump, const char *device, const struct nlattr *entry)
{
	const struct nlattr *values = nested_attr(entry, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
	const struct nlattr *qps = nested_attr(entry, RDMA_NLDEV_ATTR_RES_QP), *qp;
	bool automatic = nested_u32(entry, RDMA_NLDEV_ATTR_STAT_MODE) == RDMA_COUNTER_MODE_AUTO;
	struct bound_sets *sets = dump->result;
	struct bound_qps *bound = &sets->qps;
	size_t first = bound->count;
	struct raw_counters counters;
	struct qp_record *set;
	char *link;

	if (!values || !qps)
		return;
	link = format_string("%s/%u", device, nested_u32(entry, RDMA_NLDEV_ATTR_PORT_INDEX));
	counters = read_counters(values);
	set = driver_add_set(sets->list, link, &counters);
	set->set_id = nested_u32(entry, RDMA_NLDEV_ATTR_STAT_COUNTER_ID);
	mnl_attr_for_each_nested(qp, qps) {
		*array_append(bound->list, bound->count) = (struct bound_qp){
			link, nested_u32(qp, RDMA_NLDEV_ATTR_RES_LQPN), set - sets->list->sets
		};
	}
	/* An automatic set with one QP may still hold the counts of others that have closed. */
	set->scope = bound->count == first + 1 && !automatic ? SCOPE_QP : SCOPE_GROUP;
}

/* This adds the sets to @list. An error is ignored: the QPs then get their port's counts. */
static struct bound_qps list_bound_sets(struct qp_list *list)
{
	struct bound_sets sets = { list };

	request_dump(RDMA_NLDEV_CMD_GET, NULL, dump_device, &(struct dump){
		RDMA_NLDEV_CMD_STAT_GET, RDMA_NLDEV_ATTR_STAT_COUNTER, take_set, .result = &sets
	});
	return sets.qps;
}

static int compare_bound(const void *first, const void *second)
{
	const struct bound_qp *a = first, *b = second;

	return COMPARE(a->lqpn, b->lqpn) ?: strcmp(a->link, b->link);
}

/*
 * Each QP gets the narrowest set of its driver's counters that covers it. @list has the ports.
 * Every set is read, even if no QP needs it yet. A QP that appears before the next
 * listing must count from the values that its set had in this one.
 */
static void list_qps(const char *filter, struct qp_list *list)
{
	struct bound_qps bound = {};

	if (list->set_count)
		bound = list_bound_sets(list);
	if (bound.count)
		qsort(bound.list, bound.count, sizeof(*bound.list), compare_bound);
	for_each_qp(qp, list) {
		const struct bound_qp *found = NULL;

		/* A closed QP's number may belong to another QP by now. */
		if (bound.count && !qp->closed)
			found = bsearch(&(struct bound_qp){ qp->link, qp->lqpn }, bound.list,
					bound.count, sizeof(*found), compare_bound);
		qp_take_sets(qp, list, found ? &list->sets[found->set] : NULL);
	}
	free(bound.list);
}

const struct backend_ops driver_ops = {
	.list_qps = list_qps,
};

static void count_resource(struct dump *dump, const char *device, const struct nlattr *entry)
{
	const struct nlattr *ulp = nested_attr(entry, RDMA_NLDEV_ATTR_RES_KERN_NAME);
	const char *owner = ulp ? mnl_attr_get_str(ulp) : "a program";
	const char *key = temp_format("%s of %s", dump->name, owner);

	/* ib_core's pool of CQs grows on demand and never shrinks, which is not a leak. */
	if (strcmp(owner, "ib_core") != 0)
		json_add_number(dump->result, key, number_member(dump->result, key) + 1);
}

/* These RDMA_NLDEV_* numbers came in Linux 5.13, and older headers lack them. */
enum { CMD_RES_CTX_GET = 22, CMD_RES_SRQ_GET = 23, ATTR_RES_CTX = 86, ATTR_RES_SRQ = 88 };

json_object *resources_count(void)
{
	json_object *counts = checked(json_object_new_object());
	struct dump dumps[] = {
		{ RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD, .name = "pd" },
		{ RDMA_NLDEV_CMD_RES_CQ_GET, RDMA_NLDEV_ATTR_RES_CQ, .name = "cq" },
		{ RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP, .name = "qp" },
		{ RDMA_NLDEV_CMD_RES_MR_GET, RDMA_NLDEV_ATTR_RES_MR, .name = "mr" },
		{ CMD_RES_SRQ_GET, ATTR_RES_SRQ, .name = "srq" },
		{ RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID, .name = "cm_id" },
		{ CMD_RES_CTX_GET, ATTR_RES_CTX, .name = "context" },
	};
	int err;

	array_for_all(dump, dumps) {
		dump->take = count_resource;
		dump->result = counts;
		err = request_dump(RDMA_NLDEV_CMD_GET, NULL, dump_device, dump);
		if (err)
			die(STATUS_REFUSED, "cannot list the RDMA devices: %s", strerror(err));
	}
	return counts;
}
