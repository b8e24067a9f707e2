// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "origin.h"
#include "qp.h"

const struct rf_plane_ops *rf_wire_plane __ro_after_init, *rf_verbs_plane __ro_after_init;
DEFINE_XARRAY(rf_qps);
struct rhashtable rf_qps_by_ibqp;
LIST_HEAD(rf_device_qps);
LIST_HEAD(rf_inline_qps);
static atomic64_t last_id;
static struct kmem_cache *qp_cache;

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
	qp = xa_find(&rf_qps, &index, ULONG_MAX, XA_PRESENT);
	if (qp)
		kref_get(&qp->ref);
	mutex_unlock(&rf_control_lock);
	return qp;
}

/* Drops the reference to @qp. Return: a reference to the next QP, or NULL. */
struct rf_qp *rf_qp_get_next(struct rf_qp *qp)
{
	u64 id = qp->info.id + 1;

	rf_qp_put(qp);
	cond_resched();
	return rf_qp_get_from(id);
}

static void qp_free(struct rcu_head *rcu)
{
	struct rf_qp *qp = container_of(rcu, struct rf_qp, rcu);
	struct rf_device *dev = qp->dev;

	kfree(qp->tracker);
	kfree(qp->zeroed);
	rf_origin_free(&qp->info.origin);
	/* For an in-line QP, this frees the QP itself. */
	rf_planes_call(qp_free, qp);
	if (dev) {
		rf_device_put(dev);
		kmem_cache_free(qp_cache, (void *)qp - rf_wire_plane->qp_headroom);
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
 * Keeps the ib_qp from being destroyed, so that a verb can be called on it without a lock. Return:
 * NULL if the QP is already closing.
 */
struct ib_qp *rf_qp_pin(struct rf_qp *qp)
{
	struct rdma_restrack_entry *res = ERR_PTR(-ENOENT);

	mutex_lock(&rf_control_lock);
	/* The QP may have been adopted while in the driver's destroy_qp. Restrack knows if so. */
	if (!qp->closing && !qp->destroying && qp->restracked)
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

void rf_qp_wait_for_pins(struct rf_qp *qp)
{
	wait_var_event(&qp->pins, !atomic_read(&qp->pins));
}

u64 rf_qp_new_id(void)
{
	return atomic64_inc_return(&last_id);
}

static void rule_list_init(struct rf_rule_list *rules, struct rf_qp *qp, enum rdmafault_plane plane)
{
	rules->tail = &rules->bindings;
	rules->info = &qp->info;
	rules->plane = plane;
}

/* Initialises a zeroed QP, in any context. */
void rf_qp_init(struct rf_qp *qp)
{
	kref_init(&qp->ref);
	rf_lifetime_begin(&qp->lifetime, ktime_get_ns());
	rule_list_init(&qp->wire_rules, qp, RDMAFAULT_PLANE_WIRE);
	rule_list_init(&qp->verbs_rules, qp, RDMAFAULT_PLANE_VERBS);
	/* Each needs a call of its own, which gives it a lockdep class of its own. */
	spin_lock_init(&qp->wire_rules.lock);
	spin_lock_init(&qp->verbs_rules.lock);
}

struct rf_qp *rf_qp_alloc(struct rf_device *dev)
{
	void *memory = kmem_cache_zalloc(qp_cache, GFP_NOIO);
	struct rf_qp *qp;

	if (!memory)
		return NULL;
	qp = memory + rf_wire_plane->qp_headroom;
	rf_qp_init(qp);
	kref_get(&dev->ref);
	qp->dev = dev;
	return qp;
}

int rf_qp_table_init(void)
{
	size_t size = rf_wire_plane->qp_headroom + sizeof(struct rf_qp) +
		      rf_verbs_plane->qp_tailroom;
	int err;

	qp_cache = kmem_cache_create("rf_qp", size, __alignof__(struct rf_qp), SLAB_HWCACHE_ALIGN,
				     NULL);
	err = qp_cache ? rhashtable_init(&rf_qps_by_ibqp, &rf_by_ibqp_params) : -ENOMEM;
	if (err)
		kmem_cache_destroy(qp_cache);
	return err;
}

/* Call this after the last reference to every QP has been dropped. */
void rf_qp_table_exit(void)
{
	rcu_barrier();
	rhashtable_destroy(&rf_qps_by_ibqp);
	kmem_cache_destroy(qp_cache);
}
