// SPDX-License-Identifier: GPL-2.0
/* A QP as JSON. Documentation/counters.md lists its keys. */
#include "core/counters.h"
#include "records.h"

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
	static const char *const names[QP_ATTRIBUTES] = {
		[QP_TIMEOUT] = "timeout", [QP_RETRY_CNT] = "retry_cnt",
		[QP_RNR_RETRY] = "rnr_retry", [QP_MIN_RNR_TIMER] = "min_rnr_timer",
		[QP_PATH_MTU] = "path_mtu",
	};
	json_object *object = checked(json_object_new_object());
	int i;

	for (i = 0; i < QP_ATTRIBUTES; i++)
		json_add_known(object, names[i], qp->attributes.known[i], qp->attributes.value[i]);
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

	rf_for_each_counter(i) {
		const char *group = rf_counter_group(i);
		json_object *parent = group ? member(object, group) : object;

		/* One null for a program's posts and completions, not thirty. */
		if (rf_counter_is_verbs(i) && !qp->measured[i]) {
			json_object_object_add(object, rf_counter_info[i].name, NULL);
			continue;
		}
		parent = parent ?: json_add_object(object, group);
		json_add_known(parent, rf_counter_name(i), qp->measured[i], qp->counters.value[i]);
	}
	json_object_object_add(object, "rtt", rtt_json(&qp->rtt));
	json_object_object_add(object, "driver", driver_json(qp));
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
	json_add_bool(object, "failed", qp->failed);
	json_add_known(object, "stalled_ns", qp->stall_measured, qp->stalled_ns);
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
