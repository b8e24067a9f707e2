// SPDX-License-Identifier: GPL-2.0
/* The table of QPs, and their lives in it. */
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "device.h"
#include "event.h"
#include "limit.h"
#include "main.h"
#include "qp_lookup.h"
#include "wire/inline.h"

DEFINE_XARRAY(rf_qps);
u32 rf_qp_resets;
u64 rf_qps_discarded;
struct rhashtable rf_qps_by_ibqp;
static LIST_HEAD(closed_qps);		/* oldest first, so the hidden ones lead */
static unsigned long hidden_count;	/* they are not charged to the limit */
static atomic64_t last_id;
static struct kmem_cache *qp_cache;	/* but for those in line */

struct rf_qp *rf_qp_get(const struct ib_qp *ibqp)
{
	struct rf_qp *qp;

	rcu_read_lock();
	qp = rf_qp_find_rcu(ibqp);
	if (qp && !kref_get_unless_zero(&qp->ref))
		qp = NULL;
	rcu_read_unlock();
	return qp;
}

/* Return: a reference to the first QP whose ID is @id or higher, or NULL. */
struct rf_qp *rf_qp_get_from(u64 id)
{
	unsigned long index = id;
	struct rf_qp *qp;

	mutex_lock(&rf_control_lock);
	if (!id)
		rf_ends_list_changes();
	qp = xa_find(&rf_qps, &index, ULONG_MAX, XA_PRESENT);
	if (qp)
		kref_get(&qp->ref);
	mutex_unlock(&rf_control_lock);
	return qp;
}

static void qp_free(struct rcu_head *rcu)
{
	struct rf_qp *qp = container_of(rcu, struct rf_qp, rcu);

	kfree(qp->verbs.account);
	kfree(qp->verbs.queues);
	kfree(qp->tracker);
	kfree(qp->zeroed);
	rf_flow_destroy(&qp->flow);
	rf_origin_free(&qp->info.origin);
	if (qp->dev) {
		rf_device_put(qp->dev);
		kmem_cache_free(qp_cache, qp);
	} else {
		kfree(container_of(qp, struct rf_learned, qp));
	}
}

static void qp_release(struct kref *ref)
{
	call_rcu(&container_of(ref, struct rf_qp, ref)->rcu, qp_free);
}

void rf_qp_put(struct rf_qp *qp)
{
	kref_put(&qp->ref, qp_release);
}

/*
 * Keeps the ib_qp from being destroyed, so that a verb can be called on it with
 * no lock held. Return: NULL if it is on its way out.
 */
struct ib_qp *rf_qp_pin(struct rf_qp *qp)
{
	struct rdma_restrack_entry *res = ERR_PTR(-ENOENT);

	mutex_lock(&rf_control_lock);
	/* An adopted QP may have been inside the real destroy_qp already. Restrack knows. */
	if (!qp->closing && qp->restracked)
		res = rdma_restrack_get_byid(qp->dev->ibdev, RDMA_RESTRACK_QP, qp->restrack_id);
	if (!IS_ERR(res) && container_of(res, struct ib_qp, res) != qp->ibqp) {
		rdma_restrack_put(res);
		res = ERR_PTR(-ENOENT);
	}
	if (!IS_ERR(res))
		atomic_inc(&qp->pins);
	mutex_unlock(&rf_control_lock);
	return IS_ERR(res) ? NULL : qp->ibqp;
}

void rf_qp_unpin(struct rf_qp *qp)
{
	rdma_restrack_put(&qp->ibqp->res);
	if (atomic_dec_and_test(&qp->pins))
		wake_up_var(&qp->pins);
}

void rf_qp_rebind(struct rf_qp *qp)
{
	if (qp->closing)
		return;
	rf_tracker_update(qp, 0);
	rf_site_rebind(&qp->flow.site);
	rf_site_rebind(&qp->verbs.site);
	rf_verbs_kick(&qp->verbs);
}

u64 rf_qp_new_id(void)
{
	return atomic64_inc_return(&last_id);
}

/* In any context. */
void rf_qp_init(struct rf_qp *qp, struct rf_tap *tap, const struct ib_qp_cap *cap)
{
	kref_init(&qp->ref);
	rf_lifetime_begin(&qp->lifetime, ktime_get_ns());
	rf_flow_init(&qp->flow, &qp->info, tap);
	rf_verbs_init(&qp->verbs, &qp->info, cap);
}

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
	rf_limit_charge(RF_LIMIT_QPS, 1);
	WRITE_ONCE(qp->dev->restracked_qps, qp->dev->restracked_qps + qp->restracked);
	return 0;
}

static bool is_tracked(const struct ib_qp *ibqp)
{
	bool tracked;

	rcu_read_lock();
	tracked = rf_qp_find_rcu(ibqp);
	rcu_read_unlock();
	return tracked;
}

/* Return: NULL if the QP is not to be tracked, or cannot be. */
static struct rf_qp *qp_new(struct ib_qp *ibqp, const struct ib_qp_cap *cap,
			    enum ib_qp_state state, bool adopted)
{
	struct rf_device *dev = rf_device_find(ibqp->device);
	struct rf_qp *qp;

	if (!dev || dev->leaving || is_tracked(ibqp) || !rf_limit_allows(RF_LIMIT_QPS, 1))
		return NULL;
	qp = kmem_cache_zalloc(qp_cache, GFP_NOIO);
	if (!qp)
		goto err;

	rf_qp_init(qp, dev->tap, cap);
	kref_get(&dev->ref);
	qp->dev = dev;
	qp->ibqp = ibqp;
	qp->adopted = adopted;
	qp->used = adopted || dev->real.driver_id != RDMA_DRIVER_RXE;
	qp->verbs.polled_on_demand = !ibqp->uobject && ibqp->send_cq &&
				     ibqp->send_cq->poll_ctx == IB_POLL_DIRECT;
	if (state == IB_QPS_ERR)
		rf_lifetime_end(&qp->lifetime, true, ktime_get_ns());
	qp->info.state = (enum rdmafault_state)state;
	if (rf_qp_describe(qp, ibqp) || rf_account_init(&qp->verbs) ||
	    rf_flow_make_history(&qp->flow) || qp_insert(qp)) {
		rf_qp_put(qp);
		goto err;
	}
	rf_flow_attach(&qp->flow);
	rf_qp_rebind(qp);
	rf_event_state(&qp->info, false);
	return qp;
err:
	rf_limit_hit(RF_LIMIT_QPS);
	return NULL;
}

/* For a QP that the driver has just made. */
void rf_qp_track(struct ib_qp *ibqp, const struct ib_qp_cap *cap)
{
	struct rf_qp *stale = rf_qp_get(ibqp);

	/* It had this address, and was adopted too late for us to see it destroyed. */
	if (stale) {
		rf_qp_close(stale, RF_DISCARD_HELD);
		rf_qp_put(stale);
	}
	mutex_lock(&rf_control_lock);
	qp_new(ibqp, cap, IB_QPS_RESET, false);
	mutex_unlock(&rf_control_lock);
}

/*
 * For a QP whose making we did not see. The caller keeps it from being destroyed.
 * Return: whether it is tracked now.
 */
bool rf_qp_adopt(struct ib_qp *ibqp)
{
	struct ib_qp_attr attr;
	int mask = rf_qp_query(ibqp, &attr);
	struct rf_qp *qp;

	mutex_lock(&rf_control_lock);
	qp = qp_new(ibqp, &attr.cap, attr.qp_state, true);
	if (qp)
		rf_qp_learn(qp, &attr, mask, true);
	mutex_unlock(&rf_control_lock);
	return is_tracked(ibqp);
}

static void forget_closed(struct rf_qp *qp)
{
	rf_totals_retire(qp);
	list_del(&qp->closed_node);
	xa_erase(&rf_qps, qp->info.id);
	if (qp->hidden)
		hidden_count--;
	else
		rf_limit_charge(RF_LIMIT_CLOSED_QPS, -1);
	rf_qps_discarded++;
	rf_qp_put(qp);
}

static void list_as_closed(struct rf_qp *qp)
{
	rf_qp_end(qp, false);
	WRITE_ONCE(qp->closed, true);
	rf_event_state(&qp->info, true);
	list_add_tail(&qp->closed_node, &closed_qps);
	rf_limit_charge(RF_LIMIT_CLOSED_QPS, 1);
	while ((hidden_count && hidden_count + rf_limit_used(RF_LIMIT_CLOSED_QPS) >
				rf_limit_max(RF_LIMIT_CLOSED_QPS)) ||
	       !rf_limit_allows(RF_LIMIT_CLOSED_QPS, 0))
		forget_closed(list_first_entry(&closed_qps, struct rf_qp, closed_node));
}

static void mark_closed(struct rf_qp *qp)
{
	rhashtable_remove_fast(&rf_qps_by_ibqp, &qp->node, rf_by_ibqp_params);
	rf_flow_detach(&qp->flow);
	WRITE_ONCE(qp->dev->restracked_qps, qp->dev->restracked_qps - qp->restracked);
	rf_limit_charge(RF_LIMIT_QPS, -1);
	list_as_closed(qp);
}

/* It is in use, with rules bound that only the table can lead to: this must not fail. */
void rf_qp_list_learned(struct rf_qp *qp)
{
	while (xa_insert(&rf_qps, qp->info.id, qp, GFP_NOIO))
		memalloc_retry_wait(GFP_NOIO);
	rf_event_state(&qp->info, false);
}

void rf_qp_close_learned(struct rf_qp *qp)
{
	qp->closing = true;
	rf_site_unbind_all(&qp->flow.site);
	list_as_closed(qp);
}

/*
 * When this returns, nothing of ours touches the ib_qp again. Its destruction
 * and its device's removal may both call it at once: the QP can be found until
 * the first has finished, so the second waits for the same things. Held packets
 * stay held, as they would stay in a network. The caller has a reference.
 */
void rf_qp_close(struct rf_qp *qp, enum rf_held_fate fate)
{
	mutex_lock(&rf_control_lock);
	qp->closing = true;
	rf_site_unbind_all(&qp->flow.site);
	rf_site_unbind_all(&qp->verbs.site);
	mutex_unlock(&rf_control_lock);

	wait_var_event(&qp->pins, !atomic_read(&qp->pins));
	rf_verbs_stop(qp, fate);

	mutex_lock(&rf_control_lock);
	if (!qp->closed)
		mark_closed(qp);
	mutex_unlock(&rf_control_lock);
}

void rf_qps_update_rules(bool any_removed, u32 first_new_id)
{
	struct rf_qp *qp;
	unsigned long id;

	xa_for_each(&rf_qps, id, qp) {
		if (any_removed) {
			rf_site_unbind_dead(&qp->flow.site);
			rf_site_unbind_dead(&qp->verbs.site);
			rf_verbs_release_orphans(&qp->verbs);
		}
		/* An end that was learned during the change has had no bindings reserved. */
		if (!qp->closing && qp->info.in_line)
			rf_site_bind(&qp->flow.site, first_new_id);
		if (!qp->closing)
			rf_verbs_kick(&qp->verbs);
		cond_resched();
	}
}

void rf_qp_read_counters(struct rf_qp *qp, struct rf_counters *counters,
			 struct rf_first_error *error)
{
	*counters = (struct rf_counters){};
	spin_lock_bh(&qp->flow.site.lock);
	if (qp->flow.history)
		rf_counters_add_wire(counters, &qp->flow.history->retx.counters);
	counters->value[RDMAFAULT_C_INJECTED] = qp->flow.site.injected;
	spin_unlock_bh(&qp->flow.site.lock);
	rf_account_read(&qp->verbs, counters, error);
}

bool rf_qp_measures(const struct rf_qp *qp, enum rdmafault_counter counter)
{
	if (rf_counter_is_verbs(counter))
		return qp->verbs.account;
	return rf_counter_is_wire(counter) ? !qp->info.no_wire : counter != RDMAFAULT_C_PAD;
}

static void forget_all_closed(void)
{
	struct rf_qp *qp, *next;

	list_for_each_entry_safe(qp, next, &closed_qps, closed_node)
		forget_closed(qp);
}

/*
 * Zeroes the counters, and hides the closed QPs. Both are kept for whoever is in
 * the middle of a measurement: see RDMAFAULT_CMD_QP_GET_UNRESET.
 */
void rf_qps_reset(void)
{
	struct rf_qp *qp;
	unsigned long id;

	mutex_lock(&rf_control_lock);
	rf_ends_list_changes();
	rf_qp_resets++;
	xa_for_each(&rf_qps, id, qp) {
		if (qp->closed && !qp->hidden) {
			WRITE_ONCE(qp->hidden, true);
			hidden_count++;
			rf_limit_charge(RF_LIMIT_CLOSED_QPS, -1);
		} else if (!qp->closed) {
			qp->zeroed = qp->zeroed ?: kzalloc(sizeof(*qp->zeroed), GFP_NOIO);
			qp->counts_lost |= !qp->zeroed;
			rf_totals_retire(qp);
		}
		cond_resched();
	}
	mutex_unlock(&rf_control_lock);
}

int rf_qp_table_init(void)
{
	int err = rf_flows_init();

	if (err)
		return err;
	qp_cache = KMEM_CACHE(rf_qp, SLAB_HWCACHE_ALIGN);
	err = qp_cache ? rhashtable_init(&rf_qps_by_ibqp, &rf_by_ibqp_params) : -ENOMEM;
	if (err) {
		kmem_cache_destroy(qp_cache);
		rf_flows_exit();
	}
	return err;
}

/* After the last device has gone. */
void rf_qp_table_exit(void)
{
	rf_qp_stop_watching();
	mutex_lock(&rf_control_lock);
	forget_all_closed();
	mutex_unlock(&rf_control_lock);
	rcu_barrier();
	rhashtable_destroy(&rf_qps_by_ibqp);
	kmem_cache_destroy(qp_cache);
	rf_flows_exit();
}
