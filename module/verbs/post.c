// SPDX-License-Identifier: GPL-2.0
/* The post verbs of a QP. The engine chooses which work requests are held. */
#include "account.h"
#include "common/census.h"
#include "core/verbs/pass.h"
#include "ops.h"

static __always_inline struct rf_wr_head rf_side_wr_head(const void *wr, enum rdmafault_dir dir)
{
	struct rf_wr_head head = { .next = rf_wr_next(wr, dir), .post = rf_wr_post(wr, dir) };

	if (dir == RDMAFAULT_DIR_TX) {
		head.wr_id = ((const struct ib_send_wr *)wr)->wr_id;
		head.signalled = rf_wr_is_signalled(wr);
	}
	return head;
}

static __always_inline bool rf_side_wr_has_data(const void *wr, enum rdmafault_dir dir)
{
	const struct ib_send_wr *send = wr;
	const struct ib_recv_wr *recv = wr;

	if (dir == RDMAFAULT_DIR_RX)
		return recv->num_sge > 0 && recv->sg_list->length;
	return !(send->send_flags & IB_SEND_INLINE) && send->num_sge > 0 && send->sg_list->length;
}

/* @now is 0 if no rule for the direction is timed. */
static __always_inline bool rf_side_pass_match(struct rf_binding *binding, u64 now)
{
	struct rf_rule_entry *entry = binding->entry;

	if (now && entry->timed &&
	    !rf_trigger_armed_for(&entry->rule.triggers, &entry->shared, now))
		return true;
	if (!rf_binding_pass(binding))
		return false;
	this_cpu_inc(entry->counts->matched);
	return true;
}

/* The requests from @untaken on were counted, but were not posted after all. */
static void count_error(struct rf_verbs *verbs, const void *untaken, enum rdmafault_dir dir,
			int err)
{
	rf_account_posts(verbs, untaken, dir, -1);
	rf_account_track_posts(verbs, dir, 0);
	rf_count_post_error(&verbs->account, abs(err), ktime_get_real_ns());
}

/* The next three return RF_VQP_PASS if the driver is to get the chain, or the verb's result. */
static noinline int ask_engine(struct rf_verbs *verbs, const void *wr, const void **bad_wr,
			       enum rdmafault_dir dir, u32 earlier)
{
	u64 now = ktime_get_ns();
	int result;

	rf_account_track_posts(verbs, dir, now);
	verbs->vqp.site = rf_site_if_needed();
	result = rf_vqp_post(&verbs->vqp, &wr, dir, earlier, false, now);
	if (result != RF_VQP_PASS)
		rf_releaser_arm(verbs->releaser);
	if (result < 0) {
		*bad_wr = wr;
		count_error(verbs, wr, dir, result);
	}
	return result;
}

/* This is not inline, so that the short cut for other rules calls no function. */
static noinline int try_timed_rules(struct rf_verbs *verbs, const void *wr, const void **bad_wr,
				    enum rdmafault_dir dir, u32 earlier)
{
	u64 now = ktime_get_ns();

	if (!rf_vqp_pass_post(&verbs->vqp, wr, dir, now))
		return ask_engine(verbs, wr, bad_wr, dir, earlier);
	rf_account_track_posts(verbs, dir, now);
	return RF_VQP_PASS;
}

static __always_inline int count_and_try_rules(struct rf_verbs *verbs, const void *wr,
					       const void **bad_wr, enum rdmafault_dir dir)
{
	const struct rf_rule_list *rules = &verbs->qp->verbs_rules;
	u32 earlier = verbs->vqp.posted[dir];

	/* They are counted first, because the device may complete them before its post returns. */
	rf_account_posts(verbs, wr, dir, 1);
	if (verbs->releaser && likely(wr && !rf_wr_is_drivers_own(wr, dir))) {
		if (unlikely(rf_census_is_open()))
			return ask_engine(verbs, wr, bad_wr, dir, earlier);
		if (unlikely(rules->timed) && rules->dirs & BIT(dir))
			return try_timed_rules(verbs, wr, bad_wr, dir, earlier);
		if (unlikely(!rf_vqp_pass_post(&verbs->vqp, wr, dir, 0)))
			return ask_engine(verbs, wr, bad_wr, dir, earlier);
	}
	rf_account_track_posts(verbs, dir, 0);
	return RF_VQP_PASS;
}

/* The driver has refused @rest and the requests after it, of the chain that begins with @wr. */
static noinline void count_refusal(struct rf_verbs *verbs, const void *wr, const void *rest,
				   enum rdmafault_dir dir, int err)
{
	unsigned long flags;

	/* When its queue is full, erdma blames the first request, which may be freed already. */
	if (verbs->real->driver_id == RDMA_DRIVER_ERDMA && rest == wr)
		rest = NULL;
	spin_lock_irqsave(&verbs->qp->verbs_rules.lock, flags);
	count_error(verbs, rest, dir, err);
	spin_unlock_irqrestore(&verbs->qp->verbs_rules.lock, flags);
}

static __always_inline int post_tracked(struct rf_verbs *verbs, const void *wr, const void **bad_wr,
					enum rdmafault_dir dir)
{
	const void *rest = wr;
	unsigned long flags;
	int err;

	spin_lock_irqsave(&verbs->qp->verbs_rules.lock, flags);
	err = count_and_try_rules(verbs, wr, bad_wr, dir);
	spin_unlock_irqrestore(&verbs->qp->verbs_rules.lock, flags);
	if (unlikely(err != RF_VQP_PASS))
		return err;
	err = rf_call_post(verbs->real, verbs->ibqp, wr, &rest, dir);
	if (unlikely(err)) {
		*bad_wr = rest;
		count_refusal(verbs, wr, rest, dir, err);
	}
	return err;
}

static __always_inline int post_to_device(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
					  enum rdmafault_dir dir)
{
	if (dir == RDMAFAULT_DIR_TX)
		return rf_real_op(ibqp->device, post_send)(ibqp, wr,
							   (const struct ib_send_wr **)bad_wr);
	return rf_real_op(ibqp->device, post_recv)(ibqp, wr, (const struct ib_recv_wr **)bad_wr);
}

/* An application's post reaches the kernel only as a doorbell, which may sleep. */
static noinline int ring_doorbell(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
				  enum rdmafault_dir dir)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	int err = post_to_device(ibqp, wr, bad_wr, dir);

	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

/* A kernel QP's post verbs never sleep: they may be called in any context. */
static __always_inline int post(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
				enum rdmafault_dir dir)
{
	struct rf_verbs *verbs;
	int err;

	rf_verbs_read_lock();
	verbs = rf_verbs_find(ibqp);
	if (likely(verbs))
		err = post_tracked(verbs, wr, bad_wr, dir);
	else
		err = post_to_device(ibqp, wr, bad_wr, dir);
	rf_verbs_read_unlock();
	return err;
}

/* These are not inline, so that a post straight to the driver needs no stack frame. */
static noinline int post_send(struct ib_qp *ibqp, const void *wr, const void **bad_wr)
{
	return post(ibqp, wr, bad_wr, RDMAFAULT_DIR_TX);
}

static noinline int post_recv(struct ib_qp *ibqp, const void *wr, const void **bad_wr)
{
	return post(ibqp, wr, bad_wr, RDMAFAULT_DIR_RX);
}

static __always_inline int dispatch(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
				    enum rdmafault_dir dir)
{
	if (!ibqp->uobject && !rf_verbs_can_bypass())
		return (dir == RDMAFAULT_DIR_TX ? post_send : post_recv)(ibqp, wr, bad_wr);
	/* rxe's doorbell runs only what a kernel QP's post runs too, so it never sleeps. */
	if (ibqp->uobject && ibqp->device->ops.driver_id != RDMA_DRIVER_RXE)
		return ring_doorbell(ibqp, wr, bad_wr, dir);
	return post_to_device(ibqp, wr, bad_wr, dir);
}

int rf_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad_wr)
{
	return dispatch(ibqp, wr, (const void **)bad_wr, RDMAFAULT_DIR_TX);
}

int rf_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr)
{
	return dispatch(ibqp, wr, (const void **)bad_wr, RDMAFAULT_DIR_RX);
}
