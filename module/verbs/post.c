// SPDX-License-Identifier: GPL-2.0
/* The post verbs: which work requests go to the device, and which are held. */
#include "../limit.h"
#include "../qp.h"
#include "ops.h"

#define DEFAULT_RNR_HOLD_NS NSEC_PER_SEC
/* A consumer that does not poll must not keep its fault waiting for long. */
#define PATIENCE_NS NSEC_PER_SEC

/* No request of the chain was taken: the caller posts it as it is. */
#define UNTOUCHED 1

void rf_verbs_init(struct rf_verbs *verbs, const struct rf_subject *subject,
		   const struct ib_qp_cap *cap)
{
	spin_lock_init(&verbs->site.lock);
	INIT_LIST_HEAD(&verbs->site.bindings);
	verbs->site.subject = subject;
	verbs->site.plane = RDMAFAULT_PLANE_VERBS;
	verbs->site.prepare = rf_verbs_prepare;
	verbs->cap = *cap;
}

void rf_verbs_learn(struct rf_verbs *verbs, const struct ib_qp_attr *attr, int mask)
{
	spin_lock_irq(&verbs->site.lock);
	if (mask & IB_QP_TIMEOUT)
		verbs->timeout = attr->timeout;
	if (mask & IB_QP_RETRY_CNT)
		verbs->retry_cnt = attr->retry_cnt & 7;
	spin_unlock_irq(&verbs->site.lock);
}

struct fault {
	const struct rf_verbs *verbs;
	const struct rf_binding *binding;
	struct rf_wr *wr;
	u64 now;
};

static u64 act_drop(const struct fault *fault)
{
	fault->wr->drops++;
	return rf_ack_timeout_ns(fault->verbs->timeout);
}

static u64 act_delay(const struct fault *fault)
{
	return rf_rule_delay(&fault->binding->armed->rule, &fault->binding->state);
}

u64 rf_rnr_hold_time(const struct rf_armed *armed, u64 now)
{
	u64 window = rf_trigger_armed_for(&armed->rule.triggers, &armed->shared, now);

	return rf_option_or(&armed->rule, RF_OPT_HOLD, window == RF_NEVER ? DEFAULT_RNR_HOLD_NS :
			    min_t(u64, window, RF_HOLD_MAX_NS));
}

static u64 act_rnr(const struct fault *fault)
{
	return rf_rnr_hold_time(fault->binding->armed, fault->now);
}

static u64 act_corrupt_rkey(const struct fault *fault)
{
	rf_wr_corrupt_rkey(fault->wr);
	return 0;
}

static u64 act_corrupt_lkey(const struct fault *fault)
{
	rf_wr_corrupt_lkey(fault->wr);
	return 0;
}

/* These may sleep, so they happen when the request's turn comes: see release.c. */
static u64 act_at_release(const struct fault *fault)
{
	fault->wr->argument = fault->binding->armed->rule.argument;
	fault->wr->patient_until = fault->now + PATIENCE_NS;
	return 0;
}

/* Each returns how long the request is held. "fail" holds none, and is in take_chain(). */
static u64 (*const actions[RF_ACT_COUNT])(const struct fault *fault) = {
	[RF_ACT_DROP] = act_drop,
	[RF_ACT_DELAY] = act_delay,
	[RF_ACT_RNR] = act_rnr,
	[RF_ACT_CORRUPT_RKEY] = act_corrupt_rkey,
	[RF_ACT_CORRUPT_LKEY] = act_corrupt_lkey,
	[RF_ACT_STATUS] = act_at_release,
	[RF_ACT_QP_ERROR] = act_at_release,
	[RF_ACT_EVENT] = act_at_release,
};

/* A QP in error gets no faults: its consumer may be draining it, to free the buffers. */
static struct rf_binding *match(struct rf_verbs *verbs, const void *wr, enum rdmafault_dir dir,
				struct rf_item *item, u64 now)
{
	const struct rf_subject *qp = verbs->site.subject;
	struct rf_binding *binding;

	item->state = READ_ONCE(qp->state);
	/* An iWARP QP gets to RTS inside its driver, where we do not see it. */
	if (qp->transport == RDMAFAULT_TRANSPORT_IWARP && dir == RDMAFAULT_DIR_TX &&
	    item->state < RDMAFAULT_STATE_RTS)
		item->state = RDMAFAULT_STATE_RTS;
	if (verbs->doomed || item->state > RDMAFAULT_STATE_RTS ||
	    item->state < (dir == RDMAFAULT_DIR_TX ? RDMAFAULT_STATE_RTS : RDMAFAULT_STATE_INIT))
		return NULL;

	rf_wr_describe(wr, dir, item);
	binding = rf_site_match(&verbs->site,
				dir == RDMAFAULT_DIR_TX ? RF_AT_POST_SEND : RF_AT_POST_RECV,
				item, now);
	return binding && rf_limit_allows(RF_LIMIT_HELD_REQUESTS, 1) ? binding : NULL;
}

static void act(struct rf_verbs *verbs, struct rf_binding *binding, struct rf_wr *wr,
		const struct rf_item *item, u64 now)
{
	u64 time;

	wr->action = binding->armed->rule.action;
	time = actions[wr->action](&(struct fault){ verbs, binding, wr, now });
	wr->held.due = now + min_t(u64, time, RF_HOLD_MAX_NS);
	wr->held.rule_id = binding->armed->id;
	rf_site_record(&verbs->site, binding, item);
}

/* A dropped request's next transmission. Return: whether a rule holds it again. */
bool rf_verbs_retry(struct rf_verbs *verbs, struct rf_wr *wr, u64 now)
{
	struct rf_item item = { .round = wr->drops + 1 };
	struct rf_binding *binding = match(verbs, &wr->request, RDMAFAULT_DIR_TX, &item, now);

	wr->action = RF_ACT_COUNT;
	/* The post has long returned: it is too late for that to fail. */
	if (!binding || binding->armed->rule.action == RF_ACT_FAIL)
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
		rf_hold_add(hold, &copy->held);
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
	       (verbs->doomed && READ_ONCE(verbs->site.subject->state) != RDMAFAULT_STATE_ERR);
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
		bool fails = binding && binding->armed->rule.action == RF_ACT_FAIL;
		struct rf_wr *copy;

		if (!binding && !must_wait(verbs, dir))
			continue;
		copy = enqueue_until(verbs, first, fails ? wr : rf_wr_next(wr, dir), dir);
		if (IS_ERR(copy))
			return must_wait(verbs, dir) ? PTR_ERR(copy) : UNTOUCHED;
		if (fails) {
			rf_site_record(&verbs->site, binding, &item);
			return rf_rule_errno(&binding->armed->rule);
		}
		copy->after = signalled;
		if (binding)
			act(verbs, binding, copy, &item, now);
	}
	return *first ? UNTOUCHED : 0;
}

/* Return: UNTOUCHED, 0, or an error for the request that @wr has been moved to. */
static int intercept(struct rf_verbs *verbs, const void **wr, enum rdmafault_dir dir)
{
	int result = UNTOUCHED;
	unsigned long flags;
	u32 signalled;

	spin_lock_irqsave(&verbs->site.lock, flags);
	signalled = verbs->signalled;
	/* Now: once the device has them they may complete, and be freed. */
	rf_account_posts(verbs, *wr, dir, 1);
	if (verbs->queues && *wr)
		result = take_chain(verbs, wr, dir, signalled);
	if (result != UNTOUCHED)
		rf_verbs_arm(verbs->queues);
	spin_unlock_irqrestore(&verbs->site.lock, flags);
	return result;
}

static int post_to_device(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
			  enum rdmafault_dir dir)
{
	if (dir == RDMAFAULT_DIR_TX)
		return rf_real_op(ibqp->device, post_send)(ibqp, wr,
							   (const struct ib_send_wr **)bad_wr);
	return rf_real_op(ibqp->device, post_recv)(ibqp, wr, (const struct ib_recv_wr **)bad_wr);
}

/* A kernel QP's post verbs never sleep: they may be called in any context. */
static int post(struct ib_qp *ibqp, const void *wr, const void **bad_wr, enum rdmafault_dir dir)
{
	const void *rest = wr;
	unsigned long flags;
	struct rf_qp *qp;
	int result;

	/* For a program's QP this is a doorbell at most, and it may sleep. */
	if (ibqp->uobject) {
		int cookie = srcu_read_lock(&rf_sleepers);

		result = post_to_device(ibqp, wr, bad_wr, dir);
		srcu_read_unlock(&rf_sleepers, cookie);
		return result;
	}

	rcu_read_lock();
	qp = rf_qp_find_rcu(ibqp);
	if (qp && !qp->verbs.account)
		qp = NULL;
	result = qp ? intercept(&qp->verbs, &rest, dir) : UNTOUCHED;
	if (result == UNTOUCHED)
		result = post_to_device(ibqp, wr, &rest, dir);
	if (result)
		*bad_wr = rest;
	if (result && qp) {
		spin_lock_irqsave(&qp->verbs.site.lock, flags);
		rf_account_refusal(&qp->verbs, rest, dir, result);
		spin_unlock_irqrestore(&qp->verbs.site.lock, flags);
	}
	rcu_read_unlock();
	return result;
}

int rf_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad_wr)
{
	return post(ibqp, wr, (const void **)bad_wr, RDMAFAULT_DIR_TX);
}

int rf_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr)
{
	return post(ibqp, wr, (const void **)bad_wr, RDMAFAULT_DIR_RX);
}
