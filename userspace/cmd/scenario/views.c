// SPDX-License-Identifier: GPL-2.0
/*
 * One end of a connection may be listed several times: as a QP of this host, and in line once for
 * each network namespace that forwards its packets. Each of those records is a view of that end.
 */
#include "run.h"

/* The host's own QP is the best view. The oldest in line is next, as it is nearest the sender. */
static int compare_deltas(const void *first, const void *second)
{
	const struct qp_record *a = &(*(struct qp_delta *const *)first)->since;
	const struct qp_record *b = &(*(struct qp_delta *const *)second)->since;

	return qp_compare_ends(a, b) ?: COMPARE(a->in_line, b->in_line) ?: COMPARE(a->id, b->id);
}

/* Each view has its own faults, so "injected" stays. */
static void make_duplicate(struct qp_delta *delta, const struct qp_record *best)
{
	int id;

	rf_for_each_counter(id)
		if (rf_counter_is_wire(id))
			delta->since.counters.value[id] = 0;
	delta->since.rtt = (struct rf_rtt){};
	delta->is_new = false;
	delta->is_duplicate = true;
	delta->has_host_view = !best->in_line;
}

/* This leaves the traffic of each end in only one of @deltas. */
void views_deduplicate(struct qp_delta *deltas, size_t count)
{
	struct qp_delta **sorted = checked(calloc(count + 1, sizeof(struct qp_delta *)));
	const struct qp_record *best = NULL;
	size_t used = 0;

	array_for_each(delta, deltas, count)
		if (delta->since.connected && !delta->since.no_wire)
			sorted[used++] = delta;
	qsort(sorted, used, sizeof(struct qp_delta *), compare_deltas);
	array_for_each(delta, sorted, used) {
		const struct qp_record *view = &(*delta)->since;

		if (!best || qp_compare_ends(best, view))
			best = view;
		else if (view->in_line)
			make_duplicate(*delta, best);
	}
	free(sorted);
}

static int compare_records(const void *first, const void *second)
{
	return qp_compare_ends(*(struct qp_record *const *)first,
			       *(struct qp_record *const *)second);
}

/*
 * An end is listed under the netdev by which its packets enter. The packets that leave by that
 * netdev are those of its peer. This selects, for the rules, the peers in line of @receivers.
 */
void views_select_senders(struct sample *sample, const struct qp_list *receivers)
{
	const struct qp_record **sorted = checked(calloc(receivers->count + 1, sizeof(void *)));
	size_t used = 0, i;

	for_each_qp(qp, receivers)
		sorted[used++] = qp;
	qsort(sorted, used, sizeof(void *), compare_records);
	for (i = 0; i < sample->list.count; i++) {
		const struct qp_record *qp = &sample->list.qps[i];
		const struct qp_record *receiver = &(struct qp_record){
			.local = qp->peer, .peer = qp->local, .rqpn = qp->lqpn
		};

		if (qp->in_line && qp->lqpn &&
		    bsearch(&receiver, sorted, used, sizeof(void *), compare_records))
			sample->history[i].selected[BY_RULES] = true;
	}
	free(sorted);
}
