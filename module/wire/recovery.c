// SPDX-License-Identifier: GPL-2.0
/*
 * The guard leaves with the module, but a fault endangers an rxe requester until the requests that
 * it disturbed have been sent again and answered. Unloading therefore waits for the guarded QPs.
 */
#include <linux/delay.h>

#include "common/qp_state.h"
#include "pkt_ctx.h"
#include "plane.h"

/* Duplicates and their responses get this long to pass through rxe's queues. */
#define SETTLE_NS (200 * NSEC_PER_MSEC)
/* A QP that makes no progress for two ACK timeouts and this long has a trouble of its own. */
#define PATIENCE_NS NSEC_PER_SEC
#define LONGEST_WAIT_NS (60ULL * NSEC_PER_SEC)
#define POLL_MS 10

enum progress {
	RECOVERING,
	OVER,		/* The QP has recovered, or waiting will not help it. */
	STRANDED,	/* It awaits data, and will retransmit only when the guard has gone. */
};

struct recovery {
	u64 began;	/* The last fault ended at this time. */
	u32 high;	/* If @marked, no fault has touched this PSN or a later one. */
	bool marked;
};

static enum progress judge(const struct rf_flow *flow, struct recovery *recovery, u64 now)
{
	const struct rf_requester *req = flow->history ? &flow->history->retx.requester : NULL;
	u64 timeout = rf_ack_timeout_ns(flow->attrs.timeout), since = recovery->began, quiet;
	bool resends_in_time = timeout < LONGEST_WAIT_NS;
	bool outstanding;

	lockdep_assert_held(&flow->qp.wire_rules.lock);
	if (!resends_in_time)
		timeout = 0;
	if (req && req->started && !recovery->marked) {
		recovery->high = req->high;
		recovery->marked = true;
	}
	outstanding = recovery->marked && rf_psn_diff(req->acked, recovery->high) < 0;
	/*
	 * rxe discards responses while it retransmits. If a fault then took the repeated response,
	 * only the ACK timeout shows that rxe still waits.
	 */
	quiet = flow->resent_at;
	if (quiet && quiet < since)
		quiet += timeout;
	if (!outstanding && now > max(quiet, since) + SETTLE_NS)
		return OVER;

	if (outstanding)
		since = max(since, req->waiting_since);
	if (now < since + 2 * timeout + PATIENCE_NS && now < recovery->began + LONGEST_WAIT_NS)
		return RECOVERING;
	return outstanding && !resends_in_time && req->reads_count && !req->rnr.present &&
	       now >= since + PATIENCE_NS ? STRANDED : OVER;
}

/* The QP is pinned only for a moment, so that its owner can destroy it during the wait. */
static bool is_recovering(struct rf_qp *qp, struct recovery *recovery)
{
	enum progress progress;

	if (!rf_qp_pin(qp))
		return false;
	rf_qp_query_state(qp, qp->ibqp);
	spin_lock_bh(&qp->wire_rules.lock);
	progress = judge(to_flow(qp), recovery, ktime_get_ns());
	spin_unlock_bh(&qp->wire_rules.lock);
	if (READ_ONCE(qp->info.state) != RDMAFAULT_STATE_RTS &&
	    READ_ONCE(qp->info.state) != RDMAFAULT_STATE_SQD)
		progress = OVER;
	if (progress == STRANDED) {
		pr_notice("%s: QP %u is moved to ERR: its ACK timeout is too long to wait for\n",
			  qp->dev->name, qp->info.lqpn);
		rf_rxe_fail_qp(qp);
	}
	rf_qp_unpin(qp);
	return progress == RECOVERING;
}

/* Call this when no rule or profile is left, and while the hooks remain. */
void rf_wire_wait_for_recovery(void)
{
	struct rf_tap *tap;
	struct rf_qp *qp;
	u64 began;

	mutex_lock(&rf_control_lock);
	list_for_each_entry(tap, &rf_taps, node)
		rf_tap_wait_for_release(tap);
	mutex_unlock(&rf_control_lock);

	began = ktime_get_ns();
	rf_for_each_qp_unlocked(qp) {
		struct recovery recovery = { .began = began };

		while (qp->dev && READ_ONCE(to_flow(qp)->guarded) && is_recovering(qp, &recovery))
			msleep(POLL_MS);
	}
}
