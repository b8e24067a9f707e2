// SPDX-License-Identifier: GPL-2.0
/* Packets count in their QP alone. The sums are made when somebody asks. */
#include "main.h"
#include "qp.h"
#include "totals.h"
#include "wire/inline.h"

#define BUCKET_HALF_FULL BIT(31)

LIST_HEAD(rf_all_totals);

/* Modulo 2^64, so that @sign may be -1. */
static void add_counters(struct rf_counters *sum, const struct rf_counters *counters, s64 sign)
{
	int i;

	rf_for_each_counter(i)
		sum->value[i] += sign * counters->value[i];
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

/* Zeroes the QP's counts, and leaves them with its link. */
void rf_totals_retire(struct rf_qp *qp)
{
	struct rf_verbs *verbs = &qp->verbs;
	struct rf_flow *flow = &qp->flow;
	struct rf_counters retired = {};

	lockdep_assert_held(&rf_control_lock);
	spin_lock_bh(&flow->site.lock);
	retired.value[RDMAFAULT_C_INJECTED] = flow->site.injected;
	flow->site.injected = 0;
	if (flow->history) {
		rf_counters_add_wire(&retired, &flow->history->retx.counters);
		rf_retx_zero(&flow->history->retx);
		retire_rtt(qp);
	}
	if (qp->info.in_line)
		rf_retx_zero(&container_of(qp, struct rf_learned, qp)->end.unclaimed);
	spin_unlock_bh(&flow->site.lock);

	spin_lock_irq(&verbs->site.lock);
	retired.value[RDMAFAULT_C_INJECTED] += verbs->site.injected;
	verbs->site.injected = 0;
	if (verbs->account) {
		rf_counters_add_verbs(&retired, &verbs->account->counters);
		*verbs->account = (struct rf_account){};
	}
	spin_unlock_irq(&verbs->site.lock);

	add_counters(&qp->totals->retired.counters, &retired, 1);
	if (qp->zeroed)
		add_counters(qp->zeroed, &retired, 1);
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
	add_counters(&qp->totals->retired.counters, &counters, 1);
	add_counters(&totals->retired.counters, &counters, -1);
	qp->totals = totals;
}

static noinline_for_stack void add_qp(struct rf_qp *qp)
{
	struct rf_first_error error;
	struct rf_counters counters;
	struct rf_rtt rtt;

	rf_qp_read_counters(qp, &counters, &error);
	rf_qp_read_rtt(qp, &rtt);
	add_counters(&qp->totals->all.counters, &counters, 1);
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
		add_counters(&totals->all.counters, &totals->retired.counters, 1);
		for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
			totals->all.rtt_buckets[i] += totals->retired.rtt_buckets[i];
		totals->all.rtt_sum += totals->retired.rtt_sum;
	}
}
