// SPDX-License-Identifier: GPL-2.0
/* Raising the asynchronous events of a QP, as a driver would. */
#include "async.h"
#include "cm.h"
#include "common/ruleset.h"
#include "qp.h"

static_assert(IB_EVENT_CQ_ERR == 0 && IB_EVENT_GID_CHANGE == RF_CM_ADDR_ERROR - 1);

/* The caller holds the releaser's mutex, which keeps the ib_qp, and so its CQs and SRQ. */
void rf_raise_event(struct rf_qp *qp, u32 type)
{
	struct ib_event event = { .device = qp->ibqp->device, .event = type };
	struct ib_qp *ibqp = qp->ibqp;

	switch (rf_async_events[type].scope) {
	case RF_OF_QP:
		event.element.qp = ibqp;
		if (ibqp->event_handler)
			ibqp->event_handler(&event, ibqp->qp_context);
		break;
	case RF_OF_CQ:
		event.element.cq = ibqp->send_cq;
		ibqp->send_cq->event_handler(&event, ibqp->send_cq->cq_context);
		break;
	case RF_OF_SRQ:
		event.element.srq = ibqp->srq;
		ibqp->srq->event_handler(&event, ibqp->srq->srq_context);
		break;
	case RF_OF_LINK:
		rf_raise_link_event(qp->dev, qp->info.port, type);
		break;
	case RF_OF_CM_ID:
		rf_cm_raise(qp->dev, qp->info.port, qp, type);
		break;
	}
}

bool rf_side_claim_link(struct rf_vqp *vqp, const struct rf_binding *binding, u64 window)
{
	/* It guards each rule's links_raised, and link_window with it. */
	static DEFINE_SPINLOCK(lock);
	const struct rf_qp *qp = rf_vqp_qp(vqp);
	u32 link = (qp->dev->ibdev->index * 4 + qp->info.port) % RF_LINK_BITS;
	struct rf_rule_entry *entry = binding->entry;
	bool raised;

	spin_lock(&lock);
	if (window > entry->link_window) {
		entry->link_window = window;
		bitmap_zero(entry->links_raised, RF_LINK_BITS);
	}
	raised = __test_and_set_bit(link, entry->links_raised);
	spin_unlock(&lock);
	return !raised;
}
