// SPDX-License-Identifier: GPL-2.0
/* Packets count in their QP alone. The sums are made when somebody asks. */
#include "main.h"
#include "qp.h"
#include "totals.h"
#include "wire/inline.h"

#define BUCKET_HALF_FULL BIT(31)

LIST_HEAD(rf_all_totals);

/* Modulo 2^64, so that @sign may be -1. */
static void add_counters(struct rf_sums *sums, const u64 *values, int count, s64 sign)
{
	int i;

	for (i = 0; i < count; i++)
		sums->counters.value[i] += sign * values[i];
}

static void add_rtt(struct rf_sums *sums, const struct rf_rtt *rtt)
{
	int i;

	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		sums->rtt_buckets[i] += rtt->buckets[i];
	sums->rtt_sum += rtt->sum;
}

static void retire_rtt(struct rf_qp *qp)
{
	lockdep_assert_held(&qp->flow.site.lock);
	add_rtt(&qp->totals->retired, &qp->flow.history->rtt);
	qp->flow.history->rtt = (struct rf_rtt){};
}

/* A QP's buckets are narrow, and start afresh here before one can wrap. That takes hours. */
void rf_qp_read_rtt(struct rf_qp *qp, struct rf_rtt *rtt)
{
	u32 bits = 0;
	int i;

	lockdep_assert_held(&rf_control_lock);
	if (!qp->flow.history) {
		*rtt = (struct rf_rtt){};
		return;
	}
	spin_lock_bh(&qp->flow.site.lock);
	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		bits |= qp->flow.history->rtt.buckets[i];
	if (bits & BUCKET_HALF_FULL)
		retire_rtt(qp);
	*rtt = qp->flow.history->rtt;
	spin_unlock_bh(&qp->flow.site.lock);
}

static void retire_counters(struct rf_qp *qp, int first, const u64 *values, int count)
{
	int i;

	for (i = 0; i < count; i++) {
		qp->totals->retired.counters.value[first + i] += values[i];
		if (qp->zeroed)
			qp->zeroed->value[first + i] += values[i];
	}
}

/* Zeroes the QP's counts, and leaves them with its link. */
void rf_totals_retire(struct rf_qp *qp)
{
	struct rf_verbs *verbs = &qp->verbs;
	struct rf_flow *flow = &qp->flow;

	lockdep_assert_held(&rf_control_lock);
	spin_lock_bh(&flow->site.lock);
	retire_counters(qp, RDMAFAULT_C_INJECTED, &flow->site.injected, 1);
	flow->site.injected = 0;
	if (flow->history) {
		retire_counters(qp, 0, flow->history->retx.counters, RF_WIRE_COUNTERS);
		rf_retx_zero(&flow->history->retx);
		retire_counters(qp, RDMAFAULT_C_WITHHELD, &flow->history->withheld, 1);
		flow->history->withheld = 0;
		retire_rtt(qp);
	}
	if (qp->info.in_line)
		rf_retx_zero(&container_of(qp, struct rf_learned, qp)->end.unclaimed);
	spin_unlock_bh(&flow->site.lock);

	spin_lock_irq(&verbs->site.lock);
	retire_counters(qp, RDMAFAULT_C_INJECTED, &verbs->site.injected, 1);
	verbs->site.injected = 0;
	if (verbs->account) {
		retire_counters(qp, RF_WIRE_COUNTERS, verbs->account->counters,
				ARRAY_SIZE(verbs->account->counters));
		*verbs->account = (struct rf_account){};
	}
	spin_unlock_irq(&verbs->site.lock);
}

/* For a QP that changes its port. What it has counted so far stays with the old one. */
void rf_totals_move(struct rf_qp *qp, struct rf_totals *totals)
{
	struct rf_first_error error;
	struct rf_counters counters;

	lockdep_assert_held(&rf_control_lock);
	if (totals == qp->totals)
		return;
	/* It has no round trips: the devices whose packets we see have one port. */
	rf_qp_read_counters(qp, &counters, &error);
	add_counters(&qp->totals->retired, counters.value, __RDMAFAULT_C_COUNT, 1);
	add_counters(&totals->retired, counters.value, __RDMAFAULT_C_COUNT, -1);
	qp->totals = totals;
}

static noinline_for_stack void add_qp(struct rf_qp *qp)
{
	struct rf_first_error error;
	struct rf_counters counters;
	struct rf_rtt rtt;

	rf_qp_read_counters(qp, &counters, &error);
	rf_qp_read_rtt(qp, &rtt);
	add_counters(&qp->totals->all, counters.value, __RDMAFAULT_C_COUNT, 1);
	add_rtt(&qp->totals->all, &rtt);
}

/* The lock is held throughout, or a QP that is retired meanwhile would count twice or never. */
void rf_totals_add_up(void)
{
	struct rf_totals *totals;
	struct rf_qp *qp;
	unsigned long id;
	int i;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry(totals, &rf_all_totals, node)
		memset(&totals->all, 0, sizeof(totals->all));
	xa_for_each(&rf_qps, id, qp) {
		add_qp(qp);
		cond_resched();
	}
	list_for_each_entry(totals, &rf_all_totals, node) {
		add_counters(&totals->all, totals->retired.counters.value, __RDMAFAULT_C_COUNT, 1);
		for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
			totals->all.rtt_buckets[i] += totals->retired.rtt_buckets[i];
		totals->all.rtt_sum += totals->retired.rtt_sum;
	}
}
