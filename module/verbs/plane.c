// SPDX-License-Identifier: GPL-2.0
/* The verbs plane's part in the life of a QP. */
#include <linux/slab.h>

#include "account.h"
#include "common/qp_stats.h"
#include "plane.h"

static_assert(offsetof(struct rf_verbs, qp) == 0);

static int verbs_qp_init(struct rf_qp *qp, const struct ib_qp_cap *cap)
{
	struct rf_verbs *verbs = to_verbs(qp);
	const struct ib_qp *ibqp = qp->ibqp;

	verbs->cap = *cap;
	verbs->polled_on_demand = !ibqp->uobject && ibqp->send_cq &&
				  ibqp->send_cq->poll_ctx == IB_POLL_DIRECT;
	qp->counts_verbs = !qp->info.user && rf_count_verbs;
	if (!qp->counts_verbs)
		return 0;
	verbs->account = kzalloc(sizeof(*verbs->account), GFP_NOIO);
	return verbs->account ? 0 : -ENOMEM;
}

static void verbs_qp_free(struct rf_qp *qp)
{
	kfree(to_verbs(qp)->account);
	kfree(to_verbs(qp)->queues);
}

static void verbs_qp_update(struct rf_qp *qp, const struct ib_qp_attr *attr, int mask, bool adopted)
{
	spin_lock_irq(&qp->verbs_rules.lock);
	if (mask & IB_QP_TIMEOUT)
		to_verbs(qp)->timeout = attr->timeout;
	if (mask & IB_QP_RETRY_CNT)
		to_verbs(qp)->retry_cnt = attr->retry_cnt & 7;
	spin_unlock_irq(&qp->verbs_rules.lock);
}

static void verbs_qp_read_stats(struct rf_qp *qp, struct rf_qp_stats *stats, bool zero)
{
	struct rf_account *account = to_verbs(qp)->account;

	spin_lock_irq(&qp->verbs_rules.lock);
	stats->counters.value[RDMAFAULT_C_INJECTED] += qp->verbs_rules.injected;
	if (zero)
		qp->verbs_rules.injected = 0;
	if (account) {
		rf_counters_add_verbs(&stats->counters, &account->counters);
		stats->first_error = account->first_error;
		if (zero)
			*account = (struct rf_account){};
	}
	spin_unlock_irq(&qp->verbs_rules.lock);
}

static void verbs_note_fault(struct rf_qp *qp, enum rdmafault_plane plane,
			     const struct rf_rule_entry *entry, const struct rf_item *item)
{
	if (plane == RDMAFAULT_PLANE_VERBS && qp->verbs_rules.tracker)
		rf_tracker_see_verb_fault(&qp->verbs_rules, entry, item);
}

/* Return: whether a stall can be measured. @ns is 0 if no signalled send is outstanding. */
bool rf_verbs_read_stall(struct rf_qp *qp, u64 *ns)
{
	struct rf_verbs *verbs = to_verbs(qp);

	spin_lock_irq(&qp->verbs_rules.lock);
	*ns = verbs->account && rf_verbs_outstanding(verbs) ?
	      jiffies64_to_nsecs((u32)jiffies - verbs->waiting_since) : 0;
	spin_unlock_irq(&qp->verbs_rules.lock);
	return verbs->account && !verbs->polled_on_demand;
}

const struct rf_plane_ops rf_verbs_ops = {
	.qp_tailroom = sizeof(struct rf_verbs) - sizeof(struct rf_qp),
	.qp_init = verbs_qp_init,
	.qp_free = verbs_qp_free,
	.qp_update = verbs_qp_update,
	.qp_changed = rf_verbs_kick,
	.qp_stop = rf_verbs_stop,
	.qp_read_stats = verbs_qp_read_stats,
	.prepare_rule = rf_verbs_prepare,
	.note_fault = verbs_note_fault,
};
