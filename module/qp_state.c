// SPDX-License-Identifier: GPL-2.0
/*
 * A QP's state. The wrappers see what its owner asks for, but a device moves a
 * QP to ERR without telling anyone. So listings query it, and while somebody
 * listens for events, QPs that have shown trouble are queried until it passes.
 */
#include "compat.h"
#include "event.h"
#include "main.h"
#include "qp.h"

#define WATCH_INTERVAL (HZ / 10)

void rf_qp_set_state(struct rf_qp *qp, enum rdmafault_state state)
{
	if (xchg(&qp->subject.state, state) != state)
		rf_event_state(&qp->subject, false);
}

/* An iWARP QP gets to RTS inside its driver. From any context. */
void rf_qp_seen_working(struct rf_qp *qp)
{
	enum rdmafault_state known = READ_ONCE(qp->subject.state);

	if (known < RDMAFAULT_STATE_RTS &&
	    cmpxchg(&qp->subject.state, known, RDMAFAULT_STATE_RTS) == known)
		rf_event_state(&qp->subject, false);
}

/* The caller keeps @ibqp from being destroyed. */
void rf_qp_query_state(struct rf_qp *qp, struct ib_qp *ibqp)
{
	enum rdmafault_state known = READ_ONCE(qp->subject.state), found;
	struct ib_qp_init_attr init = {};
	struct ib_qp_attr attr = {};

	if (known == RDMAFAULT_STATE_ERR || ib_query_qp(ibqp, &attr, IB_QP_STATE, &init))
		return;
	found = (enum rdmafault_state)attr.qp_state;
	/* Devices go no other way by themselves, except in iWARP's own connect. */
	if (found != RDMAFAULT_STATE_ERR && found != RDMAFAULT_STATE_SQE &&
	    (found != RDMAFAULT_STATE_RTS || qp->subject.transport != RDMAFAULT_TRANSPORT_IWARP))
		return;
	/* A modify_qp that came in between knows better. */
	if (found == known || cmpxchg(&qp->subject.state, known, found) != known)
		return;
	rf_event_state(&qp->subject, false);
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
		id = qp->subject.id + 1;
		cond_resched();
		if (!READ_ONCE(qp->flow.site.suspect) && !READ_ONCE(qp->verbs.site.suspect))
			continue;
		WRITE_ONCE(qp->flow.site.suspect, false);
		WRITE_ONCE(qp->verbs.site.suspect, false);

		rf_qp_refresh_state(qp);
		if (!READ_ONCE(qp->closed) && READ_ONCE(qp->subject.state) == RDMAFAULT_STATE_RTS &&
		    rf_flow_awaits_response(&qp->flow))
			rf_qp_suspect(&qp->flow.site);
	}
}

static DECLARE_DELAYED_WORK(watch_work, watch_suspects);

/* From any context. */
void rf_qp_suspect(struct rf_site *site)
{
	if (READ_ONCE(site->suspect) || site->subject->in_line || !rf_event_wanted())
		return;
	WRITE_ONCE(site->suspect, true);
	/* Not rf_wq: a driver's query may wait for work that cannot reclaim memory. */
	queue_delayed_work(system_dfl_wq, &watch_work, WATCH_INTERVAL);
}

void rf_qp_stop_watching(void)
{
	cancel_delayed_work_sync(&watch_work);
}
