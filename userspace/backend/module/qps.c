// SPDX-License-Identifier: GPL-2.0
/* This file reads the module's counts for each QP, their sums for each link, and those of PFC. */
#include "util/errno_name.h"
#include "module.h"

/* The nest's u64 values are indexed by type, and type 0 is padding. @present may be NULL. */
static void message_numbers(const struct message *message, enum rdmafault_attr type, u64 *values,
			    bool *present, size_t count)
{
	const struct nlattr *attr;

	if (!message->attr[type])
		return;
	mnl_attr_for_each_nested(attr, message->attr[type]) {
		u16 index = mnl_attr_get_type(attr);

		if (!index || index >= count)
			continue;
		values[index] = mnl_attr_get_u64(attr);
		if (present)
			present[index] = true;
	}
}

static void message_rtt(const struct message *message, u64 *buckets)
{
	u64 by_type[RDMAFAULT_RTT_BUCKETS + 1] = {};

	message_numbers(message, RDMAFAULT_A_RTT, by_type, NULL, ARRAY_SIZE(by_type));
	memcpy(buckets, by_type + 1, RDMAFAULT_RTT_BUCKETS * sizeof(*buckets));
}

static char *copy_string(const struct message *message, enum rdmafault_attr type)
{
	const char *string = message_string(message, type);

	return string ? checked(strdup(string)) : NULL;
}

static void copy_addr(struct rf_addr *addr, const struct nlattr *attr)
{
	if (attr)
		memcpy(addr, mnl_attr_get_payload(attr), sizeof(*addr));
}

static void take_attributes(struct qp_record *qp, const struct message *message)
{
	static const enum rdmafault_attr types[QP_ATTRIBUTES] = {
		[QP_TIMEOUT] = RDMAFAULT_A_TIMEOUT,
		[QP_RETRY_CNT] = RDMAFAULT_A_RETRY_CNT,
		[QP_RNR_RETRY] = RDMAFAULT_A_RNR_RETRY,
		[QP_MIN_RNR_TIMER] = RDMAFAULT_A_MIN_RNR_TIMER,
		[QP_PATH_MTU] = RDMAFAULT_A_PATH_MTU,
	};
	int i;

	for (i = 0; i < QP_ATTRIBUTES; i++) {
		qp->attributes.known[i] = message->attr[types[i]];
		qp->attributes.value[i] = message_number(message, types[i]);
	}
}

static void take_rtt(struct rf_rtt *rtt, const struct message *message)
{
	u64 buckets[RDMAFAULT_RTT_BUCKETS];
	int i;

	message_rtt(message, buckets);
	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		rtt->buckets[i] = buckets[i];
	rtt->sum = message_number(message, RDMAFAULT_A_RTT_SUM);
}

static void take_rules(struct qp_record *qp, const struct nlattr *ids)
{
	size_t len = ids ? mnl_attr_get_payload_len(ids) : 0;

	qp->rule_count = len / sizeof(*qp->rules);
	if (len)
		qp->rules = memcpy(checked(malloc(len)), mnl_attr_get_payload(ids), len);
}

static void take_progress(struct qp_record *qp, const struct message *message)
{
	bool present[__RDMAFAULT_P_COUNT] = {};

	message_numbers(message, RDMAFAULT_A_PROGRESS, qp->progress, present, __RDMAFAULT_P_COUNT);
	qp->timed = present[RDMAFAULT_P_CARRIED];
	qp->failed = message->attr[RDMAFAULT_A_FAILED];
	qp->unused = message->attr[RDMAFAULT_A_UNUSED];
	qp->stall_measured = message->attr[RDMAFAULT_A_STALLED_NS];
	qp->stalled_ns = message_number(message, RDMAFAULT_A_STALLED_NS);
}

static void take_qp(const struct message *message, void *context)
{
	u64 post_errno = message_number(message, RDMAFAULT_A_ERROR_ERRNO);
	u64 type = message_number(message, RDMAFAULT_A_QP_TYPE);
	struct qp_list *list = context;
	struct qp_record *qp;

	qp = array_append(list->qps, list->count);
	*qp = (struct qp_record){
		.id = message_number(message, RDMAFAULT_A_QP_ID),
		.link = message_link(message),
		.no_wire = copy_string(message, RDMAFAULT_A_NO_WIRE),
		.comm = copy_string(message, RDMAFAULT_A_COMM),
		.cgroup = copy_string(message, RDMAFAULT_A_CGROUP),
		.owner = copy_string(message, RDMAFAULT_A_OWNER),
		.type = message_name(message, RDMAFAULT_A_QP_TYPE, RF_NAMES(rf_type_names)),
		.state = message_name(message, RDMAFAULT_A_STATE, RF_NAMES(rf_state_names)) ?: "-",
		.lqpn = message_number(message, RDMAFAULT_A_LQPN),
		.rqpn = message_number(message, RDMAFAULT_A_RQPN),
		.pid = message_number(message, RDMAFAULT_A_PID),
		.in_line = message->attr[RDMAFAULT_A_IN_LINE],
		.connected = message->attr[RDMAFAULT_A_RQPN],
		.closed = message->attr[RDMAFAULT_A_CLOSED],
		.error_time = message_number(message, RDMAFAULT_A_ERROR_TIME),
		.error = message_name(message, RDMAFAULT_A_ERROR_STATUS,
				      RF_NAMES(rf_wc_status_names)),
		.error_in_post = post_errno,
		.vendor_err = message_number(message, RDMAFAULT_A_ERROR_VENDOR),
		.gid_index_known = message->attr[RDMAFAULT_A_GID_INDEX],
		.gid_index = message_number(message, RDMAFAULT_A_GID_INDEX),
		.nic = rf_nic_profile_find(message_string(message, RDMAFAULT_A_PROFILE) ?: ""),
		.resets = message_number(message, RDMAFAULT_A_RESETS),
		.counts_lost = !message->attr[RDMAFAULT_A_COUNTERS],
		.reliable = type == RDMAFAULT_QPT_RC || type == RDMAFAULT_QPT_OTHER,
	};
	if (qp->error_in_post)
		qp->error = errno_name(post_errno);
	copy_addr(&qp->local, message->attr[RDMAFAULT_A_LOCAL]);
	copy_addr(&qp->peer, message->attr[RDMAFAULT_A_PEER]);
	message_numbers(message, RDMAFAULT_A_COUNTERS, qp->counters.value, qp->measured,
			__RDMAFAULT_C_COUNT);
	take_attributes(qp, message);
	take_progress(qp, message);
	take_rtt(&qp->rtt, message);
	take_rules(qp, message->attr[RDMAFAULT_A_BOUND_RULES]);
}

void module_list_qps(const char *filter, struct qp_list *list)
{
	list->with_module = true;
	genl_get_qps(filter, qps_driver_errors(list), take_qp, list);
}

static void take_totals(const struct message *message, void *context)
{
	struct totals_list *list = context;
	struct link_totals *link;

	link = array_append(list->links, list->count);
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

	genl_get(RDMAFAULT_CMD_TOTALS_GET, NULL, 0, take_totals, &list);
	return list;
}

struct pfc_listing {
	const struct rf_selection *filter;
	struct pfc_list *list;
};

static void take_pfc(const struct message *message, void *context)
{
	const struct pfc_listing *listing = context;
	struct pfc_record record = {
		.netns = message_number(message, RDMAFAULT_A_NETNS),
		.priority = message_number(message, RDMAFAULT_A_PRIORITY),
		.port = message_number(message, RDMAFAULT_A_PORT),
		.paused = message->attr[RDMAFAULT_A_PAUSED],
		.held_ns = message_number(message, RDMAFAULT_A_STALLED_NS),
	};

	snprintf(record.netdev, sizeof(record.netdev), "%s",
		 message_string(message, RDMAFAULT_A_NETDEV) ?: "");
	snprintf(record.device, sizeof(record.device), "%s",
		 message_string(message, RDMAFAULT_A_LINK) ?: "");
	message_numbers(message, qps_ignore_resets ? RDMAFAULT_A_PFC_UNRESET : RDMAFAULT_A_PFC,
			record.value, NULL, ARRAY_SIZE(record.value));
	message_numbers(message, RDMAFAULT_A_PFC_UNRESET, record.unreset, NULL,
			ARRAY_SIZE(record.unreset));
	if (pfc_is_selected(listing->filter, record.netdev, record.device, record.port))
		*array_append(listing->list->records, listing->list->count) = record;
}

void module_list_pfc(const struct rf_selection *filter, struct pfc_list *list)
{
	genl_get(RDMAFAULT_CMD_PFC_GET, NULL, 0, take_pfc, &(struct pfc_listing){ filter, list });
	list->measured = true;
}
