// SPDX-License-Identifier: GPL-2.0
/*
 * A QP's state. The wrappers see what its owner asks for, but a device moves a
 * QP to ERR without telling anyone. So listings query it, and while somebody
 * listens for events, QPs that have shown trouble are queried until it passes.
 */
#include "compat.h"
#include "device.h"
#include "event.h"
#include "main.h"
#include "qp.h"

#define WATCH_INTERVAL (HZ / 10)

void rf_qp_set_state(struct rf_qp *qp, enum rdmafault_state state)
{
	if (xchg(&qp->info.state, state) != state)
		rf_event_state(&qp->info, false);
}

/* An iWARP QP gets to RTS inside its driver. From any context. */
void rf_qp_seen_working(struct rf_qp *qp)
{
	enum rdmafault_state known = READ_ONCE(qp->info.state);

	if (known < RDMAFAULT_STATE_RTS &&
	    cmpxchg(&qp->info.state, known, RDMAFAULT_STATE_RTS) == known)
		rf_event_state(&qp->info, false);
}

/* From any context, as is the next. */
void rf_qp_end(struct rf_qp *qp, bool failed)
{
	unsigned long flags;

	spin_lock_irqsave(&qp->verbs.site.lock, flags);
	rf_lifetime_end(&qp->lifetime, failed, ktime_get_ns());
	spin_unlock_irqrestore(&qp->verbs.site.lock, flags);
}

/* An iWARP driver also moves a QP to ERR by itself when the peer disconnects in order. */
void rf_qp_found_in_error(struct rf_qp *qp, bool certainly_failed)
{
	if (certainly_failed || qp->info.transport != RDMAFAULT_TRANSPORT_IWARP)
		rf_qp_end(qp, true);
}

/*
 * Its owner is about to drain, reset or destroy the QP, which may have failed unseen.
 * Hardware is spared the firmware command unless an experiment has selected the QP.
 */
void rf_qp_begin_teardown(struct rf_qp *qp, struct ib_qp *ibqp)
{
	if (qp->dev->real.driver_id == RDMA_DRIVER_RXE || rf_qp_tracker(qp))
		rf_qp_query_state(qp, ibqp);
	rf_qp_end(qp, false);
}

/* Its owner has initialised the QP, which matters if it had a connection before. */
void rf_qp_begin_connection(struct rf_qp *qp)
{
	struct rf_tracker *tracker = rf_qp_tracker(qp);

	spin_lock_irq(&qp->verbs.site.lock);
	if (qp->lifetime.ended && tracker) {
		spin_lock(&tracker->lock);
		rf_progress_restart(&tracker->progress);
		rf_tracker_forget_psns(tracker);
		spin_unlock(&tracker->lock);
	}
	if (qp->lifetime.ended) {
		rf_lifetime_begin(&qp->lifetime, ktime_get_ns());
		/* What the last connection left outstanding will not complete. */
		qp->verbs.completed = qp->verbs.signalled;
	}
	spin_unlock_irq(&qp->verbs.site.lock);
}

/* Return: whether the wait can be measured. @ns is 0 if nothing is outstanding. */
bool rf_qp_stalled_for(struct rf_qp *qp, u64 *ns)
{
	struct rf_verbs *verbs = &qp->verbs;
	bool measured;
	u64 since;

	spin_lock_bh(&qp->flow.site.lock);
	measured = rf_flow_sees_responses(&qp->flow);
	since = rf_flow_waiting_since(&qp->flow);
	spin_unlock_bh(&qp->flow.site.lock);
	*ns = since ? ktime_get_ns() - since : 0;

	spin_lock_irq(&verbs->site.lock);
	if (verbs->account && rf_verbs_outstanding(verbs))
		*ns = max(*ns, jiffies64_to_nsecs((u32)jiffies - verbs->waiting_since));
	if (qp->lifetime.ended)
		*ns = 0;
	spin_unlock_irq(&verbs->site.lock);
	return qp->info.type == RDMAFAULT_QPT_RC &&
	       (measured || (verbs->account && !verbs->polled_on_demand));
}

/* rxe answers every query with the PSNs that it has reached. */
static void note_use(struct rf_qp *qp, enum rdmafault_dir dir, u32 psn)
{
	u32 first = READ_ONCE(qp->attrs.first_psns[dir]);

	if (first && first != (psn & RF_PSN_MASK) + 1)
		WRITE_ONCE(qp->used, true);
}

/* The caller keeps @ibqp from being destroyed. */
void rf_qp_query_state(struct rf_qp *qp, struct ib_qp *ibqp)
{
	enum rdmafault_state known = READ_ONCE(qp->info.state), found;
	struct ib_qp_init_attr init = {};
	struct ib_qp_attr attr = {};

	if (known == RDMAFAULT_STATE_ERR || ib_query_qp(ibqp, &attr, IB_QP_STATE, &init))
		return;
	found = (enum rdmafault_state)attr.qp_state;
	note_use(qp, RDMAFAULT_DIR_TX, attr.sq_psn);
	note_use(qp, RDMAFAULT_DIR_RX, attr.rq_psn);
	/* Devices go no other way by themselves, except in iWARP's own connect. */
	if (found != RDMAFAULT_STATE_ERR && found != RDMAFAULT_STATE_SQE &&
	    (found != RDMAFAULT_STATE_RTS || qp->info.transport != RDMAFAULT_TRANSPORT_IWARP))
		return;
	/* A modify_qp that came in between knows better. */
	if (found == known || cmpxchg(&qp->info.state, known, found) != known)
		return;
	if (found == RDMAFAULT_STATE_ERR)
		rf_qp_found_in_error(qp, READ_ONCE(qp->verbs.site.injected));
	rf_event_state(&qp->info, false);
	rf_verbs_kick(&qp->verbs);
}

void rf_qp_refresh_state(struct rf_qp *qp)
{
	struct ib_qp *ibqp = rf_qp_pin(qp);

	if (!ibqp)
		return;
	rf_qp_query_state(qp, ibqp);
	rf_qp_unpin(qp);
}

static void watch_suspects(struct work_struct *work)
{
	struct rf_qp *qp;
	u64 id;

	for (id = 0; (qp = rf_qp_get_from(id)); rf_qp_put(qp)) {
		id = qp->info.id + 1;
		cond_resched();
		if (!READ_ONCE(qp->flow.site.suspect) && !READ_ONCE(qp->verbs.site.suspect))
			continue;
		WRITE_ONCE(qp->flow.site.suspect, false);
		WRITE_ONCE(qp->verbs.site.suspect, false);

		rf_qp_refresh_state(qp);
		if (!READ_ONCE(qp->closed) && READ_ONCE(qp->info.state) == RDMAFAULT_STATE_RTS &&
		    rf_flow_awaits_response(&qp->flow))
			rf_qp_suspect(&qp->flow.site);
	}
}

static DECLARE_DELAYED_WORK(watch_work, watch_suspects);

/* From any context. */
void rf_qp_suspect(struct rf_site *site)
{
	if (READ_ONCE(site->suspect) || site->info->in_line || !rf_event_wanted())
		return;
	WRITE_ONCE(site->suspect, true);
	/* Not rf_wq: a driver's query may wait for work that cannot reclaim memory. */
	queue_delayed_work(system_dfl_wq, &watch_work, WATCH_INTERVAL);
}

void rf_qp_stop_watching(void)
{
	cancel_delayed_work_sync(&watch_work);
}
