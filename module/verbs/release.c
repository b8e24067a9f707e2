// SPDX-License-Identifier: GPL-2.0
/* The steps run from a workqueue, because a ULP may post where modify_qp could not sleep. */
#include <linux/delay.h>

#include "account.h"
#include "async.h"
#include "common/global.h"
#include "common/qp_state.h"
#include "ops.h"
#include "release.h"
#include "soft_cq.h"

/* A caller that must be rid of held requests waits this many milliseconds for a full queue. */
#define DRAIN_TRIES 100
/* The module waits this many milliseconds for a ULP to poll, before it lets go of the QP. */
#define POLL_TRIES 500
/*
 * A ULP that is just ending a poll ignores a notification, and then asks only the device whether it
 * has missed a completion. So the notification is repeated this often until the ULP has polled.
 */
#define RENOTIFY_NS (10 * NSEC_PER_MSEC)
/* An iWARP QP reaches RTS inside its driver, so it is queried this often until it has. */
#define IWARP_POLL_NS (50 * NSEC_PER_MSEC)

atomic_t rf_intercepted_qps __read_mostly, rf_holding_srqs __read_mostly;

/* The lock is for writers. Readers use RCU, under which a QP's releaser is freed. */
static DEFINE_SPINLOCK(datagram_lock);
static LIST_HEAD(datagram_releasers);

static void update_count(struct rf_releaser *releaser)
{
	struct rf_vqp *vqp = releaser->vqp;
	bool counted = releaser->stopped ? rf_vqp_holds(vqp, NULL) || releaser->completing :
					   !rf_vqp_is_idle(vqp);

	if (releaser->qp && (rf_count_verbs || vqp->info->user))
		return;
	if (counted == releaser->counted)
		return;
	/* Completions have passed unseen while the QP was not intercepted. */
	if (counted)
		rf_vqp_forget_outstanding(vqp);
	/* This pairs with rf_releaser_is_counted(). */
	smp_store_release(&releaser->counted, counted);
	/* This pairs with the acquire in the post verbs: all that was held has been posted. */
	atomic_add_return_release(counted ? 1 : -1,
				  releaser->qp ? &rf_intercepted_qps : &rf_holding_srqs);
}

static void track_hold(struct rf_releaser *releaser, bool released)
{
	if (releaser->qp && releaser->qp->verbs_rules.tracker)
		rf_account_track_hold(rf_qp_verbs(releaser->qp), released);
}

/* Schedules the next step, after anything that may have changed it. */
void rf_releaser_arm(struct rf_releaser *releaser)
{
	u64 due = min3(rf_vqp_due(releaser->vqp, RDMAFAULT_DIR_TX),
		       rf_vqp_due(releaser->vqp, RDMAFAULT_DIR_RX), releaser->tick_due);

	lockdep_assert_held(releaser->lock);
	rf_soft_cq_update(releaser);
	update_count(releaser);
	track_hold(releaser, false);
	if (releaser->completing)
		due = min(due, releaser->notified_at + RENOTIFY_NS);
	if (due == RF_NEVER || releaser->stopped || releaser->paused)
		return;
	if (due)
		hrtimer_start(&releaser->timer, due, HRTIMER_MODE_ABS);
	else
		queue_work(rf_wq, &releaser->work);
}

static void report_loss(const struct rf_releaser *releaser, int err)
{
	pr_warn_ratelimited("%s: the device refuses a withheld SRQ receive: %d\n",
			    releaser->vqp->info->link, err);
}

static int post(struct rf_releaser *releaser, const struct rf_step *step)
{
	const struct ib_recv_wr *bad_recv;
	struct rf_qp *qp = releaser->qp;
	const void *bad_wr;

	if (qp)
		return rf_call_post(&qp->dev->real, qp->ibqp, step->wr->request, &bad_wr,
				    step->dir);
	return rf_real_op(releaser->srq->device, post_srq_recv)(releaser->srq, step->wr->request,
								&bad_recv);
}

/* Takes the next step, and carries it out if it is a post. Return: that step. */
static struct rf_step post_next(struct rf_releaser *releaser, enum rdmafault_dir dir,
				bool may_sleep)
{
	struct rf_step step = { RF_STEP_WAIT };
	u64 now = ktime_get_ns();
	unsigned long flags;
	int err;

	spin_lock_irqsave(&releaser->posting, flags);
	spin_lock(releaser->lock);
	if (releaser->completing && now >= releaser->notified_at + RENOTIFY_NS) {
		releaser->notified_at = now;
		rf_vqp_renotify(releaser->vqp);
	}
	if (!releaser->paused)
		step = (may_sleep ? rf_vqp_next : rf_vqp_next_post)(releaser->vqp, dir, now);
	/* A poll must find the soft CQ before the step can make the device flush anything. */
	rf_soft_cq_update(releaser);
	if (step.type == RF_STEP_POST) {
		/* The driver may call a completion handler, which may post on this QP. */
		spin_unlock(releaser->lock);
		err = post(releaser, &step);
		spin_lock(releaser->lock);
		if (!rf_vqp_step_done(releaser->vqp, &step, -abs(err), ktime_get_ns()))
			report_loss(releaser, err);
		track_hold(releaser, dir == RDMAFAULT_DIR_TX && !err);
	} else if (step.type == RF_STEP_WAIT) {
		rf_releaser_arm(releaser);
	}
	spin_unlock(releaser->lock);
	spin_unlock_irqrestore(&releaser->posting, flags);
	return step;
}

/* This calls the driver directly, because our wrapper would wait for the caller's mutex. */
static int fail_qp(struct rf_releaser *releaser)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct rf_qp *qp = releaser->qp;
	int err;

	err = qp->dev->real.modify_qp(qp->ibqp, &attr, IB_QP_STATE, NULL);
	if (err)
		return err;
	rf_qp_note_error(qp, true);
	rf_qp_set_state(qp, RDMAFAULT_STATE_ERR);
	rf_wire_plane->qp_changed(qp);
	return 0;
}

/* Return: 0 or a negative errno. */
static int run_sleeping_step(struct rf_releaser *releaser, const struct rf_step *step)
{
	struct rf_qp *qp = releaser->qp;

	if (step->type == RF_STEP_FAIL_QP)
		return fail_qp(releaser);
	if (step->type == RF_STEP_FAIL_SQ)
		rf_qp_set_state(qp, RDMAFAULT_STATE_SQE);
	else if (step->type == RF_STEP_NOTIFY)
		rf_cq_notify(step->dir == RDMAFAULT_DIR_TX ? qp->ibqp->send_cq : qp->ibqp->recv_cq);
	else
		rf_raise_event(qp, step->event);
	return 0;
}

static void run_direction(struct rf_releaser *releaser, enum rdmafault_dir dir)
{
	struct rf_step step;

	lockdep_assert_held(&releaser->mutex);
	while ((step = post_next(releaser, dir, true)).type != RF_STEP_WAIT) {
		int err;

		cond_resched();
		if (step.type == RF_STEP_POST)
			continue;
		err = run_sleeping_step(releaser, &step);
		spin_lock_irq(releaser->lock);
		rf_vqp_step_done(releaser->vqp, &step, err, ktime_get_ns());
		spin_unlock_irq(releaser->lock);
	}
}

static void run_steps(struct rf_releaser *releaser)
{
	run_direction(releaser, RDMAFAULT_DIR_TX);
	run_direction(releaser, RDMAFAULT_DIR_RX);
}

static void run_timers(struct rf_releaser *releaser, bool qp_exists)
{
	u64 now = ktime_get_ns(), next = RF_NEVER;
	struct rf_qp *qp = releaser->qp;
	bool due;

	spin_lock_irq(releaser->lock);
	due = releaser->tick_due <= now && !releaser->stopped && !releaser->paused;
	if (due)
		releaser->tick_due = RF_NEVER;
	spin_unlock_irq(releaser->lock);
	if (!due || !qp_exists)
		return;

	if (qp->info.transport == RDMAFAULT_TRANSPORT_IWARP &&
	    READ_ONCE(qp->info.state) < RDMAFAULT_STATE_RTS) {
		rf_qp_query_state(qp, qp->ibqp);
		next = now + IWARP_POLL_NS;
	}
	spin_lock_irq(releaser->lock);
	while (rf_vqp_tick(releaser->vqp, now, &next)) {
		spin_unlock_irq(releaser->lock);
		run_direction(releaser, RDMAFAULT_DIR_TX);
		spin_lock_irq(releaser->lock);
	}
	releaser->tick_due = min(releaser->tick_due, next);
	spin_unlock_irq(releaser->lock);
}

/*
 * The ib_qp exists, because its destruction pauses the releaser first. The exception is a QP
 * that was adopted while it was inside the driver's destroy_qp already. Such a QP holds no
 * requests, but a rule may fire on it at a time, so it is pinned for that.
 */
static void release_work(struct work_struct *work)
{
	struct rf_releaser *releaser = container_of(work, struct rf_releaser, work);
	bool has_timers = READ_ONCE(releaser->has_timers);
	struct rf_qp *qp = releaser->qp;
	bool needs_pin = has_timers && qp->adopted && qp->restracked;
	bool pinned = needs_pin && rf_qp_pin(qp);

	mutex_lock(&releaser->mutex);
	if (has_timers)
		run_timers(releaser, pinned || !needs_pin);
	run_steps(releaser);
	mutex_unlock(&releaser->mutex);
	if (pinned)
		rf_qp_unpin(qp);
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	queue_work(rf_wq, &container_of(timer, struct rf_releaser, timer)->work);
	return HRTIMER_NORESTART;
}

/* @releaser is zeroed. rf_releaser_stop() must be called before it is freed. */
void rf_releaser_init(struct rf_releaser *releaser, struct rf_vqp *vqp, spinlock_t *lock,
		      struct rf_qp *qp, struct ib_srq *srq)
{
	releaser->vqp = vqp;
	releaser->lock = lock;
	releaser->qp = qp;
	releaser->srq = srq;
	releaser->tick_due = RF_NEVER;
	mutex_init(&releaser->mutex);
	spin_lock_init(&releaser->posting);
	INIT_WORK(&releaser->work, release_work);
	rf_hrtimer_setup(&releaser->timer, timer_expired, HRTIMER_MODE_ABS);
	if (!qp || !rf_qp_is_datagram(&qp->info))
		return;
	spin_lock(&datagram_lock);
	list_add_rcu(&releaser->datagram_node, &datagram_releasers);
	spin_unlock(&datagram_lock);
}

/* Ends all holds if a request points to @object, which NULL matches. Return: whether one does. */
static bool end_holds(struct rf_releaser *releaser, const void *object, bool fail_qp)
{
	unsigned long flags;
	bool holds;

	/* A request that is being posted may have completed already, so wait for it to leave. */
	spin_lock_irqsave(&releaser->posting, flags);
	spin_lock(releaser->lock);
	holds = rf_vqp_holds(releaser->vqp, object);
	if (holds)
		rf_vqp_expedite(releaser->vqp, NULL);
	if (holds && fail_qp)
		rf_vqp_fail(releaser->vqp);
	spin_unlock(releaser->lock);
	spin_unlock_irqrestore(&releaser->posting, flags);
	return holds;
}

static void abandon(struct rf_releaser *releaser, const void *object)
{
	unsigned long flags;

	spin_lock_irqsave(&releaser->posting, flags);
	spin_lock(releaser->lock);
	/* A paused SRQ is about to discard its receives anyway. */
	if (rf_vqp_abandon(releaser->vqp, object, ktime_get_ns()) && !releaser->paused)
		report_loss(releaser, -ENOMEM);
	rf_releaser_arm(releaser);
	spin_unlock(releaser->lock);
	spin_unlock_irqrestore(&releaser->posting, flags);
}

/* Posts all requests that point to @object. If the queue stays full, failing the QP empties it. */
static void drain(struct rf_releaser *releaser, const void *object, bool fail_first)
{
	int tries;

	for (tries = 0; tries < 2 * DRAIN_TRIES; tries++) {
		if (!end_holds(releaser, object, tries == (fail_first ? 0 : DRAIN_TRIES)))
			return;
		if (tries)
			usleep_range(USEC_PER_MSEC, 2 * USEC_PER_MSEC);
		run_steps(releaser);
	}
	abandon(releaser, object);
	run_steps(releaser);
}

/* A pending error comes first, because new requests would queue behind it. */
static void drain_all(struct rf_releaser *releaser)
{
	run_steps(releaser);
	drain(releaser, NULL, false);
}

/* The QP has moved to ERR. Some drivers' drains bypass our post, and must not overtake it. */
void rf_releaser_flush(struct rf_releaser *releaser)
{
	if (!releaser)
		return;
	mutex_lock(&releaser->mutex);
	drain_all(releaser);
	mutex_unlock(&releaser->mutex);
}

/*
 * A ULP that gives up on a registration frees its MR. Posting the held request is not enough,
 * because rxe and siw follow its pointer only when they execute it. So the QP fails first.
 */
void rf_releaser_flush_mr(struct rf_releaser *releaser, const struct ib_mr *mr)
{
	if (!releaser)
		return;
	mutex_lock(&releaser->mutex);
	drain(releaser, mr, true);
	mutex_unlock(&releaser->mutex);
}

/* Posts the sends that point to @ah. An AH may be destroyed where the caller cannot sleep. */
void rf_releasers_flush_ah(const struct ib_ah *ah)
{
	struct rf_releaser *releaser;

	rcu_read_lock();
	list_for_each_entry_rcu(releaser, &datagram_releasers, datagram_node) {
		if (!end_holds(releaser, ah, false))
			continue;
		while (post_next(releaser, RDMAFAULT_DIR_TX, false).type == RF_STEP_POST)
			;
		abandon(releaser, ah);
	}
	rcu_read_unlock();
}

static void set_paused(struct rf_releaser *releaser, bool paused, enum rf_held_policy policy)
{
	lockdep_assert_held(&releaser->mutex);
	spin_lock_irq(&releaser->posting);
	spin_lock(releaser->lock);
	if (policy == RF_DISCARD_HELD)
		rf_vqp_reset(releaser->vqp);
	releaser->paused = paused;
	rf_releaser_arm(releaser);
	spin_unlock(releaser->lock);
	spin_unlock_irq(&releaser->posting);
}

/* Keeps the held requests back while the driver resets or destroys the object, which may fail. */
void rf_releaser_pause(struct rf_releaser *releaser)
{
	if (!releaser)
		return;
	mutex_lock(&releaser->mutex);
	set_paused(releaser, true, RF_POST_HELD);
	mutex_unlock(&releaser->mutex);
}

void rf_releaser_resume(struct rf_releaser *releaser, enum rf_held_policy policy)
{
	if (!releaser)
		return;
	mutex_lock(&releaser->mutex);
	set_paused(releaser, false, policy);
	mutex_unlock(&releaser->mutex);
}

/*
 * Our poll is about to be taken away, so the ULP must fetch the soft CQs' completions now. The
 * mutex is not held during the wait, because ib_mad calls modify_qp in its completion handler.
 */
static void wait_for_polls(struct rf_releaser *releaser)
{
	int tries;

	for (tries = 0; tries < POLL_TRIES && READ_ONCE(releaser->completing); tries++) {
		mutex_unlock(&releaser->mutex);
		usleep_range(USEC_PER_MSEC, 2 * USEC_PER_MSEC);
		mutex_lock(&releaser->mutex);
		run_steps(releaser);
	}
}

/* The device's QP has been in RTS all along, and from now on nothing can pretend otherwise. */
static void leave_sqe(struct rf_releaser *releaser)
{
	spin_lock_irq(releaser->lock);
	rf_vqp_modified(releaser->vqp, &(struct rf_qp_attr){ RF_QP_STATE, RDMAFAULT_STATE_RTS });
	spin_unlock_irq(releaser->lock);
}

static void hand_over(struct rf_releaser *releaser)
{
	drain_all(releaser);
	/* A ULP that sees its failed send leaves SQE by itself. */
	wait_for_polls(releaser);
	leave_sqe(releaser);
	drain_all(releaser);
	wait_for_polls(releaser);
	if (READ_ONCE(releaser->completing))
		pr_warn_ratelimited("%s lqpn %u: completions are lost, because the ULP has not polled them\n",
				    releaser->vqp->info->link, releaser->vqp->info->lqpn);
}

/* Empties the queues for good. No rule is bound any more, so an empty queue stays empty. */
void rf_releaser_stop(struct rf_releaser *releaser, enum rf_held_policy policy)
{
	bool was_stopped;

	if (!releaser)
		return;
	mutex_lock(&releaser->mutex);
	spin_lock_irq(releaser->lock);
	was_stopped = releaser->stopped;
	releaser->stopped = true;
	spin_unlock_irq(releaser->lock);
	if (policy == RF_POST_HELD && !releaser->paused)
		hand_over(releaser);
	set_paused(releaser, true, RF_DISCARD_HELD);
	if (!was_stopped && releaser->datagram_node.next) {
		spin_lock(&datagram_lock);
		list_del_rcu(&releaser->datagram_node);
		spin_unlock(&datagram_lock);
	}
	mutex_unlock(&releaser->mutex);

	hrtimer_cancel(&releaser->timer);
	cancel_work_sync(&releaser->work);
}
