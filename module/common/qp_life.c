// SPDX-License-Identifier: GPL-2.0
/* How QPs enter the table, are closed, and are discarded. */
#include <linux/sched.h>
#include <linux/slab.h>

#include "event.h"
#include "limit.h"
#include "origin.h"
#include "qp_attr.h"
#include "qp_life.h"
#include "qp_state.h"
#include "qp_stats.h"

u32 rf_qp_resets;
u64 rf_qps_discarded;
static LIST_HEAD(closed_qps);		/* The oldest is first, so hidden QPs precede the rest. */
static unsigned long hidden_count;	/* Hidden QPs are not charged to the limit. */
static DEFINE_MUTEX(adoption_lock);	/* It is held with a reference from restrack. */

static int qp_insert(struct rf_qp *qp)
{
	int err;

	qp->info.id = rf_qp_new_id();
	err = xa_insert(&rf_qps, qp->info.id, qp, GFP_NOIO);
	if (err)
		return err;
	err = rhashtable_insert_fast(&rf_qps_by_ibqp, &qp->node, rf_by_ibqp_params);
	if (err) {
		xa_erase(&rf_qps, qp->info.id);
		return err;
	}
	list_add_tail(&qp->list_node, &rf_device_qps);
	rf_limit_charge(RF_LIMIT_QPS, 1);
	WRITE_ONCE(qp->dev->restracked_qps, qp->dev->restracked_qps + qp->restracked);
	return 0;
}

static bool is_tracked(const struct ib_qp *ibqp)
{
	return rhashtable_lookup_fast(&rf_qps_by_ibqp, &ibqp, rf_by_ibqp_params);
}

/* Return: NULL if the QP is not to be tracked, or cannot be. */
static struct rf_qp *qp_new(struct ib_qp *ibqp, const struct ib_qp_init_attr *init,
			    const struct rdma_restrack_entry *creator, enum ib_qp_state state,
			    struct rf_rank rank, bool adopted)
{
	struct rf_device *dev = rf_device_find(ibqp->device);
	struct rf_qp *qp;

	lockdep_assert_held(&rf_control_lock);
	if (!dev || dev->leaving || is_tracked(ibqp) || !rf_limit_allows(RF_LIMIT_QPS, 1))
		return NULL;
	qp = rf_qp_alloc(dev);
	if (!qp)
		goto err;

	qp->ibqp = ibqp;
	qp->adopted = adopted;
	qp->queried = ktime_get_ns();
	qp->used = adopted || dev->real.driver_id != RDMA_DRIVER_RXE;
	if (state == IB_QPS_ERR)
		rf_lifetime_end(&qp->lifetime, true, ktime_get_ns());
	qp->info.state = (enum rdmafault_state)state;
	if (rf_qp_describe(qp, ibqp, creator, rank) || rf_verbs_plane->qp_init(qp, init) ||
	    rf_wire_plane->qp_init(qp, init) || qp_insert(qp)) {
		rf_qp_put(qp);
		goto err;
	}
	rf_planes_call(qp_attach, qp);
	rf_qp_rebind(qp);
	rf_event_state(&qp->info, false);
	return qp;
err:
	rf_limit_hit(RF_LIMIT_QPS);
	return NULL;
}

/* Tracks a QP that the driver has just created. @creator names the module or the task. */
void rf_qp_track(struct ib_qp *ibqp, const struct ib_qp_init_attr *init,
		 const struct rdma_restrack_entry *creator)
{
	struct rf_rank rank = rf_task_rank(creator->task);
	struct rf_qp *stale = rf_qp_get(ibqp);

	/* An older QP had this address. It was adopted too late for its destruction to be seen. */
	if (stale) {
		rf_qp_close(stale, RF_DISCARD_HELD);
		rf_qp_put(stale);
	}
	mutex_lock(&rf_control_lock);
	qp_new(ibqp, init, creator, IB_QPS_RESET, rank, false);
	mutex_unlock(&rf_control_lock);
}

/*
 * Tracks a QP whose creation the module did not see. The caller keeps the QP from being destroyed.
 * Return: whether it is tracked now.
 */
bool rf_qp_adopt(struct ib_qp *ibqp)
{
	struct rf_rank rank = rf_task_rank(ibqp->res.task);
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;
	int mask = rf_qp_query(ibqp, &attr, &init);
	struct rf_qp *qp;

	mutex_lock(&rf_control_lock);
	qp = qp_new(ibqp, &init, &ibqp->res, attr.qp_state, rank, true);
	if (qp)
		rf_qp_update(qp, &attr, mask, true);
	mutex_unlock(&rf_control_lock);
	return is_tracked(ibqp);
}

/* Adopts the QP that has this ID in restrack, if any. Return: false if it stays untracked. */
bool rf_qp_adopt_by_id(struct ib_device *ibdev, u32 id)
{
	struct rdma_restrack_entry *res;
	bool tracked = true;

	mutex_lock(&adoption_lock);
	res = rdma_restrack_get_byid(ibdev, RDMA_RESTRACK_QP, id);
	if (!IS_ERR(res)) {
		tracked = rf_qp_adopt(container_of(res, struct ib_qp, res));
		rdma_restrack_put(res);
	}
	mutex_unlock(&adoption_lock);
	return tracked;
}

/*
 * Call this before the driver destroys a QP. Until Linux 5.14, a reference from restrack does not
 * delay that. But there the QP has already left restrack, so no later adoption can find it.
 */
void rf_qp_wait_for_adoption(void)
{
	mutex_lock(&adoption_lock);
	mutex_unlock(&adoption_lock);
}

/* Zeroes the QP's counters. Its link's totals keep what they had counted. */
static void retire_stats(struct rf_qp *qp)
{
	struct rf_qp_stats stats = {};

	lockdep_assert_held(&rf_control_lock);
	rf_planes_call(qp_read_stats, qp, &stats, true);
	rf_counters_add_signed(&qp->totals->retired.counters, &stats.counters, 1);
	if (qp->zeroed)
		rf_counters_add_signed(qp->zeroed, &stats.counters, 1);
}

static void discard_closed(struct rf_qp *qp)
{
	retire_stats(qp);
	list_del(&qp->list_node);
	xa_erase(&rf_qps, qp->info.id);
	if (qp->hidden)
		hidden_count--;
	else
		rf_limit_charge(RF_LIMIT_CLOSED_QPS, -1);
	rf_qps_discarded++;
	rf_qp_put(qp);
}

static void add_to_closed(struct rf_qp *qp)
{
	lockdep_assert_held(&rf_control_lock);
	rf_qp_end_lifetime(qp, false);
	WRITE_ONCE(qp->closed, true);
	rf_event_state(&qp->info, true);
	list_move_tail(&qp->list_node, &closed_qps);
	rf_limit_charge(RF_LIMIT_CLOSED_QPS, 1);
	while ((hidden_count && hidden_count + rf_limit_used(RF_LIMIT_CLOSED_QPS) >
				rf_limit_max(RF_LIMIT_CLOSED_QPS)) ||
	       !rf_limit_allows(RF_LIMIT_CLOSED_QPS, 0))
		discard_closed(list_first_entry(&closed_qps, struct rf_qp, list_node));
}

/* The caller adds QPs in the order of their IDs. This must not fail: the QP is already in use. */
void rf_qp_add_inline(struct rf_qp *qp)
{
	lockdep_assert_held(&rf_control_lock);
	while (xa_insert(&rf_qps, qp->info.id, qp, GFP_NOIO))
		schedule_timeout_uninterruptible(1);
	list_add_tail(&qp->list_node, &rf_inline_qps);
	rf_event_state(&qp->info, false);
}

void rf_qp_close_inline(struct rf_qp *qp)
{
	qp->closing = true;
	rf_rule_list_prune(&qp->wire_rules, false);
	add_to_closed(qp);
}

/*
 * When this returns, the module never touches the ib_qp again. The QP's destruction and its
 * device's removal may call it at the same time. The QP can be found until the first call has
 * finished, so the second call waits for the same things. Held packets stay held, as they would
 * stay in a network. The caller has a reference.
 */
void rf_qp_close(struct rf_qp *qp, enum rf_held_policy policy)
{
	mutex_lock(&rf_control_lock);
	qp->closing = true;
	rf_rule_list_prune(&qp->wire_rules, false);
	rf_rule_list_prune(&qp->verbs_rules, false);
	mutex_unlock(&rf_control_lock);

	rf_qp_wait_for_pins(qp);
	rf_planes_call(qp_stop, qp, policy);

	mutex_lock(&rf_control_lock);
	if (!qp->closed) {
		rhashtable_remove_fast(&rf_qps_by_ibqp, &qp->node, rf_by_ibqp_params);
		rf_planes_call(qp_detach, qp);
		WRITE_ONCE(qp->dev->restracked_qps, qp->dev->restracked_qps - qp->restracked);
		rf_limit_charge(RF_LIMIT_QPS, -1);
		add_to_closed(qp);
	}
	mutex_unlock(&rf_control_lock);
}

/*
 * Zeroes the counters and hides the closed QPs. The old counts and those QPs are kept for a
 * measurement that is in progress: see RDMAFAULT_CMD_QP_GET_UNRESET.
 */
void rf_qps_reset(void)
{
	struct rf_qp *qp;
	unsigned long id;

	mutex_lock(&rf_control_lock);
	rf_qp_resets++;
	xa_for_each(&rf_qps, id, qp) {
		if (qp->closed && !qp->hidden) {
			WRITE_ONCE(qp->hidden, true);
			hidden_count++;
			rf_limit_charge(RF_LIMIT_CLOSED_QPS, -1);
		} else if (!qp->closed) {
			qp->zeroed = qp->zeroed ?: kzalloc(sizeof(*qp->zeroed), GFP_NOIO);
			qp->counts_lost |= !qp->zeroed;
			retire_stats(qp);
		}
		cond_resched();
	}
	mutex_unlock(&rf_control_lock);
}

/* Discards the closed QPs, which are all that is left after the last device and tap have gone. */
void rf_qps_exit(void)
{
	struct rf_qp *qp, *next;

	rf_qp_cancel_queries();
	mutex_lock(&rf_control_lock);
	list_for_each_entry_safe(qp, next, &closed_qps, list_node)
		discard_closed(qp);
	mutex_unlock(&rf_control_lock);
}
