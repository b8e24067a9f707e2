// SPDX-License-Identifier: GPL-2.0
/*
 * When an RC QP connects on a link with a profile, the NIC takes over its timers: rxe is given no
 * ACK timeout and no retries. rxe gets the QP's own values back when the profile or the module
 * goes. The rxe of Linux 6.1 cannot take them while the QP is in use, so there the QP keeps the
 * NIC, and keeps the module loaded.
 */
#include <linux/module.h>

#include "common/qp_attr.h"
#include "nic.h"
#include "plane.h"

#define TIMER_ATTRS (IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY)
/* rxe ignores a response that lies this far behind its window. */
#define STALE_PSNS 0x400000
#define FAILURE_WAIT HZ

/* It is held around rxe's modify_qp, so that no QP is taken over while its link is handed back. */
static DEFINE_MUTEX(takeover_lock);

static int modify_rxe(struct rf_qp *qp, struct ib_qp_attr attr, int mask, struct ib_udata *udata)
{
	return qp->dev->real.modify_qp(qp->ibqp, &attr, mask, udata);
}

/* The caller has pinned the QP. */
void rf_rxe_fail_qp(struct rf_qp *qp)
{
	modify_rxe(qp, (struct ib_qp_attr){ .qp_state = IB_QPS_ERR }, IB_QP_STATE, NULL);
}

/* The hooks read rf_qp.timers_taken under either lock. */
static void lock_qp(struct rf_nic_qp *nqp)
	__acquires(&nqp->flow->qp.wire_rules.lock) __acquires(&nqp->nic->lock)
{
	spin_lock_bh(&nqp->flow->qp.wire_rules.lock);
	spin_lock(&nqp->nic->lock);
}

static void unlock_qp(struct rf_nic_qp *nqp)
	__releases(&nqp->nic->lock) __releases(&nqp->flow->qp.wire_rules.lock)
{
	spin_unlock(&nqp->nic->lock);
	spin_unlock_bh(&nqp->flow->qp.wire_rules.lock);
}

/* An rxe that refuses also logs a line, so each device is asked only once. */
static bool takes_timers_back(struct rf_qp *qp)
{
	struct rf_nic *nic = qp->dev->nic;

	lockdep_assert_held(&takeover_lock);
	if (!nic->asked_rxe)
		nic->rxe_takes_timers = !modify_rxe(qp, (struct ib_qp_attr){}, IB_QP_TIMEOUT, NULL);
	nic->asked_rxe = true;
	return nic->rxe_takes_timers;
}

static int take_over(struct rf_qp *qp, const struct rf_nic_profile *profile)
{
	bool pins = !takes_timers_back(qp);
	struct rf_nic_qp *nqp;

	spin_lock_bh(&qp->wire_rules.lock);
	nqp = rf_flow_start_history(to_flow(qp)) ? rf_nic_qp_get(qp->dev->nic, to_flow(qp)) : NULL;
	spin_unlock_bh(&qp->wire_rules.lock);
	if (!nqp)
		return -ENOMEM;
	/* If the module is being unloaded, the QP keeps rxe's timers. */
	if (pins && !try_module_get(THIS_MODULE))
		return 0;
	lock_qp(nqp);
	nqp->window = (struct rf_window){ profile };
	nqp->dcqcn = (struct rf_dcqcn){};
	nqp->failed = false;
	nqp->pins_module = pins;
	WRITE_ONCE(qp->timers_taken, true);
	unlock_qp(nqp);
	return 0;
}

/* The caller has locked the QP. Its wrapper or its work keeps the module's code in place. */
static void end_takeover(struct rf_nic_qp *nqp)
{
	rf_nic_trim_window(nqp, true);
	rf_flow_set_in_nic_since(nqp->flow, 0);
	WRITE_ONCE(nqp->flow->qp.timers_taken, false);
	WRITE_ONCE(nqp->must_fail, false);
	if (nqp->pins_module)
		module_put(THIS_MODULE);
	nqp->pins_module = false;
}

static void release(struct rf_qp *qp)
{
	struct rf_nic_qp *nqp = rf_flow_nic_qp(to_flow(qp));

	if (!nqp)
		return;
	lock_qp(nqp);
	end_takeover(nqp);
	unlock_qp(nqp);
}

static void set_timers(struct rf_nic_qp *nqp, const struct ib_qp_attr *attr, int mask)
{
	lock_qp(nqp);
	if (mask & IB_QP_TIMEOUT)
		nqp->window.timeout = attr->timeout;
	if (mask & IB_QP_RETRY_CNT)
		nqp->window.retry_cnt = attr->retry_cnt & 7;
	if (mask & IB_QP_RNR_RETRY)
		nqp->window.rnr_retry = attr->rnr_retry & 7;
	unlock_qp(nqp);
}

/* Return: the profile if this call connects a QP whose packets pass the NIC, or else NULL. */
static const struct rf_nic_profile *profile_to_take(struct rf_qp *qp, const struct ib_qp_attr *attr,
						    int mask)
{
	const struct rf_nic_profile *profile = NULL;

	if (!(mask & IB_QP_STATE) || attr->qp_state != IB_QPS_RTS || qp->timers_taken)
		return NULL;
	mutex_lock(&rf_control_lock);
	if (qp->info.state == RDMAFAULT_STATE_RTR && to_flow(qp)->attached && !qp->closing &&
	    !qp->dev->leaving)
		profile = qp->dev->settings.profile;
	mutex_unlock(&rf_control_lock);
	return profile;
}

static int modify_with_nic(struct rf_qp *qp, const struct ib_qp_attr *attr, int mask,
			   struct ib_udata *udata)
{
	const struct rf_nic_profile *profile = profile_to_take(qp, attr, mask);
	int err = profile ? take_over(qp, profile) : 0;
	struct ib_qp_attr for_rxe = *attr;

	/* A timeout that is out of range stays, so that rxe refuses it. */
	if (qp->timers_taken && !(mask & IB_QP_TIMEOUT && attr->timeout > 31)) {
		for_rxe.timeout = 0;
		for_rxe.retry_cnt = 0;
		for_rxe.rnr_retry = 0;
	}
	err = err ?: modify_rxe(qp, for_rxe, mask, udata);
	if (err ? !!profile : mask & IB_QP_STATE && attr->qp_state == IB_QPS_RESET)
		release(qp);
	else if (!err && qp->timers_taken)
		set_timers(to_flow(qp)->nic_qp, attr, mask);
	return err;
}

int rf_nic_modify_qp(struct rf_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	int err;

	/* This pairs with rf_wire_prepare_profile(). */
	if (qp->info.type != RDMAFAULT_QPT_RC || !smp_load_acquire(&qp->dev->nic))
		return qp->dev->real.modify_qp(qp->ibqp, attr, mask, udata);
	mutex_lock(&takeover_lock);
	err = modify_with_nic(qp, attr, mask, udata);
	mutex_unlock(&takeover_lock);
	return err;
}

/* A QP in error retransmits nothing. rxe's destroy_qp waits for the packets that pin the QP. */
void rf_nic_qp_changed(struct rf_qp *qp)
{
	struct rf_nic_qp *nqp = rf_flow_nic_qp(to_flow(qp));
	struct sk_buff *skb;

	if (!nqp)
		return;
	spin_lock_bh(&nqp->nic->lock);
	if (READ_ONCE(qp->info.state) == RDMAFAULT_STATE_ERR)
		rf_nic_stop_requests(nqp);
	if (READ_ONCE(qp->destroying))
		skb_queue_walk(&nqp->once, skb)
			skb_orphan(skb);
	spin_unlock_bh(&nqp->nic->lock);
}

/* The packets that wait to be transmitted once stay, because the QP's owner takes them as sent. */
void rf_nic_qp_stop(struct rf_qp *qp, enum rf_held_policy policy)
{
	release(qp);
}

/*
 * rxe starts its ACK timer only when it sends or receives, so it is given a response that it
 * ignores. The requests that the NIC has never transmitted still leave, and rxe resends the rest.
 */
static void return_window(struct rf_nic_qp *nqp)
{
	struct rf_window *window = &nqp->window;
	struct rf_request *request;

	if (!window->oldest)
		return;
	rf_nic_tell_rxe(nqp, RF_OPCODE_READ_RESPONSE_ONLY, RF_SYNDROME_ACK,
			rf_psn_add(window->acked, -STALE_PSNS));
	while (window->oldest && rf_psn_diff(window->oldest->psn, window->high) < 0)
		rf_nic_free_request(rf_window_take(window, true));
	while ((request = rf_window_take(window, true)))
		__skb_queue_tail(&nqp->once, rf_request_skb(request));
	rf_nic_schedule(nqp, true, ktime_get_ns());
}

static void hand_back(struct rf_qp *qp)
{
	struct rf_nic_qp *nqp = to_flow(qp)->nic_qp;
	struct rf_flow *flow = to_flow(qp);
	struct ib_qp_attr attr = {
		.timeout = nqp->window.timeout,
		.retry_cnt = nqp->window.retry_cnt,
		.rnr_retry = nqp->window.rnr_retry,
	};

	if (READ_ONCE(nqp->must_fail))
		rf_rxe_fail_qp(qp);
	if (nqp->pins_module || modify_rxe(qp, attr, TIMER_ATTRS, NULL))
		return;
	lock_qp(nqp);
	return_window(nqp);
	end_takeover(nqp);
	rf_flow_set_attrs(flow, &attr, IB_QP_TIMEOUT, false);
	flow->history->guard = (struct rf_guard){};
	WRITE_ONCE(flow->guarded, true);
	unlock_qp(nqp);
}

/* Ends the profile of each QP whose link has none any more. The caller holds no lock. */
void rf_wire_end_profiles(void)
{
	struct rf_qp *qp;

	mutex_lock(&takeover_lock);
	rf_for_each_qp_unlocked(qp) {
		if (!qp->dev || READ_ONCE(qp->dev->settings.profile))
			continue;
		if (qp->timers_taken && rf_qp_pin(qp)) {
			hand_back(qp);
			rf_qp_unpin(qp);
		}
		if (!qp->timers_taken && READ_ONCE(qp->nic))
			rf_qp_clear_profile(qp);
	}
	mutex_unlock(&takeover_lock);
}

/* A firewall on this machine may drop the NAK that was to fail the QP, which must not hang then. */
static void fail_qps(struct work_struct *work)
{
	struct rf_qp *qp;

	mutex_lock(&takeover_lock);
	rf_for_each_qp_unlocked(qp) {
		struct rf_nic_qp *nqp = rf_flow_nic_qp(to_flow(qp));

		if (!nqp || !READ_ONCE(nqp->must_fail))
			continue;
		if (time_before(jiffies, READ_ONCE(nqp->fail_by))) {
			queue_delayed_work(system_dfl_wq, to_delayed_work(work), FAILURE_WAIT / 4);
		} else if (rf_qp_pin(qp)) {
			WRITE_ONCE(nqp->must_fail, false);
			rf_rxe_fail_qp(qp);
			rf_qp_query_state(qp, qp->ibqp);
			rf_qp_unpin(qp);
		}
	}
	mutex_unlock(&takeover_lock);
}

static DECLARE_DELAYED_WORK(failure_work, fail_qps);

/* rxe is about to get a NAK that fails the QP. The caller has the NIC's lock. */
void rf_nic_ensure_failure(struct rf_nic_qp *nqp)
{
	rf_nic_stop_requests(nqp);
	WRITE_ONCE(nqp->fail_by, jiffies + FAILURE_WAIT);
	WRITE_ONCE(nqp->must_fail, true);
	queue_delayed_work(system_dfl_wq, &failure_work, FAILURE_WAIT);
	rf_qp_schedule_query(&nqp->flow->qp.wire_rules);
}

/* Call this after the last NIC has been stopped. */
void rf_takeover_exit(void)
{
	cancel_delayed_work_sync(&failure_work);
}
