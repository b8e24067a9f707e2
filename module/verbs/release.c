// SPDX-License-Identifier: GPL-2.0
/*
 * Handing held work requests to the device. The consumer was told that they
 * were posted, so each must end in a completion unless the QP is reset or
 * destroyed.
 */
#include <linux/delay.h>
#include <linux/slab.h>

#include "common/compat.h"
#include "common/global.h"
#include "common/qp.h"
#include "ops.h"
#include "wr.h"

/* A full queue of a QP in error is being flushed, and soon has room. */
#define REPOST_TRIES 100

/* The kernel QPs that have a rule, or a fault that is not over. */
atomic_t rf_watched_qps;

static bool needs_watching(const struct rf_wr_queues *queues)
{
	const struct rf_verbs *verbs = to_verbs(queues->qp);

	return rf_hold_blocks(&queues->hold[RDMAFAULT_DIR_TX]) ||
	       rf_hold_blocks(&queues->hold[RDMAFAULT_DIR_RX]) ||
	       (!queues->stopped &&
		(!list_empty(&verbs->qp.verbs_rules.bindings) || verbs->doomed || verbs->rewrite.cq));
}

/* Under the site's lock, as is the next. */
void rf_verbs_rewatch(struct rf_wr_queues *queues)
{
	struct rf_verbs *verbs = to_verbs(queues->qp);
	bool watched = !rf_count_verbs && !verbs->qp.info.user && needs_watching(queues);

	if (watched == queues->watched)
		return;
	/* Completions may have passed unseen meanwhile. */
	if (watched)
		verbs->completed = verbs->signalled;
	queues->watched = watched;
	atomic_add_return_release(watched ? 1 : -1, &rf_watched_qps);
}

void rf_verbs_arm(struct rf_wr_queues *queues)
{
	const struct rf_qp *qp = queues->qp;
	bool failed = READ_ONCE(qp->info.state) == RDMAFAULT_STATE_ERR;
	u64 due = min(rf_hold_next_due(&queues->hold[RDMAFAULT_DIR_TX]),
		      rf_hold_next_due(&queues->hold[RDMAFAULT_DIR_RX]));

	rf_verbs_rewatch(queues);
	if (failed ? due != RF_NEVER : to_verbs(qp)->doomed)
		due = 0;
	due = min(due, queues->tick_due);
	if (due == RF_NEVER || queues->stopped || queues->paused)
		return;
	if (due)
		hrtimer_start(&queues->timer, due, HRTIMER_MODE_ABS);
	else
		queue_work(rf_wq, &queues->work);
}

static int post_one(struct rf_qp *qp, struct rf_wr *wr, enum rdmafault_dir dir)
{
	const void *bad_wr;

	return rf_call_post(&qp->dev->real, qp->ibqp, &wr->request, &bad_wr, dir);
}

/* It is too late to return an error, so a refusal fails the QP and the request is flushed. */
static void hand_over(struct rf_qp *qp, struct rf_wr *wr, enum rdmafault_dir dir)
{
	int err = post_one(qp, wr, dir), tries;

	if (err) {
		rf_move_to_error(qp);
		/* rdmavt checks keys as it takes a request, even one that it will flush. */
		if (wr->fate.action == RF_ACT_CORRUPT_LKEY)
			rf_wr_corrupt_lkey(wr);
		err = post_one(qp, wr, dir);
	}
	for (tries = 0; err == -ENOMEM && tries < REPOST_TRIES; tries++) {
		usleep_range(USEC_PER_MSEC, 2 * USEC_PER_MSEC);
		err = post_one(qp, wr, dir);
	}
	if (err)
		pr_warn_ratelimited("%s lqpn %u: the device refuses a held work request: %d\n",
				    qp->info.link, qp->info.lqpn, err);
	rf_wr_free(wr);
}

static enum rf_step next_step(struct rf_qp *qp, struct rf_wr *wr, u64 now)
{
	struct rf_verbs *verbs = to_verbs(qp);
	enum rf_step step = rf_fate_step(&wr->fate, verbs->retry_cnt, verbs->completed, now);

	if (step == RF_STEP_RESEND)
		return rf_verbs_retry(verbs, wr, now) ? RF_STEP_WAIT : RF_STEP_POST;
	/* The device will flush it, and rf_poll_cq() give that completion the status. */
	if (step == RF_STEP_FAIL_REQUEST)
		verbs->rewrite = (struct rf_rewrite){
			.wr_id = wr->request.send.wr_id,
			.cq = qp->ibqp->send_cq,
			.status = wr->fate.argument,
		};
	return step;
}

static void release_queue(struct rf_qp *qp, enum rdmafault_dir dir, bool everything)
{
	struct rf_wr_queues *queues = to_verbs(qp)->queues;
	struct rf_hold *hold = &queues->hold[dir];
	struct rf_rule_list *rules = &qp->verbs_rules;

	for (;;) {
		enum rf_step step = RF_STEP_WAIT;
		struct rf_wr *wr;
		u64 now;

		spin_lock_irq(&rules->lock);
		now = everything || READ_ONCE(qp->info.state) == RDMAFAULT_STATE_ERR ?
		      RF_NEVER : ktime_get_ns();
		wr = rf_wr_take(hold, now);
		if (wr)
			step = next_step(qp, wr, now);
		if (wr && step == RF_STEP_WAIT)
			rf_hold_put_back(hold, &wr->fate.held);
		if (step == RF_STEP_WAIT)
			rf_verbs_arm(queues);
		spin_unlock_irq(&rules->lock);

		if (step == RF_STEP_WAIT)
			return;
		if (step == RF_STEP_FAIL_QP || step == RF_STEP_FAIL_REQUEST)
			rf_move_to_error(qp);
		else if (step == RF_STEP_RAISE_EVENT)
			rf_raise_event(qp, wr->fate.argument);
		hand_over(qp, wr, dir);
		cond_resched();
	}
}

static void release(struct rf_qp *qp, bool everything)
{
	lockdep_assert_held(&to_verbs(qp)->queues->mutex);
	if (READ_ONCE(to_verbs(qp)->doomed) && READ_ONCE(qp->info.state) != RDMAFAULT_STATE_ERR &&
	    !rf_move_to_error(qp))
		WRITE_ONCE(to_verbs(qp)->doomed, false);
	release_queue(qp, RDMAFAULT_DIR_TX, everything);
	release_queue(qp, RDMAFAULT_DIR_RX, everything);
}

static void tick_if_due(struct rf_wr_queues *queues, bool qp_exists)
{
	struct rf_rule_list *rules = &queues->qp->verbs_rules;
	u64 next;

	spin_lock_irq(&rules->lock);
	if (queues->tick_due <= ktime_get_ns() && !queues->stopped) {
		queues->tick_due = RF_NEVER;
		spin_unlock_irq(&rules->lock);
		next = qp_exists ? rf_verbs_tick(queues->qp) : RF_NEVER;
		spin_lock_irq(&rules->lock);
		queues->tick_due = min(queues->tick_due, next);
	}
	spin_unlock_irq(&rules->lock);
}

static void discard(struct rf_qp *qp)
{
	struct rf_wr *wr;
	int dir;

	lockdep_assert_held(&to_verbs(qp)->queues->mutex);
	spin_lock_irq(&qp->verbs_rules.lock);
	for (dir = 0; dir < RF_DIRS; dir++)
		while ((wr = rf_wr_take(&to_verbs(qp)->queues->hold[dir], RF_NEVER)))
			rf_wr_free(wr);
	to_verbs(qp)->rewrite.cq = NULL;
	to_verbs(qp)->doomed = false;
	to_verbs(qp)->completed = to_verbs(qp)->signalled;
	rf_verbs_rewatch(to_verbs(qp)->queues);
	spin_unlock_irq(&qp->verbs_rules.lock);
}

/*
 * The ib_qp is there: rf_verbs_stop() waits for this work. But an adopted one may
 * have been inside the real destroy_qp already. That holds nothing, but has moments.
 */
static void release_due(struct work_struct *work)
{
	struct rf_wr_queues *queues = container_of(work, struct rf_wr_queues, work);
	struct rf_qp *qp = queues->qp;
	bool has_moments = READ_ONCE(queues->has_moments);
	bool in_doubt = has_moments && qp->adopted && qp->restracked;
	bool pinned = in_doubt && rf_qp_pin(qp);

	mutex_lock(&queues->mutex);
	if (!queues->paused) {
		if (has_moments)
			tick_if_due(queues, pinned || !in_doubt);
		release(qp, false);
	}
	mutex_unlock(&queues->mutex);
	if (pinned)
		rf_qp_unpin(qp);
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	queue_work(rf_wq, &container_of(timer, struct rf_wr_queues, timer)->work);
	return HRTIMER_NORESTART;
}

/* Allocates what faults need and idle QPs do without. Called before each binding. */
int rf_verbs_prepare(struct rf_qp *qp, const struct rf_rule *rule)
{
	struct rf_rule_list *rules = &qp->verbs_rules;
	struct rf_wr_queues *queues = to_verbs(qp)->queues;

	lockdep_assert_held(&rf_control_lock);
	if (!queues) {
		queues = kzalloc(sizeof(*queues), GFP_NOIO);
		if (!queues)
			return -ENOMEM;
		queues->qp = qp;
		queues->tick_due = RF_NEVER;
		mutex_init(&queues->mutex);
		INIT_WORK(&queues->work, release_due);
		rf_hrtimer_setup(&queues->timer, timer_expired, HRTIMER_MODE_ABS);
	}
	spin_lock_irq(&rules->lock);
	to_verbs(qp)->queues = queues;
	if (rule->form[RDMAFAULT_PLANE_VERBS].points & RF_AT(TIMER))
		WRITE_ONCE(queues->has_moments, true);
	spin_unlock_irq(&rules->lock);
	return 0;
}

/* After the QP's state or its rules have changed. */
void rf_verbs_kick(struct rf_qp *qp)
{
	struct rf_verbs *verbs = to_verbs(qp);

	spin_lock_irq(&verbs->qp.verbs_rules.lock);
	if (verbs->queues) {
		if (verbs->queues->has_moments)
			verbs->queues->tick_due = 0;
		rf_verbs_arm(verbs->queues);
	}
	spin_unlock_irq(&verbs->qp.verbs_rules.lock);
}

/* Lets go of what deleted rules hold. Under rf_control_lock. */
void rf_verbs_release_orphans(struct rf_verbs *verbs)
{
	int dir;

	if (!verbs->queues)
		return;
	spin_lock_irq(&verbs->qp.verbs_rules.lock);
	for (dir = 0; dir < RF_DIRS; dir++)
		rf_hold_expedite(&verbs->queues->hold[dir], rf_rule_is_active);
	rf_verbs_arm(verbs->queues);
	spin_unlock_irq(&verbs->qp.verbs_rules.lock);
}

/* Return: the QP's queues with their mutex held, or NULL if it never had any. */
static struct rf_wr_queues *lock_queues(struct rf_qp *qp)
{
	struct rf_wr_queues *queues;

	spin_lock_irq(&qp->verbs_rules.lock);
	queues = to_verbs(qp)->queues;
	spin_unlock_irq(&qp->verbs_rules.lock);
	if (queues)
		mutex_lock(&queues->mutex);
	return queues;
}

/* After a move to ERR: the drain that may follow must find all its requests before it. */
void rf_verbs_flush(struct rf_qp *qp)
{
	struct rf_wr_queues *queues = lock_queues(qp);

	if (!queues)
		return;
	release(qp, true);
	mutex_unlock(&queues->mutex);
}

/*
 * If a held send registers @mr, fails the QP and has its sends flushed. Posting it
 * is not enough: rxe and siw follow its pointer to the MR only when they run it.
 */
void rf_verbs_flush_for_mr(struct rf_qp *qp, const struct ib_mr *mr)
{
	struct rf_wr_queues *queues = lock_queues(qp);
	struct rf_held *held;

	if (!queues)
		return;
	spin_lock_irq(&qp->verbs_rules.lock);
	held = queues->hold[RDMAFAULT_DIR_TX].head;
	while (held && container_of(held, struct rf_wr, fate.held)->mr != mr)
		held = held->next;
	spin_unlock_irq(&qp->verbs_rules.lock);
	if (held) {
		rf_move_to_error(qp);
		release(qp, true);
	}
	mutex_unlock(&queues->mutex);
}

static void set_paused(struct rf_wr_queues *queues, bool paused)
{
	spin_lock_irq(&queues->qp->verbs_rules.lock);
	queues->paused = paused;
	rf_verbs_arm(queues);
	spin_unlock_irq(&queues->qp->verbs_rules.lock);
}

/* Before a move to RESET, after which a release would be refused and fail the QP. */
void rf_verbs_pause(struct rf_qp *qp)
{
	struct rf_wr_queues *queues = lock_queues(qp);

	if (!queues)
		return;
	set_paused(queues, true);
	mutex_unlock(&queues->mutex);
}

void rf_verbs_resume(struct rf_qp *qp, enum rf_held_policy fate)
{
	struct rf_wr_queues *queues = lock_queues(qp);

	if (!queues)
		return;
	if (fate == RF_DISCARD_HELD)
		discard(qp);
	set_paused(queues, false);
	mutex_unlock(&queues->mutex);
}

/* Empties the queues for good. With no rule bound, an empty queue stays empty. */
void rf_verbs_stop(struct rf_qp *qp, enum rf_held_policy fate)
{
	struct rf_wr_queues *queues = lock_queues(qp);

	if (!queues)
		return;
	spin_lock_irq(&qp->verbs_rules.lock);
	queues->stopped = true;
	spin_unlock_irq(&qp->verbs_rules.lock);
	if (fate == RF_DISCARD_HELD || queues->paused)
		discard(qp);
	else
		release(qp, true);
	mutex_unlock(&queues->mutex);

	hrtimer_cancel(&queues->timer);
	cancel_work_sync(&queues->work);
}
