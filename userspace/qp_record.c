// SPDX-License-Identifier: GPL-2.0
#include "core/names.h"
#include "driver/driver.h"
#include "netlink.h"
#include "records.h"

#define STATUS_FLUSHED 5	/* IBV_WC_WR_FLUSH_ERR */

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

static const struct {
	const char *name;
	enum rdmafault_attr type;
} attributes[QP_ATTRIBUTES] = {
	[QP_TIMEOUT] = { "timeout", RDMAFAULT_A_TIMEOUT },
	[QP_RETRY_CNT] = { "retry_cnt", RDMAFAULT_A_RETRY_CNT },
	[QP_RNR_RETRY] = { "rnr_retry", RDMAFAULT_A_RNR_RETRY },
	[QP_MIN_RNR_TIMER] = { "min_rnr_timer", RDMAFAULT_A_MIN_RNR_TIMER },
	[QP_PATH_MTU] = { "path_mtu", RDMAFAULT_A_PATH_MTU },
};

static void take_attributes(struct qp_record *qp, const struct message *message)
{
	int i;

	for (i = 0; i < QP_ATTRIBUTES; i++) {
		qp->attributes.known[i] = message->attr[attributes[i].type];
		qp->attributes.value[i] = message_number(message, attributes[i].type);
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

static void take_qp(const struct message *message, void *context)
{
	u64 post_errno = message_number(message, RDMAFAULT_A_ERROR_ERRNO);
	u64 type = message_number(message, RDMAFAULT_A_QP_TYPE);
	struct qp_list *list = context;
	struct qp_record *qp;

	list->qps = grown(list->qps, list->count, sizeof(*list->qps));
	qp = &list->qps[list->count++];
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
		.error = message_name(message, RDMAFAULT_A_ERROR_STATUS, rf_status_names),
		.error_in_post = post_errno,
		.resets = message_number(message, RDMAFAULT_A_RESETS),
		.reliable = type == RDMAFAULT_QPT_RC || type == RDMAFAULT_QPT_OTHER,
	};
	if (qp->error_in_post)
		qp->error = strerrorname_np((int)post_errno) ?: "?";
	copy_addr(&qp->local, message->attr[RDMAFAULT_A_LOCAL]);
	copy_addr(&qp->peer, message->attr[RDMAFAULT_A_PEER]);
	message_numbers(message, RDMAFAULT_A_COUNTERS, qp->counters.value, qp->measured,
			__RDMAFAULT_C_COUNT);
	take_attributes(qp, message);
	take_rtt(&qp->rtt, message);
	take_rules(qp, message->attr[RDMAFAULT_A_BOUND_RULES]);
}

struct qp_list module_qps_fetch(const char *filter)
{
	struct qp_list list = {};

	netlink_get(RDMAFAULT_CMD_QP_GET, filter, 0, take_qp, &list);
	driver_fall_back(&list);
	return list;
}

const char *qp_source(const struct qp_record *qp)
{
	return qp->from_driver ? "driver" : qp->no_wire ? "none" : "wire";
}

const char *qp_scope(const struct qp_record *qp)
{
	static const char *const names[] = {
		[SCOPE_QP] = "qp", [SCOPE_GROUP] = "group", [SCOPE_PORT] = "port"
	};

	return names[qp->scope];
}

static json_object *driver_json(const struct qp_record *qp)
{
	json_object *object = qp->from_driver ? checked(json_object_new_object()) : NULL;
	int i;

	for (i = 0; object && i < DRIVER_COUNTERS; i++)
		json_add_known(object, driver_counters[i].name, qp->driver.measured[i],
			       qp->driver.value[i]);
	return object;
}

static json_object *attributes_json(const struct qp_record *qp)
{
	json_object *object = checked(json_object_new_object());
	int i;

	for (i = 0; i < QP_ATTRIBUTES; i++)
		json_add_known(object, attributes[i].name, qp->attributes.known[i],
			       qp->attributes.value[i]);
	return object;
}

static json_object *rule_ids_json(const struct qp_record *qp)
{
	json_object *array = checked(json_object_new_array());
	size_t i;

	for (i = 0; i < qp->rule_count; i++)
		json_object_array_add(array, checked(json_object_new_uint64(qp->rules[i])));
	return array;
}

void counters_add_json(json_object *object, const struct qp_record *qp)
{
	int i;

	for (i = RDMAFAULT_C_PAD + 1; i < __RDMAFAULT_C_COUNT; i++) {
		const struct rf_counter_name *name = &rf_counter_names[i];
		json_object *parent = name->group ? json_object_object_get(object, name->group) :
						    object;

		/* One null for a program's posts and completions, not thirty. */
		if (i >= RF_WIRE_COUNTERS && !qp->measured[i]) {
			json_object_object_add(object, name->group ?: name->name, NULL);
			continue;
		}
		if (!parent) {
			parent = checked(json_object_new_object());
			json_object_object_add(object, name->group, parent);
		}
		json_add_known(parent, name->name, qp->measured[i], qp->counters.value[i]);
	}
	json_object_object_add(object, "rtt", rtt_json(&qp->rtt));
	json_object_object_add(object, "driver", driver_json(qp));
}

/* Return: @buffer, or NULL if the address is not known. */
static const char *addr_string(char buffer[RF_ADDR_TEXT_MAX], const struct rf_addr *addr)
{
	struct rf_text text = rf_text_in(buffer, RF_ADDR_TEXT_MAX);

	rf_addr_print(&text, addr);
	return rf_addr_is_set(addr) ? buffer : NULL;
}

static json_object *first_error_json(const struct qp_record *qp)
{
	json_object *error;

	if (!qp->error_time)
		return NULL;
	error = checked(json_object_new_object());
	json_add_time(error, qp->error_time);
	json_add_string(error, "in", qp->error_in_post ? "post" : "completion");
	json_add_string(error, "error", qp->error);
	return error;
}

json_object *qp_json(const struct qp_record *qp)
{
	json_object *object = checked(json_object_new_object());
	char addr[RF_ADDR_TEXT_MAX];

	json_add_number(object, "id", qp->id);
	json_add_string(object, "link", qp->link);
	json_add_string(object, "netdev", qp->in_line ? qp->link : NULL);
	json_add_known(object, "lqpn", qp->lqpn || !qp->in_line, qp->lqpn);
	json_add_known(object, "rqpn", qp->connected, qp->rqpn);
	json_add_string(object, "type", qp->type);
	json_add_string(object, "state", qp->in_line ? NULL : qp->state);
	json_add_bool(object, "closed", qp->closed);
	json_add_string(object, "local", addr_string(addr, &qp->local));
	json_add_string(object, "peer", addr_string(addr, &qp->peer));
	json_add_known(object, "pid", qp->pid, qp->pid);
	json_add_string(object, "comm", qp->comm);
	json_add_string(object, "cgroup", qp->cgroup);
	json_add_string(object, "owner", qp->owner);
	json_add_string(object, "source", qp_source(qp));
	json_add_string(object, "reason", qp->no_wire);
	json_add_string(object, "scope", qp_scope(qp));
	json_add_number(object, "resets", qp->resets);
	json_object_object_add(object, "attributes", attributes_json(qp));
	json_object_object_add(object, "rules", rule_ids_json(qp));
	counters_add_json(object, qp);
	json_object_object_add(object, "first_error", first_error_json(qp));
	return object;
}

void qp_table_begin(struct table *table)
{
	static const char *const headers[] = {
		"LINK", ">LQPN", "TYPE", "STATE", "PEER", ">TX", ">RX", ">FAULTS", ">TIMEOUT",
		">SEQUENCE", ">RNR", ">IMPLIED", ">UNKNOWN", ">RESENT", ">LOST", "SOURCE",
		"OWNER", NULL
	};

	table_begin(table, headers);
}

static void add_counter(struct table *table, const struct qp_record *qp, int counter)
{
	if (!qp->measured[counter])
		table_add(table, "-");
	else if (counter == RDMAFAULT_C_RECOVERY_NS)
		table_add_duration(table, qp->counters.value[counter]);
	else
		table_add(table, "%llu", qp->counters.value[counter]);
}

static void add_identity(struct table *table, const struct qp_record *qp)
{
	char *lqpn = qp_lqpn_text(qp);

	table_add_name(table, qp->link);
	table_add(table, "%s", lqpn);
	table_add(table, "%s", qp->type);
	if (qp->in_line && qp->closed)
		table_add(table, "closed");
	else
		table_add(table, "%s%s", qp->state, qp->closed ? ",closed" : "");
	free(lqpn);
}

/* Safe on a terminal. The caller frees it. */
char *qp_owner_text(const struct qp_record *qp)
{
	char addr[RF_ADDR_TEXT_MAX], *owner, *text;

	/* All that is known of whose it is. */
	if (qp->in_line)
		return format_string("%s", addr_string(addr, &qp->local) ?: "?");
	owner = escaped(qp->owner ?: qp->comm ?: "?");
	text = qp->pid ? format_string("%s:%u", owner, qp->pid) : format_string("[%s]", owner);
	free(owner);
	return text;
}

/* The caller frees it. */
char *qp_lqpn_text(const struct qp_record *qp)
{
	return qp->in_line && !qp->lqpn ? format_string("-") : format_string("%u", qp->lqpn);
}

/* The caller frees it. */
char *qp_peer_text(const struct qp_record *qp)
{
	char addr[RF_ADDR_TEXT_MAX];

	if (!qp->connected)
		return format_string("-");
	return format_string("%u@%s", qp->rqpn, addr_string(addr, &qp->peer) ?: "?");
}

void qp_table_add(struct table *table, const struct qp_record *qp)
{
	int cause;

	add_identity(table, qp);
	table_take(table, qp_peer_text(qp));
	add_counter(table, qp, RDMAFAULT_C_TX_PACKETS);
	add_counter(table, qp, RDMAFAULT_C_RX_PACKETS);
	add_counter(table, qp, RDMAFAULT_C_INJECTED);
	for (cause = 0; cause < __RDMAFAULT_CAUSE_COUNT; cause++)
		add_counter(table, qp, RDMAFAULT_C_RETRANSMITS + cause);
	add_counter(table, qp, RDMAFAULT_C_RETRANSMITTED_PACKETS);
	add_counter(table, qp, RDMAFAULT_C_RECOVERY_NS);
	table_add(table, "%s", qp->scope == SCOPE_QP ? qp_source(qp) : qp_scope(qp));
	table_take(table, qp_owner_text(qp));
}

void qp_verbs_table_begin(struct table *table)
{
	static const char *const headers[] = {
		"LINK", ">LQPN", "TYPE", "STATE", ">SEND", ">WRITE", ">READ", ">ATOMIC", ">REG_MR",
		">LOCAL_INV", ">RECV", ">REFUSED", ">SUCCESS", ">FLUSHED", ">FAILED", "FIRST ERROR",
		"OWNER", NULL
	};

	table_begin(table, headers);
}

/* Programs' QPs have no row. */
void qp_verbs_table_add(struct table *table, const struct qp_record *qp)
{
	const u64 *completions = qp->counters.value + RDMAFAULT_C_COMPLETIONS;
	u64 errors = 0;
	int i;

	if (!qp->measured[RDMAFAULT_C_POSTS])
		return;
	add_identity(table, qp);
	for (i = RDMAFAULT_C_POSTS; i <= RDMAFAULT_C_COMPLETIONS; i++)
		add_counter(table, qp, i);
	for (i = 1; i < RDMAFAULT_WC_STATUSES; i++)
		errors += completions[i];
	table_add(table, "%llu", completions[STATUS_FLUSHED]);
	table_add(table, "%llu", errors - completions[STATUS_FLUSHED]);
	if (qp->error_time)
		table_add(table, "%s at %s", qp->error, clock_text(qp->error_time));
	else
		table_add(table, "-");
	table_take(table, qp_owner_text(qp));
}
