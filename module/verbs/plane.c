// SPDX-License-Identifier: GPL-2.0
/* The verbs plane's part in the life of a QP. */
#include <linux/slab.h>
#include <rdma/siw-abi.h>

#include "account.h"
#include "common/census.h"
#include "common/global.h"
#include "common/limit.h"
#include "common/qp_stats.h"
#include "plane.h"

static_assert(offsetof(struct rf_verbs_qp, qp) == 0);

DEFINE_HASHTABLE(rf_verbs_table, RF_VERBS_HASH_BITS);
static struct kmem_cache *verbs_cache;

static const u8 drivers[] = {
	[RDMA_DRIVER_MLX5] = RF_DRIVER_MLX5,
	[RDMA_DRIVER_BNXT_RE] = RF_DRIVER_BNXT_RE,
	[RDMA_DRIVER_IRDMA] = RF_DRIVER_IRDMA,
};

/* Tells the engine what it needs for a kernel QP's posts and completions. */
static void describe_queues(struct rf_verbs *verbs, const struct ib_qp_init_attr *init)
{
	enum rdma_driver_id driver = verbs->real->driver_id;
	const struct ib_qp *ibqp = verbs->ibqp;
	struct rf_vqp *vqp = &verbs->vqp;
	struct rf_qp *qp = verbs->qp;

	rf_vqp_init(vqp, &qp->info, &qp->verbs_rules.bindings, ibqp, &init->cap,
		    init->sq_sig_type == IB_SIGNAL_ALL_WR);
	vqp->driver = driver < ARRAY_SIZE(drivers) ? drivers[driver] : RF_DRIVER_OTHER;
	vqp->missed_posts = qp->adopted;
	/* These stay only if the driver's query does not report the real ones. */
	if (qp->adopted && qp->info.transport != RDMAFAULT_TRANSPORT_IWARP) {
		vqp->timeout = RF_ASSUMED_TIMEOUT;
		vqp->retry_cnt = RF_ASSUMED_RETRY_CNT;
	}
	/* These three take more inline data than create_qp reports. */
	if (driver == RDMA_DRIVER_QEDR || driver == RDMA_DRIVER_ERDMA)
		vqp->max_inline = RF_INLINE_MAX_UNREPORTED;
	if (driver == RDMA_DRIVER_SIW)
		vqp->max_inline = SIW_MAX_INLINE;
	/* Not every driver's query_qp reports these. */
	vqp->max_sge[RDMAFAULT_DIR_TX] = init->cap.max_send_sge ?: U16_MAX;
	vqp->max_sge[RDMAFAULT_DIR_RX] = init->cap.max_recv_sge ?: U16_MAX;
	verbs->polled_on_demand = ibqp->send_cq && ibqp->send_cq->poll_ctx == IB_POLL_DIRECT;
}

/* Return: NULL if there is no memory. */
static struct rf_verbs *add_verbs(struct rf_qp *qp)
{
	struct rf_verbs *verbs = kmem_cache_zalloc(verbs_cache, GFP_NOIO);

	if (!verbs)
		return NULL;
	verbs->ibqp = qp->ibqp;
	verbs->qp = qp;
	verbs->real = &qp->dev->real;
	verbs->vqp.info = &qp->info;
	verbs->vqp.bindings = &qp->verbs_rules.bindings;
	/* This pairs with rf_qp_verbs(). */
	smp_store_release(&container_of(qp, struct rf_verbs_qp, qp)->verbs, verbs);
	return verbs;
}

/* Makes posts and polls find the QP, until verbs_qp_detach(). */
static void add_to_table(struct rf_verbs *verbs)
{
	lockdep_assert_held(&rf_control_lock);
	if (!verbs->qp->info.user && !verbs->qp->closed && !hash_hashed(&verbs->node))
		hash_add_rcu(rf_verbs_table, &verbs->node, rf_verbs_key(verbs->ibqp));
}

/* The engine sees the posts of a QP only if the QP has a releaser. Return: that, or NULL. */
static struct rf_releaser *add_releaser(struct rf_qp *qp)
{
	struct rf_verbs *verbs = rf_qp_verbs(qp) ?: add_verbs(qp);
	struct rf_releaser *releaser;

	lockdep_assert_held(&rf_control_lock);
	if (!verbs)
		return NULL;
	if (verbs->releaser)
		return verbs->releaser;
	releaser = kzalloc(sizeof(*releaser), GFP_NOIO);
	if (!releaser)
		return NULL;
	rf_releaser_init(releaser, &verbs->vqp, &qp->verbs_rules.lock, qp, NULL);
	releaser->paused = qp->destroying;
	/* This pairs with rf_qp_releaser(). */
	smp_store_release(&verbs->releaser, releaser);
	add_to_table(verbs);
	return releaser;
}

/* Makes the posts of all kernel QPs reach the engine, which counts them for the census. */
int rf_verbs_begin_census(void)
{
	struct rf_qp *qp;
	unsigned long id;

	lockdep_assert_held(&rf_control_lock);
	atomic_inc(&rf_intercepted_qps);
	rf_verbs_update_notify();
	xa_for_each(&rf_qps, id, qp)
		if (qp->dev && !qp->closing && !qp->info.user && !add_releaser(qp))
			return -ENOMEM;
	return 0;
}

/* Call this even if rf_verbs_begin_census() has failed. */
void rf_verbs_end_census(void)
{
	lockdep_assert_held(&rf_control_lock);
	atomic_dec(&rf_intercepted_qps);
	rf_verbs_update_notify();
}

static int verbs_qp_init(struct rf_qp *qp, const struct ib_qp_init_attr *init)
{
	struct rf_verbs *verbs;

	if (qp->info.user)
		return 0;
	verbs = add_verbs(qp);
	if (!verbs)
		return -ENOMEM;
	describe_queues(verbs, init);
	qp->counts_verbs = rf_count_verbs;
	return 0;
}

static void verbs_qp_free(struct rf_qp *qp)
{
	struct rf_verbs *verbs = rf_qp_verbs(qp);

	if (!verbs)
		return;
	kfree(verbs->releaser);
	kmem_cache_free(verbs_cache, verbs);
}

static void verbs_qp_attach(struct rf_qp *qp)
{
	if (qp->counts_verbs)
		add_to_table(rf_qp_verbs(qp));
	if (rf_census_is_open() && !qp->info.user && !add_releaser(qp))
		rf_limit_hit(RF_LIMIT_BINDINGS);
}

static void verbs_qp_detach(struct rf_qp *qp)
{
	struct rf_verbs *verbs = rf_qp_verbs(qp);

	if (verbs && qp->closing)
		hash_del_rcu(&verbs->node);
}

static void verbs_qp_update(struct rf_qp *qp, const struct ib_qp_attr *attr, int mask, bool adopted)
{
	struct rf_qp_attr accepted = { .mask = mask };
	struct rf_verbs *verbs = rf_qp_verbs(qp);

	if (!verbs)
		return;
	rf_qp_attr_copy(&accepted, attr);
	spin_lock_irq(&qp->verbs_rules.lock);
	rf_vqp_modified(&verbs->vqp, &accepted);
	spin_unlock_irq(&qp->verbs_rules.lock);
}

static void verbs_qp_changed(struct rf_qp *qp)
{
	struct rf_releaser *releaser = rf_qp_releaser(qp);
	struct rf_verbs *verbs = rf_qp_verbs(qp);

	if (!verbs || (!releaser && READ_ONCE(qp->nic) == READ_ONCE(verbs->vqp.nic)))
		return;
	spin_lock_irq(&qp->verbs_rules.lock);
	verbs->vqp.nic = READ_ONCE(qp->nic);
	if (releaser && releaser->has_timers)
		releaser->tick_due = 0;
	if (releaser)
		rf_releaser_arm(releaser);
	spin_unlock_irq(&qp->verbs_rules.lock);
}

/* Releases the requests that deleted rules hold. */
void rf_verbs_release_orphans(struct rf_qp *qp)
{
	struct rf_releaser *releaser = rf_qp_releaser(qp);

	if (!releaser)
		return;
	spin_lock_irq(releaser->lock);
	rf_vqp_expedite(releaser->vqp, rf_rule_is_active);
	rf_releaser_arm(releaser);
	spin_unlock_irq(releaser->lock);
}

static void verbs_qp_stop(struct rf_qp *qp, enum rf_held_policy policy)
{
	rf_releaser_stop(rf_qp_releaser(qp), policy);
}

static int verbs_prepare_rule(struct rf_qp *qp, const struct rf_rule *rule)
{
	struct rf_releaser *releaser = add_releaser(qp);

	if (!releaser)
		return -ENOMEM;
	if (rule->form[RDMAFAULT_PLANE_VERBS].points & RF_AT(TIMER))
		WRITE_ONCE(releaser->has_timers, true);
	return 0;
}

static void verbs_qp_read_stats(struct rf_qp *qp, struct rf_qp_stats *stats, bool zero)
{
	struct rf_account *account = qp->counts_verbs ? &rf_qp_verbs(qp)->account : NULL;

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
		rf_account_track_fault(rf_qp_verbs(qp), entry, item);
}

/* Return: whether a stall can be measured. @ns is 0 if no signalled send is outstanding. */
bool rf_verbs_read_stall(struct rf_qp *qp, u64 *ns)
{
	struct rf_verbs *verbs = rf_qp_verbs(qp);

	*ns = 0;
	if (!qp->counts_verbs || verbs->polled_on_demand)
		return false;
	spin_lock_irq(&qp->verbs_rules.lock);
	if (rf_verbs_outstanding(verbs))
		*ns = jiffies64_to_nsecs((u32)jiffies - verbs->waiting_since);
	spin_unlock_irq(&qp->verbs_rules.lock);
	return true;
}

int rf_verbs_init(void)
{
	verbs_cache = KMEM_CACHE(rf_verbs, 0);
	return verbs_cache ? 0 : -ENOMEM;
}

/* Call this after rf_qp_table_exit(), which waits until all QPs are freed. */
void rf_verbs_exit(void)
{
	kmem_cache_destroy(verbs_cache);
}

const struct rf_plane_ops rf_verbs_ops = {
	.qp_tailroom = sizeof(struct rf_verbs_qp) - sizeof(struct rf_qp),
	.qp_init = verbs_qp_init,
	.qp_free = verbs_qp_free,
	.qp_update = verbs_qp_update,
	.qp_attach = verbs_qp_attach,
	.qp_detach = verbs_qp_detach,
	.qp_changed = verbs_qp_changed,
	.qp_stop = verbs_qp_stop,
	.qp_read_stats = verbs_qp_read_stats,
	.prepare_rule = verbs_prepare_rule,
	.note_fault = verbs_note_fault,
};
