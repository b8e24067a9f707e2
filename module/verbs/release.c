// SPDX-License-Identifier: GPL-2.0
/*
 * Handing held work requests to the device. The consumer was told that they
 * were posted, so each must end in a completion unless the QP is reset or
 * destroyed.
 */
#include <linux/delay.h>
#include <linux/slab.h>

#include "../compat.h"
#include "../main.h"
#include "../qp.h"
#include "ops.h"

/* A full queue of a QP in error is being flushed, and soon has room. */
#define REPOST_TRIES 100

/* Under the site's lock. */
void rf_verbs_arm(struct rf_wr_queues *queues)
{
	u64 due = min(rf_hold_next_due(&queues->hold[RDMAFAULT_DIR_TX]),
		      rf_hold_next_due(&queues->hold[RDMAFAULT_DIR_RX]));

	if (due == RF_NEVER || queues->stopped || queues->paused)
		return;
	if (!due || READ_ONCE(queues->qp->subject.state) == RDMAFAULT_STATE_ERR)
		queue_work(rf_wq, &queues->work);
	else
		hrtimer_start(&queues->timer, due, HRTIMER_MODE_ABS);
}

/* Not through the wrapper, which would wait for the mutex that we hold. */
static void move_to_error(struct rf_qp *qp)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	if (!qp->dev->real.modify_qp(qp->ibqp, &attr, IB_QP_STATE, NULL))
		rf_qp_set_state(qp, RDMAFAULT_STATE_ERR);
}

static int post_one(struct rf_qp *qp, struct rf_wr *wr, enum rdmafault_dir dir)
{
	const struct ib_send_wr *bad_send;
	const struct ib_recv_wr *bad_recv;

	if (dir == RDMAFAULT_DIR_TX)
		return qp->dev->real.post_send(qp->ibqp, &wr->request.send, &bad_send);
	return qp->dev->real.post_recv(qp->ibqp, &wr->request.recv, &bad_recv);
}

/* It is too late to return an error, so a refusal fails the QP and the request is flushed. */
static void hand_over(struct rf_qp *qp, struct rf_wr *wr, enum rdmafault_dir dir)
{
	int err = post_one(qp, wr, dir), tries;

	if (err) {
		move_to_error(qp);
		err = post_one(qp, wr, dir);
	}
	for (tries = 0; err == -ENOMEM && tries < REPOST_TRIES; tries++) {
		usleep_range(USEC_PER_MSEC, 2 * USEC_PER_MSEC);
		err = post_one(qp, wr, dir);
	}
	if (err)
		pr_warn_ratelimited("%s lqpn %u: the device refuses a held work request: %d\n",
				    qp->subject.link, qp->subject.lqpn, err);
	rf_wr_free(wr);
}

enum next_step { POST, HOLD_AGAIN, EXCEED_RETRIES };

/* A due time of 0 is that of a request whose rule has been deleted: it is let off. */
static enum next_step next_step(struct rf_qp *qp, struct rf_wr *wr, u64 now)
{
	struct rf_verbs *verbs = &qp->verbs;

	if (!wr->dropped || now == RF_NEVER || !wr->held.due)
		return POST;
	if (wr->drops <= verbs->retry_cnt)
		return rf_verbs_retry(verbs, wr, now) ? HOLD_AGAIN : POST;
	verbs->rewrite = (struct rf_rewrite){
		.wr_id = wr->request.send.wr_id,
		.cq = qp->ibqp->send_cq,
		.status = IB_WC_RETRY_EXC_ERR,
	};
	return EXCEED_RETRIES;
}

static void release_queue(struct rf_qp *qp, enum rdmafault_dir dir, bool everything)
{
	struct rf_wr_queues *queues = qp->verbs.queues;
	struct rf_hold *hold = &queues->hold[dir];
	struct rf_site *site = &qp->verbs.site;

	for (;;) {
		enum next_step step = HOLD_AGAIN;
		struct rf_held *held;
		u64 now;

		spin_lock_irq(&site->lock);
		now = everything || READ_ONCE(qp->subject.state) == RDMAFAULT_STATE_ERR ?
		      RF_NEVER : ktime_get_ns();
		held = rf_hold_take(hold, now);
		if (held)
			step = next_step(qp, container_of(held, struct rf_wr, held), now);
		if (held && step == HOLD_AGAIN)
			rf_hold_put_back(hold, held);
		if (step == HOLD_AGAIN)
			rf_verbs_arm(queues);
		spin_unlock_irq(&site->lock);
		if (step == HOLD_AGAIN)
			return;

		/* The device flushes it, and rf_poll_cq() gives that completion its status. */
		if (step == EXCEED_RETRIES)
			move_to_error(qp);
		hand_over(qp, container_of(held, struct rf_wr, held), dir);
		cond_resched();
	}
}

static void release(struct rf_qp *qp, bool everything)
{
	lockdep_assert_held(&qp->verbs.queues->mutex);
	release_queue(qp, RDMAFAULT_DIR_TX, everything);
	release_queue(qp, RDMAFAULT_DIR_RX, everything);
}

static void discard(struct rf_qp *qp)
{
	struct rf_held *held;
	int dir;

	lockdep_assert_held(&qp->verbs.queues->mutex);
	spin_lock_irq(&qp->verbs.site.lock);
	for (dir = 0; dir < RF_DIRS; dir++)
		while ((held = rf_hold_take(&qp->verbs.queues->hold[dir], RF_NEVER)))
			rf_wr_free(container_of(held, struct rf_wr, held));
	qp->verbs.rewrite.cq = NULL;
	spin_unlock_irq(&qp->verbs.site.lock);
}

/* The ib_qp is there: rf_verbs_stop() waits for this work. */
static void release_due(struct work_struct *work)
{
	struct rf_wr_queues *queues = container_of(work, struct rf_wr_queues, work);

	mutex_lock(&queues->mutex);
	if (!queues->paused)
		release(queues->qp, false);
	mutex_unlock(&queues->mutex);
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	queue_work(rf_wq, &container_of(timer, struct rf_wr_queues, timer)->work);
	return HRTIMER_NORESTART;
}

int rf_verbs_prepare(struct rf_site *site)
{
	struct rf_qp *qp = container_of(site, struct rf_qp, verbs.site);
	struct rf_wr_queues *queues;

	lockdep_assert_held(&rf_control_lock);
	if (qp->verbs.queues || qp->subject.user)
		return 0;
	queues = kzalloc(sizeof(*queues), GFP_NOIO);
	if (!queues)
		return -ENOMEM;
	queues->qp = qp;
	mutex_init(&queues->mutex);
	INIT_WORK(&queues->work, release_due);
	rf_hrtimer_setup(&queues->timer, timer_expired, HRTIMER_MODE_ABS);

	spin_lock_irq(&site->lock);
	WRITE_ONCE(qp->verbs.queues, queues);
	spin_unlock_irq(&site->lock);
	return 0;
}

/* After the QP was found in error. */
void rf_verbs_kick(struct rf_verbs *verbs)
{
	spin_lock_irq(&verbs->site.lock);
	if (verbs->queues)
		rf_verbs_arm(verbs->queues);
	spin_unlock_irq(&verbs->site.lock);
}

/* Lets go of what deleted rules hold. Under rf_control_lock. */
void rf_verbs_release_orphans(struct rf_verbs *verbs)
{
	int dir;

	if (!verbs->queues)
		return;
	spin_lock_irq(&verbs->site.lock);
	for (dir = 0; dir < RF_DIRS; dir++)
		rf_hold_expedite(&verbs->queues->hold[dir], rf_rule_lives);
	rf_verbs_arm(verbs->queues);
	spin_unlock_irq(&verbs->site.lock);
}

/* Return: the QP's queues with their mutex held, or NULL if it never had any. */
static struct rf_wr_queues *lock_queues(struct rf_qp *qp)
{
	struct rf_wr_queues *queues;

	spin_lock_irq(&qp->verbs.site.lock);
	queues = qp->verbs.queues;
	spin_unlock_irq(&qp->verbs.site.lock);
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

static void set_paused(struct rf_wr_queues *queues, bool paused)
{
	spin_lock_irq(&queues->qp->verbs.site.lock);
	queues->paused = paused;
	rf_verbs_arm(queues);
	spin_unlock_irq(&queues->qp->verbs.site.lock);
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

void rf_verbs_resume(struct rf_qp *qp, enum rf_held_fate fate)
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
void rf_verbs_stop(struct rf_qp *qp, enum rf_held_fate fate)
{
	struct rf_wr_queues *queues = lock_queues(qp);

	if (!queues)
		return;
	spin_lock_irq(&qp->verbs.site.lock);
	queues->stopped = true;
	spin_unlock_irq(&qp->verbs.site.lock);
	if (fate == RF_DISCARD_HELD || queues->paused)
		discard(qp);
	else
		release(qp, true);
	mutex_unlock(&queues->mutex);

	hrtimer_cancel(&queues->timer);
	cancel_work_sync(&queues->work);
}
