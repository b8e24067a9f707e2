// SPDX-License-Identifier: GPL-2.0
/* Receives for shared receive queues: failing them, and withholding them. */
#include <linux/slab.h>

#include "common/limit.h"
#include "common/global.h"
#include "call.h"
#include "ops.h"
#include "wr.h"

/* Exists only while the SRQ has receives withheld. */
struct withheld {
	struct list_head node;
	struct ib_srq *srq;
	struct rf_hold hold;
};

static DEFINE_MUTEX(release_mutex);	/* held while releasing, and to free an entry */
static DEFINE_SPINLOCK(lock);		/* guards the list and the queues */
static LIST_HEAD(srqs);

static void release_due(struct work_struct *work);
static DECLARE_DELAYED_WORK(release_work, release_due);

static void post_withheld(struct ib_srq *srq, struct rf_wr *wr)
{
	const struct ib_recv_wr *bad;
	int err = rf_real_op(srq->device, post_srq_recv)(srq, &wr->request.recv, &bad);

	if (err)
		pr_warn_ratelimited("%s: the device refuses a withheld SRQ receive: %d\n",
				    dev_name(&srq->device->dev), err);
}

/*
 * Empties the queues of @ibdev's SRQs, or of @only, as far as is due. With neither,
 * takes every SRQ. Return: when the next is due.
 */
static u64 release(const struct ib_device *ibdev, const struct ib_srq *only, u64 now,
		   enum rf_held_policy fate)
{
	struct withheld *entry, *next;
	u64 next_due = RF_NEVER;
	struct rf_wr *wr;

	mutex_lock(&release_mutex);
	spin_lock_irq(&lock);
	/* Others only add, at the head: the walk holds when the lock is dropped. */
	list_for_each_entry_safe(entry, next, &srqs, node) {
		if ((only && entry->srq != only) || (ibdev && entry->srq->device != ibdev))
			continue;
		while ((wr = rf_wr_take(&entry->hold, now))) {
			spin_unlock_irq(&lock);
			if (fate == RF_POST_HELD)
				post_withheld(entry->srq, wr);
			rf_wr_free(wr);
			spin_lock_irq(&lock);
		}
		next_due = min(next_due, rf_hold_next_due(&entry->hold));
		if (!entry->hold.head) {
			list_del(&entry->node);
			kfree(entry);
		}
	}
	spin_unlock_irq(&lock);
	mutex_unlock(&release_mutex);
	return next_due;
}

static void release_due(struct work_struct *work)
{
	u64 now = ktime_get_ns(), next_due = release(NULL, NULL, now, RF_POST_HELD);

	if (next_due != RF_NEVER)
		queue_delayed_work(rf_wq, &release_work, rf_exact_delay(next_due - now));
}

static struct withheld *entry_for(struct ib_srq *srq, bool create)
{
	struct withheld *entry;

	list_for_each_entry(entry, &srqs, node)
		if (entry->srq == srq)
			return entry;
	entry = create ? kzalloc(sizeof(*entry), GFP_ATOMIC | __GFP_NOWARN) : NULL;
	if (entry) {
		entry->srq = srq;
		list_add(&entry->node, &srqs);
		mod_delayed_work(rf_wq, &release_work, 0);
	}
	return entry;
}

/* Return: false if it goes to the device. Out of room it may overtake: an SRQ owes no order. */
static bool withhold(struct ib_srq *srq, const struct ib_recv_wr *wr, const struct rf_call *call)
{
	struct rf_wr *copy = NULL;
	struct withheld *entry;
	unsigned long flags;

	spin_lock_irqsave(&lock, flags);
	entry = entry_for(srq, call->hold_until);
	if (entry && rf_limit_allows(RF_LIMIT_HELD_REQUESTS, 1))
		copy = rf_wr_copy(NULL, wr, RDMAFAULT_DIR_RX);
	if (!IS_ERR_OR_NULL(copy)) {
		copy->fate.held.due = rf_rule_begin_hold(call->rule_id, call->hold_until);
		copy->fate.held.rule_id = call->rule_id;
		rf_hold_add(&entry->hold, &copy->fate.held);
	}
	spin_unlock_irqrestore(&lock, flags);
	return !IS_ERR_OR_NULL(copy);
}

static int post_one(struct ib_srq *srq, const struct ib_recv_wr *wr)
{
	struct rf_call call = { srq->device, RF_AT_POST_SRQ_RECV, &srq->pd->res };
	struct ib_recv_wr alone = *wr;
	const struct ib_recv_wr *bad;
	bool withheld;
	int err;

	rf_wr_describe(wr, RDMAFAULT_DIR_RX, &call.item);
	/* rf_srqs_flush() waits for this section. */
	rcu_read_lock();
	err = rf_call_begin(&call);
	withheld = !err && withhold(srq, wr, &call);
	rcu_read_unlock();
	if (err || withheld)
		return err;
	alone.next = NULL;
	return rf_real_op(srq->device, post_srq_recv)(srq, &alone, &bad);
}

int rf_post_srq_recv(struct ib_srq *srq, const struct ib_recv_wr *wr,
		     const struct ib_recv_wr **bad_wr)
{
	const struct ib_recv_wr *next;
	int err;

	if (srq->uobject || (!rf_calls_have_rules(RF_AT_POST_SRQ_RECV) && list_empty(&srqs)))
		return rf_real_op(srq->device, post_srq_recv)(srq, wr, bad_wr);
	for (; wr; wr = next) {
		/* Once posted it may complete, and be reused. */
		next = wr->next;
		err = post_one(srq, wr);
		if (err) {
			*bad_wr = wr;
			return err;
		}
	}
	return 0;
}

int rf_destroy_srq(struct ib_srq *srq, struct ib_udata *udata)
{
	int cookie = srcu_read_lock(&rf_sleepers), err;

	release(NULL, srq, RF_NEVER, RF_DISCARD_HELD);
	err = rf_real_op(srq->device, destroy_srq)(srq, udata);
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

/* Lets go of what deleted rules hold. Under rf_control_lock. */
void rf_srqs_release_orphans(void)
{
	struct withheld *entry;

	spin_lock_irq(&lock);
	list_for_each_entry(entry, &srqs, node) {
		rf_hold_expedite(&entry->hold, rf_rule_is_active);
		mod_delayed_work(rf_wq, &release_work, 0);
	}
	spin_unlock_irq(&lock);
}

/* For a device that is leaving, and so takes no new faults. */
void rf_srqs_flush(struct rf_device *dev)
{
	synchronize_rcu();
	release(dev->ibdev, NULL, RF_NEVER, RF_POST_HELD);
}

void rf_srqs_exit(void)
{
	cancel_delayed_work_sync(&release_work);
}
