// SPDX-License-Identifier: GPL-2.0
/* The SRQs of kernel ULPs. The engine treats one as a QP that has only a receive queue. */
#include <linux/hashtable.h>
#include <linux/slab.h>

#include "call.h"
#include "common/census.h"
#include "common/limit.h"
#include "ops.h"

struct srq {
	struct hlist_node node;
	const struct ib_srq *ibsrq;	/* This is the key in the table. */
	bool selected;			/* A rule for posts to SRQs selects it. */
	struct rcu_head rcu;
	struct rf_qp_info info;
	struct rf_binding *bindings;	/* It is set only for the length of a post. */
	struct rf_vqp vqp;
	struct rf_releaser releaser;
};

/*
 * rf_call_lock guards the table and the entries. Removing an entry needs the mutex too. Posts read
 * the table under RCU, so that only those which need the engine take the lock.
 */
static DEFINE_READ_MOSTLY_HASHTABLE(srqs, 8);
static DEFINE_MUTEX(removal_mutex);

/* The caller is under RCU. */
static struct srq *find(const struct ib_srq *ibsrq)
{
	struct srq *srq;

	hash_for_each_possible_rcu(srqs, srq, node, (unsigned long)ibsrq)
		if (srq->ibsrq == ibsrq)
			break;
	return srq;
}

/* The caller is under RCU. Return: false if the SRQ is to get no faults. */
static bool describe(struct ib_srq *ibsrq, struct rf_qp_info *info)
{
	struct rf_call call = { ibsrq->device, RF_AT_POST_SRQ_RECV, &ibsrq->pd->res };

	return call.res->kern_name && rf_call_describe(&call, info) && !info->user;
}

static void update_selected(struct srq *srq)
{
	/* This pairs with needs_engine(), which must then see what a deleted rule still holds. */
	smp_store_release(&srq->selected, !!rf_calls_select(&srq->info, RF_AT_POST_SRQ_RECV));
}

/* Return: NULL if the SRQ is to get no faults, or if there is no memory. */
static struct srq *track(struct ib_srq *ibsrq, u32 max_sge)
{
	struct rf_qp_info info = {};
	struct srq *srq;

	lockdep_assert_held(&rf_call_lock);
	if (!describe(ibsrq, &info))
		return NULL;
	srq = kzalloc(sizeof(*srq), GFP_ATOMIC | __GFP_NOWARN);
	if (!srq) {
		rf_limit_hit(RF_LIMIT_HELD_REQUESTS);
		return NULL;
	}
	srq->ibsrq = ibsrq;
	srq->info = info;
	srq->vqp = (struct rf_vqp){
		.info = &srq->info,
		.bindings = &srq->bindings,
		.is_srq = true,
		/* The ULP may resize its SRQ, so only the device's limit is certain. */
		.max_wr[RDMAFAULT_DIR_RX] = ibsrq->device->attrs.max_srq_wr,
		.max_sge[RDMAFAULT_DIR_RX] = max_sge,
	};
	rf_releaser_init(&srq->releaser, &srq->vqp, &rf_call_lock, NULL, ibsrq);
	update_selected(srq);
	hash_add_rcu(srqs, &srq->node, (unsigned long)ibsrq);
	return srq;
}

/* A post cannot query the SRQ, which may sleep, so its limit is noted when it is created. */
int rf_create_srq(struct ib_srq *srq, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct rf_call call = { srq->device, RF_AT_CREATE_SRQ, &srq->pd->res };
	int cookie = srcu_read_lock(&rf_sleepers);
	int err = rf_call_begin(&call) ?: rf_real_op(srq->device, create_srq)(srq, init, udata);

	rf_call_end(&call);
	rf_call_report(&call, err);
	if (!err && !udata) {
		rcu_read_lock();
		spin_lock_irq(&rf_call_lock);
		track(srq, init->attr.max_sge);
		spin_unlock_irq(&rf_call_lock);
		rcu_read_unlock();
	}
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

static noinline bool may_be_tracked(struct ib_srq *ibsrq)
{
	struct rf_qp_info info = {};

	return describe(ibsrq, &info);
}

/* The caller is under RCU. */
static bool needs_engine(struct ib_srq *ibsrq)
{
	const struct srq *srq = find(ibsrq);

	/* An SRQ that is older than the module is tracked from its first post. */
	if (!srq)
		return may_be_tracked(ibsrq);
	/* This pairs with update_selected(). */
	return smp_load_acquire(&srq->selected) || rf_releaser_is_counted(&srq->releaser) ||
	       rf_census_is_open();
}

/* The caller is under RCU. Return: RF_VQP_PASS, or the result of the verb. */
static noinline int ask_engine(struct ib_srq *ibsrq, const void *wr,
			       const struct ib_recv_wr **bad_wr)
{
	int result = RF_VQP_PASS;
	unsigned long flags;
	struct srq *srq;

	spin_lock_irqsave(&rf_call_lock, flags);
	srq = find(ibsrq) ?: track(ibsrq, ibsrq->device->attrs.max_srq_sge);
	if (srq) {
		srq->bindings = rf_calls_select(&srq->info, RF_AT_POST_SRQ_RECV);
		srq->vqp.site = rf_site_if_needed();
		result = rf_vqp_post(&srq->vqp, &wr, RDMAFAULT_DIR_RX, 0, false, ktime_get_ns());
		srq->bindings = NULL;
	}
	if (result != RF_VQP_PASS)
		rf_releaser_arm(&srq->releaser);
	spin_unlock_irqrestore(&rf_call_lock, flags);
	if (result < 0)
		*bad_wr = wr;
	return result;
}

int rf_post_srq_recv(struct ib_srq *srq, const struct ib_recv_wr *wr,
		     const struct ib_recv_wr **bad_wr)
{
	int result = RF_VQP_PASS;

	/* The acquire pairs with the release in release.c: all that was held has been posted. */
	if (!srq->uobject &&
	    (rf_calls_have_rules(RF_AT_POST_SRQ_RECV) || atomic_read_acquire(&rf_holding_srqs))) {
		rcu_read_lock();
		if (needs_engine(srq))
			result = ask_engine(srq, wr, bad_wr);
		rcu_read_unlock();
	}
	if (result != RF_VQP_PASS)
		return result;
	return rf_real_op(srq->device, post_srq_recv)(srq, wr, bad_wr);
}

/* Return: the entry of @ibsrq, or NULL. The caller's mutex keeps it. */
static struct srq *find_for_removal(const struct ib_srq *ibsrq)
{
	struct srq *srq;

	lockdep_assert_held(&removal_mutex);
	rcu_read_lock();
	srq = find(ibsrq);
	rcu_read_unlock();
	return srq;
}

/* Return: the entry of any SRQ of @dev, or NULL. The caller's mutex keeps it. */
static struct srq *find_on_device(const struct rf_device *dev)
{
	struct srq *srq;
	int bucket;

	lockdep_assert_held(&removal_mutex);
	spin_lock_irq(&rf_call_lock);
	hash_for_each(srqs, bucket, srq, node)
		if (srq->info.link == dev->name)
			break;
	spin_unlock_irq(&rf_call_lock);
	return srq;
}

/* Later receives may overtake those that are still held, but an SRQ promises no order. */
static void remove(struct srq *srq, enum rf_held_policy policy)
{
	lockdep_assert_held(&removal_mutex);
	spin_lock_irq(&rf_call_lock);
	hash_del_rcu(&srq->node);
	spin_unlock_irq(&rf_call_lock);
	rf_releaser_stop(&srq->releaser, policy);
	kfree_rcu(srq, rcu);
}

int rf_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	int cookie = srcu_read_lock(&rf_sleepers), err;
	struct srq *srq;

	mutex_lock(&removal_mutex);
	srq = find_for_removal(ibsrq);
	rf_releaser_pause(srq ? &srq->releaser : NULL);
	mutex_unlock(&removal_mutex);

	err = rf_real_op(ibsrq->device, destroy_srq)(ibsrq, udata);

	/* The entry is looked up again, because the device may have left in the meantime. */
	mutex_lock(&removal_mutex);
	srq = find_for_removal(ibsrq);
	if (srq && err)
		rf_releaser_resume(&srq->releaser, RF_POST_HELD);
	else if (srq)
		remove(srq, RF_DISCARD_HELD);
	mutex_unlock(&removal_mutex);
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

/* Call this when the rules or a device's name have changed. */
void rf_srqs_select_again(void)
{
	struct srq *srq;
	int bucket;

	spin_lock_irq(&rf_call_lock);
	hash_for_each(srqs, bucket, srq, node)
		update_selected(srq);
	spin_unlock_irq(&rf_call_lock);
}

/* Releases the receives that deleted rules hold. */
void rf_srqs_release_orphans(void)
{
	struct srq *srq;
	int bucket;

	spin_lock_irq(&rf_call_lock);
	hash_for_each(srqs, bucket, srq, node) {
		rf_vqp_expedite(&srq->vqp, rf_rule_is_active);
		rf_releaser_arm(&srq->releaser);
	}
	spin_unlock_irq(&rf_call_lock);
}

/* The device is marked as leaving, so track() adds none of its SRQs after this. */
void rf_srqs_flush(struct rf_device *dev)
{
	struct srq *srq;

	mutex_lock(&removal_mutex);
	while ((srq = find_on_device(dev)))
		remove(srq, RF_POST_HELD);
	mutex_unlock(&removal_mutex);
}
