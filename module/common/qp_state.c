// SPDX-License-Identifier: GPL-2.0
/*
 * The state of a QP. The wrappers see the changes that its owner asks for, but a device moves a QP
 * to ERR without notice. Listings therefore query it: see qp_refresh.c. While somebody listens for
 * events, a QP that has had a fault or an error is also queried until it has recovered.
 */
#include "compat.h"
#include "event.h"
#include "qp_state.h"

#define QUERY_INTERVAL (HZ / 10)
/* After a NAK or an error completion, the device may take this long to fail the QP. */
#define FAILURE_DELAY_NS NSEC_PER_SEC

void rf_qp_set_state(struct rf_qp *qp, enum rdmafault_state state)
{
	if (xchg(&qp->info.state, state) != state)
		rf_event_state(&qp->info, false);
}

/* An iWARP QP reaches RTS inside its driver, so a successful completion is the first sign. */
void rf_qp_assume_rts(struct rf_qp *qp)
{
	enum rdmafault_state known = READ_ONCE(qp->info.state);

	if (known < RDMAFAULT_STATE_RTS &&
	    cmpxchg(&qp->info.state, known, RDMAFAULT_STATE_RTS) == known)
		rf_event_state(&qp->info, false);
}

void rf_qp_end_lifetime(struct rf_qp *qp, bool failed)
{
	unsigned long flags;

	spin_lock_irqsave(&qp->verbs_rules.lock, flags);
	rf_lifetime_end(&qp->lifetime, failed, ktime_get_ns());
	spin_unlock_irqrestore(&qp->verbs_rules.lock, flags);
}

/* An iWARP driver also moves a QP to ERR by itself when the peer disconnects in order. */
void rf_qp_note_error(struct rf_qp *qp, bool certainly_failed)
{
	if (certainly_failed || qp->info.transport != RDMAFAULT_TRANSPORT_IWARP)
		rf_qp_end_lifetime(qp, true);
}

/*
 * The owner is about to drain, reset or destroy the QP, which may have failed unnoticed. On
 * hardware a query is a firmware command, so it is made only if a timed rule has selected the QP.
 */
void rf_qp_begin_teardown(struct rf_qp *qp, struct ib_qp *ibqp)
{
	if (qp->dev->real.driver_id == RDMA_DRIVER_RXE || rf_qp_tracker(qp))
		rf_qp_query_state(qp, ibqp);
	rf_qp_end_lifetime(qp, false);
}

/* rxe answers every query with its current PSNs, which show whether the QP has had traffic. */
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

	WRITE_ONCE(qp->queried, ktime_get_ns());
	/* Our wrapper of this op shows the owner a state that the device may not be in. */
	if (known == RDMAFAULT_STATE_ERR || !qp->dev->real.query_qp ||
	    qp->dev->real.query_qp(ibqp, &attr, IB_QP_STATE, &init))
		return;
	found = (enum rdmafault_state)attr.qp_state;
	note_use(qp, RDMAFAULT_DIR_TX, attr.sq_psn);
	note_use(qp, RDMAFAULT_DIR_RX, attr.rq_psn);
	/* A device makes no other transition by itself, except that iWARP connects. */
	if (found != RDMAFAULT_STATE_ERR && found != RDMAFAULT_STATE_SQE &&
	    (found != RDMAFAULT_STATE_RTS || qp->info.transport != RDMAFAULT_TRANSPORT_IWARP))
		return;
	/* If modify_qp has set the state meanwhile, that state is the newer one. */
	if (found == known || cmpxchg(&qp->info.state, known, found) != known)
		return;
	if (found == RDMAFAULT_STATE_ERR)
		rf_qp_note_error(qp, READ_ONCE(qp->verbs_rules.injected));
	rf_event_state(&qp->info, false);
	rf_planes_call(qp_changed, qp);
}

void rf_qp_refresh_state(struct rf_qp *qp)
{
	struct ib_qp *ibqp = rf_qp_pin(qp);

	if (!ibqp)
		return;
	rf_qp_query_state(qp, ibqp);
	rf_qp_unpin(qp);
}

static void query_pending_qps(struct work_struct *work);
static DECLARE_DELAYED_WORK(query_work, query_pending_qps);
static LLIST_HEAD(pending_qps);

static void query_for_listeners(struct rf_qp *qp)
{
	if (atomic_read(&qp->query_pending) || qp->info.in_line || !rf_event_has_listeners())
		return;
	/* A hook may still see a QP that is about to be freed. */
	if (atomic_xchg(&qp->query_pending, true) || !kref_get_unless_zero(&qp->ref))
		return;
	llist_add(&qp->query_node, &pending_qps);
	/* rf_wq cannot be used: a driver's query may wait for work that lacks WQ_MEM_RECLAIM. */
	queue_delayed_work(system_dfl_wq, &query_work, QUERY_INTERVAL);
}

static void query_pending_qps(struct work_struct *work)
{
	struct llist_node *batch = llist_reverse_order(llist_del_all(&pending_qps));
	struct rf_qp *qp, *next;

	llist_for_each_entry_safe(qp, next, batch, query_node) {
		/* From here on, the QP's node may be used again. */
		atomic_set_release(&qp->query_pending, false);
		rf_qp_refresh_state(qp);
		if (!READ_ONCE(qp->closed) && READ_ONCE(qp->info.state) == RDMAFAULT_STATE_RTS &&
		    rf_wire_plane->qp_awaits_response(qp))
			query_for_listeners(qp);
		rf_qp_put(qp);
		cond_resched();
	}
}

/* The QP may fail without notice, so its state is queried soon, and by the next listing. */
void rf_qp_schedule_query(struct rf_rule_list *rules)
{
	struct rf_qp *qp = rf_rule_list_qp(rules);

	WRITE_ONCE(qp->may_fail_until, ktime_get_ns() + FAILURE_DELAY_NS);
	query_for_listeners(qp);
}

/* Call this once all QPs have been closed. */
void rf_qp_cancel_queries(void)
{
	struct rf_qp *qp, *next;

	cancel_delayed_work_sync(&query_work);
	llist_for_each_entry_safe(qp, next, llist_del_all(&pending_qps), query_node)
		rf_qp_put(qp);
}

/* Counts and reports a fault. Call it only once no limit can prevent the fault any more. */
void rf_qp_record_fault(struct rf_rule_list *rules, struct rf_binding *binding,
			const struct rf_item *item)
{
	lockdep_assert_held(&rules->lock);
	rules->injected++;
	rf_planes_call(note_fault, rf_rule_list_qp(rules), rules->plane, binding->entry, item);
	rf_rule_entry_record(binding->entry, rules->info, rules->plane, item);
	query_for_listeners(rf_rule_list_qp(rules));
}
