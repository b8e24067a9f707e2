// SPDX-License-Identifier: GPL-2.0
/* These look QPs up, and compute the differences and sums of their counts. */
#include "qp.h"

bool qps_ignore_resets;

void qps_free(struct qp_list *list)
{
	for_each_qp(qp, list) {
		free(qp->link);
		free(qp->no_wire);
		free(qp->comm);
		free(qp->cgroup);
		free(qp->owner);
		free(qp->rules);
	}
	array_for_each(set, list->sets, list->set_count)
		free(set->link);
	free(list->qps);
	free(list->sets);
}

int qp_compare_ids(const void *first, const void *second)
{
	return COMPARE(*(const u64 *)first, *(const u64 *)second);
}

/*
 * Return: 0 if both records show the same end of a connection. The key has the peer's QP number,
 * because a switch knows that from the first packet.
 */
int qp_compare_ends(const struct qp_record *a, const struct qp_record *b)
{
	return COMPARE(a->rqpn, b->rqpn) ?: memcmp(&a->peer, &b->peer, sizeof(a->peer)) ?:
	       memcmp(&a->local, &b->local, sizeof(a->local));
}

const struct qp_record *qps_find(const struct qp_list *list, u64 id)
{
	if (!list->count)
		return NULL;
	return bsearch(&id, list->qps, list->count, sizeof(*list->qps), qp_compare_ids);
}

bool qp_was_closed(const struct qp_record *qp, const struct qp_list *earlier)
{
	const struct qp_record *before = qp->closed ? qps_find(earlier, qp->id) : NULL;

	return before && before->closed;
}

bool qp_counter_is_from_driver(const struct qp_record *qp, int counter)
{
	return qp->from_driver && rf_counter_is_wire(counter);
}

static bool was_reset(const struct qp_record *qp, const struct qp_record *before)
{
	int i;

	for (i = 0; i < __RDMAFAULT_C_COUNT; i++)
		if (!qp_counter_is_from_driver(qp, i) && !qp_counter_is_from_driver(before, i) &&
		    qp->counters.value[i] < before->counters.value[i])
			return true;
	return qp->resets != before->resets && !qps_ignore_resets;
}

/* A driver's counter can decrease: it may wrap at 32 bits, or be cleared. */
static void subtract(u64 *value, u64 earlier)
{
	if (*value >= earlier)
		*value -= earlier;
}

/* Return: a copy of a QP or a set that counts only from @earlier on. It shares the strings. */
struct qp_record qp_since(const struct qp_record *qp, const struct qp_list *earlier)
{
	const struct qp_record *before = qps_find(earlier, qp->id), *sets[SCOPE_DEVICE + 1] = {};
	struct qp_record since = *qp;
	int i;

	if (before && was_reset(qp, before))
		before = NULL;
	for (i = SCOPE_QP; qp->from_driver && i <= SCOPE_DEVICE; i++)
		sets[i] = qps_set_in_scope(earlier, qp, i);
	for (i = 0; i < QP_FIGURES; i++) {
		bool of_packets = figure_is_of_packets(i);
		const struct qp_record *from = before;

		if (of_packets && qp->from_driver)
			from = sets[qp_figure_scope(qp, i)];
		if (from && (!of_packets || from->from_driver == qp->from_driver))
			subtract(&qp_value(&since, i), qp_value(from, i));
	}
	if (before && before->resets == qp->resets)
		rtt_subtract(&since.rtt, &before->rtt);
	return since;
}

void qp_add(struct qp_record *total, const struct qp_record *qp, bool without_packets)
{
	int i;

	for (i = 0; i < __RDMAFAULT_C_COUNT; i++) {
		if (without_packets && rf_counter_is_wire(i))
			continue;
		total->measured[i] |= qp->measured[i];
		total->counters.value[i] += qp->counters.value[i];
	}
	for (i = 0; !without_packets && i < DRIVER_COUNTERS; i++) {
		total->driver.measured[i] |= qp->driver.measured[i];
		total->driver.value[i] += qp->driver.value[i];
	}
	rtt_merge(&total->rtt, &qp->rtt);
	total->from_driver |= qp->from_driver;
	total->scope = max(total->scope, qp->scope);
}

/* Return: whether any cause is measured. @count gets the sum of those that are. */
bool qp_retransmits(const struct qp_record *qp, u64 *count)
{
	bool measured = qp->driver.measured[DRIVER_ADAPTIVE_RETRANSMITS];
	int i;

	*count = qp->driver.value[DRIVER_ADAPTIVE_RETRANSMITS];
	for (i = RDMAFAULT_C_RETRANSMITS; i < RDMAFAULT_C_RETRANSMITS + __RDMAFAULT_CAUSE_COUNT;
	     i++) {
		measured |= qp->measured[i];
		*count += qp->counters.value[i];
	}
	return measured;
}

static bool is_in_state(const struct qp_record *qp, enum rdmafault_state state)
{
	return qp->state && !strcmp(qp->state, rf_state_names[state]);
}

bool qp_is_in_error(const struct qp_record *qp)
{
	return is_in_state(qp, RDMAFAULT_STATE_ERR);
}

/* The packets that a driver counts for the QP's whole port do not count here. */
bool qp_has_packets(const struct qp_record *qp)
{
	return !qp->no_wire && (qp->counters.value[RDMAFAULT_C_TX_PACKETS] ||
				qp->counters.value[RDMAFAULT_C_RX_PACKETS]);
}

bool qp_may_have_traffic(const struct qp_record *qp)
{
	if (!qp->no_wire)
		return qp_has_packets(qp);
	return !qp->unused && !is_in_state(qp, RDMAFAULT_STATE_RESET) &&
	       !is_in_state(qp, RDMAFAULT_STATE_INIT);
}

/*
 * Return: enough to check whether a rule can reach the QP. The module does not list a QP's SRQ
 * or event handlers, so they are assumed to exist. It warns by itself where one is missing.
 */
struct rf_qp_info qp_to_info(const struct qp_record *qp, enum rdmafault_transport transport)
{
	struct rf_qp_info info = {
		.transport = transport,
		.no_wire = qp->no_wire,
		.in_line = qp->in_line,
		.user = qp->pid,
		.preloaded = qp->preloaded,
		.has_cq_handler = true,
		.has_srq_handler = true,
	};

	while (info.type < RDMAFAULT_QPT_OTHER && strcmp(rf_type_names[info.type], qp->type))
		info.type++;
	return info;
}
