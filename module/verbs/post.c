// SPDX-License-Identifier: GPL-2.0
/* The post verbs: which work requests go to the device, and which are held. */
#include "common/limit.h"
#include "account.h"
#include "ops.h"

/* No request of the chain was taken: the caller posts it as it is. */
#define UNTOUCHED 1

static struct rf_binding *match(struct rf_verbs *verbs, const void *wr, enum rdmafault_dir dir,
				struct rf_item *item, u64 now)
{
	struct rf_binding *binding;

	if (verbs->doomed || !rf_request_may_fault(&verbs->qp.info, dir, item))
		return NULL;

	rf_wr_describe(wr, dir, item);
	binding = rf_rule_list_match(&verbs->qp.verbs_rules,
				     dir == RDMAFAULT_DIR_TX ? RF_AT_POST_SEND : RF_AT_POST_RECV,
				     item, now);
	return binding && rf_limit_allows(RF_LIMIT_HELD_REQUESTS, 1) ? binding : NULL;
}

static void act(struct rf_verbs *verbs, struct rf_binding *binding, struct rf_wr *wr,
		const struct rf_item *item, u64 now)
{
	const struct rf_rule_entry *entry = binding->entry;

	if (entry->rule.action == RF_ACT_CORRUPT_RKEY)
		rf_wr_corrupt_rkey(wr);
	else if (entry->rule.action == RF_ACT_CORRUPT_LKEY)
		rf_wr_corrupt_lkey(wr);
	rf_fate_decide(&wr->fate, &entry->rule, &entry->shared, &binding->state, verbs->timeout,
		       now);
	wr->fate.held.due = rf_rule_begin_hold(entry->id, wr->fate.held.due);
	/* A request that was dropped passes from one rule to the next. */
	rf_rule_end_hold(wr->fate.held.rule_id);
	wr->fate.held.rule_id = entry->id;
	rf_qp_record_fault(&verbs->qp.verbs_rules, binding, item);
}

/* A dropped request's next transmission. Return: whether a rule holds it again. */
bool rf_verbs_retry(struct rf_verbs *verbs, struct rf_wr *wr, u64 now)
{
	struct rf_item item = { .round = wr->fate.drops + 1 };
	struct rf_binding *binding = match(verbs, &wr->request, RDMAFAULT_DIR_TX, &item, now);

	/* The post has long returned: it is too late for that to fail. */
	if (!binding || binding->entry->rule.action == RF_ACT_FAIL)
		return false;
	act(verbs, binding, wr, &item, now);
	return true;
}

static struct rf_wr *enqueue(struct rf_verbs *verbs, const void *wr, enum rdmafault_dir dir)
{
	u32 depth = dir == RDMAFAULT_DIR_TX ? verbs->cap.max_send_wr : verbs->cap.max_recv_wr;
	struct rf_hold *hold = &verbs->queues->hold[dir];
	struct rf_wr *copy;

	/* The device's own queue would be full too. */
	if (hold->count >= depth)
		return ERR_PTR(-ENOMEM);
	copy = rf_wr_copy(verbs, wr, dir);
	if (!IS_ERR(copy))
		rf_hold_add(hold, &copy->fate.held);
	return copy;
}

/* Queues the requests from @first up to @end, and moves @first along. Return: the last. */
static struct rf_wr *enqueue_until(struct rf_verbs *verbs, const void **first, const void *end,
				   enum rdmafault_dir dir)
{
	struct rf_wr *copy = NULL;

	for (; *first != end; *first = rf_wr_next(*first, dir)) {
		copy = enqueue(verbs, *first, dir);
		if (IS_ERR(copy))
			break;
	}
	return copy;
}

static bool must_wait(const struct rf_verbs *verbs, enum rdmafault_dir dir)
{
	return rf_hold_blocks(&verbs->queues->hold[dir]) ||
	       (verbs->doomed && READ_ONCE(verbs->qp.info.state) != RDMAFAULT_STATE_ERR);
}

/*
 * If a rule takes any request of a chain, those before it go through the queue
 * too, with no wait: the chain is the caller's, and cannot be cut. @first is
 * moved past those that were taken. @signalled is the QP's count before it.
 */
static int take_chain(struct rf_verbs *verbs, const void **first, enum rdmafault_dir dir,
		      u32 signalled)
{
	u64 now = ktime_get_ns();
	const void *wr;

	for (wr = *first; wr; signalled += rf_wr_is_signalled(wr, dir), wr = rf_wr_next(wr, dir)) {
		struct rf_item item = { .round = 1 };
		struct rf_binding *binding = match(verbs, wr, dir, &item, now);
		bool fails = binding && binding->entry->rule.action == RF_ACT_FAIL;
		struct rf_wr *copy;

		if (!binding && !must_wait(verbs, dir))
			continue;
		copy = enqueue_until(verbs, first, fails ? wr : rf_wr_next(wr, dir), dir);
		if (IS_ERR(copy))
			return must_wait(verbs, dir) ? PTR_ERR(copy) : UNTOUCHED;
		if (fails) {
			rf_qp_record_fault(&verbs->qp.verbs_rules, binding, &item);
			return rf_rule_errno(&binding->entry->rule);
		}
		copy->fate.after = signalled;
		if (binding)
			act(verbs, binding, copy, &item, now);
	}
	return *first ? UNTOUCHED : 0;
}

/* Return: UNTOUCHED, 0, or an error for the request that @wr has been moved to. */
static __always_inline int intercept(struct rf_verbs *verbs, const void **wr,
				     enum rdmafault_dir dir)
{
	int result = UNTOUCHED;
	unsigned long flags;
	u32 signalled;

	spin_lock_irqsave(&verbs->qp.verbs_rules.lock, flags);
	signalled = verbs->signalled;
	/* Now: once the device has them they may complete, and be freed. */
	rf_account_posts(verbs, *wr, dir, 1);
	if (unlikely(verbs->queues) && *wr && !rf_wr_is_drivers_own(*wr, dir))
		result = take_chain(verbs, wr, dir, signalled);
	if (result != UNTOUCHED)
		rf_verbs_arm(verbs->queues);
	spin_unlock_irqrestore(&verbs->qp.verbs_rules.lock, flags);
	return result;
}

static __always_inline int post_to_device(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
					  enum rdmafault_dir dir)
{
	if (dir == RDMAFAULT_DIR_TX)
		return rf_real_op(ibqp->device, post_send)(ibqp, wr,
							   (const struct ib_send_wr **)bad_wr);
	return rf_real_op(ibqp->device, post_recv)(ibqp, wr, (const struct ib_recv_wr **)bad_wr);
}

/* For a program's QP a post is a doorbell at most, and it may sleep. */
static noinline int ring_doorbell(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
				  enum rdmafault_dir dir)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	int err = post_to_device(ibqp, wr, bad_wr, dir);

	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

static noinline void count_refusal(struct rf_qp *qp, const void *untaken, enum rdmafault_dir dir,
				   int err)
{
	unsigned long flags;

	spin_lock_irqsave(&qp->verbs_rules.lock, flags);
	rf_account_refusal(to_verbs(qp), untaken, dir, err);
	spin_unlock_irqrestore(&qp->verbs_rules.lock, flags);
}

static __always_inline int post_tracked(struct rf_qp *qp, const void *wr, const void **bad_wr,
					enum rdmafault_dir dir)
{
	const void *rest = wr;
	int err = intercept(to_verbs(qp), &rest, dir);
	bool by_driver = err == UNTOUCHED;

	if (likely(by_driver))
		err = rf_call_post(&qp->dev->real, qp->ibqp, wr, &rest, dir);
	if (likely(!err))
		return 0;
	*bad_wr = rest;
	/* When full, erdma blames the first, which may have completed and be gone. */
	if (by_driver && qp->dev->real.driver_id == RDMA_DRIVER_ERDMA && rest == wr)
		rest = NULL;
	count_refusal(qp, rest, dir, err);
	return err;
}

/* A kernel QP's post verbs never sleep: they may be called in any context. */
static __always_inline int post(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
				enum rdmafault_dir dir)
{
	struct rf_qp *qp;
	int err;

	rcu_read_lock();
	qp = rf_qp_find_rcu(ibqp);
	if (likely(qp && !qp->info.user))
		err = post_tracked(qp, wr, bad_wr, dir);
	else
		err = post_to_device(ibqp, wr, bad_wr, dir);
	rcu_read_unlock();
	return err;
}

/* Not inline, so that a post that goes straight to the driver pays for no stack frame. */
static noinline int post_send(struct ib_qp *ibqp, const void *wr, const void **bad_wr)
{
	return post(ibqp, wr, bad_wr, RDMAFAULT_DIR_TX);
}

static noinline int post_recv(struct ib_qp *ibqp, const void *wr, const void **bad_wr)
{
	return post(ibqp, wr, bad_wr, RDMAFAULT_DIR_RX);
}

static __always_inline int route(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
				 enum rdmafault_dir dir)
{
	if (ibqp->uobject)
		return ring_doorbell(ibqp, wr, bad_wr, dir);
	if (rf_verbs_are_unwatched())
		return post_to_device(ibqp, wr, bad_wr, dir);
	return (dir == RDMAFAULT_DIR_TX ? post_send : post_recv)(ibqp, wr, bad_wr);
}

int rf_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad_wr)
{
	return route(ibqp, wr, (const void **)bad_wr, RDMAFAULT_DIR_TX);
}

int rf_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr)
{
	return route(ibqp, wr, (const void **)bad_wr, RDMAFAULT_DIR_RX);
}
