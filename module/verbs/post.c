// SPDX-License-Identifier: GPL-2.0
/* The post verbs: which work requests go to the device, and which are held. */
#include "../limit.h"
#include "../qp.h"
#include "ops.h"

#define DEFAULT_RNR_HOLD_NS NSEC_PER_SEC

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

static u64 act_drop(struct rf_verbs *verbs, struct rf_binding *binding, struct rf_wr *wr, u64 now)
{
	wr->dropped = true;
	wr->drops++;
	return rf_ack_timeout_ns(verbs->timeout);
}

static u64 act_delay(struct rf_verbs *verbs, struct rf_binding *binding, struct rf_wr *wr, u64 now)
{
	return rf_rule_delay(&binding->armed->rule, &binding->state);
}

static u64 act_rnr(struct rf_verbs *verbs, struct rf_binding *binding, struct rf_wr *wr, u64 now)
{
	const struct rf_armed *armed = binding->armed;
	u64 window = rf_trigger_armed_for(&armed->rule.triggers, &armed->shared, now);

	return rf_option_or(&armed->rule, RF_OPT_HOLD,
			    window == RF_NEVER ? DEFAULT_RNR_HOLD_NS : window);
}

/* Each returns how long the request is held. */
static u64 (*const actions[RF_ACT_COUNT])(struct rf_verbs *verbs, struct rf_binding *binding,
					  struct rf_wr *wr, u64 now) = {
	[RF_ACT_DROP] = act_drop,
	[RF_ACT_DELAY] = act_delay,
	[RF_ACT_RNR] = act_rnr,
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
	if (item->state > RDMAFAULT_STATE_RTS ||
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
	u64 time = actions[binding->armed->rule.action](verbs, binding, wr, now);

	wr->held.due = now + min_t(u64, time, RF_HOLD_MAX_NS);
	wr->held.rule_id = binding->armed->id;
	rf_site_record(&verbs->site, binding, item);
}

/* A dropped request's next transmission. Return: whether a rule holds it again. */
bool rf_verbs_retry(struct rf_verbs *verbs, struct rf_wr *wr, u64 now)
{
	struct rf_item item = { .round = wr->drops + 1 };
	struct rf_binding *binding = match(verbs, &wr->request, RDMAFAULT_DIR_TX, &item, now);

	wr->dropped = false;
	if (binding)
		act(verbs, binding, wr, &item, now);
	return binding;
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

/*
 * If any request of a chain is held, all go through the queue, those before it
 * with no wait: the chain is the caller's, and cannot be cut. @first is then
 * moved past those that were taken.
 */
static int take_chain(struct rf_verbs *verbs, const void **first, enum rdmafault_dir dir)
{
	struct rf_hold *hold = &verbs->queues->hold[dir];
	u64 now = ktime_get_ns();
	const void *wr;

	for (wr = *first; wr; wr = rf_wr_next(wr, dir)) {
		struct rf_item item = { .round = 1 };
		struct rf_binding *binding = match(verbs, wr, dir, &item, now);
		struct rf_wr *copy;

		if (!binding && !rf_hold_blocks(hold))
			continue;
		do {
			copy = enqueue(verbs, *first, dir);
			if (IS_ERR(copy))
				return rf_hold_blocks(hold) ? PTR_ERR(copy) : UNTOUCHED;
			*first = rf_wr_next(*first, dir);
		} while (*first != rf_wr_next(wr, dir));
		if (binding)
			act(verbs, binding, copy, &item, now);
	}
	return *first ? UNTOUCHED : 0;
}

/* Return: UNTOUCHED, 0, or an error for the request that @wr has been moved to. */
static int intercept(struct ib_qp *ibqp, const void **wr, enum rdmafault_dir dir)
{
	int result = UNTOUCHED;
	unsigned long flags;
	struct rf_qp *qp;

	rcu_read_lock();
	qp = rf_qp_find_rcu(ibqp);
	if (qp && *wr && READ_ONCE(qp->verbs.queues)) {
		spin_lock_irqsave(&qp->verbs.site.lock, flags);
		result = take_chain(&qp->verbs, wr, dir);
		if (result != UNTOUCHED)
			rf_verbs_arm(qp->verbs.queues);
		spin_unlock_irqrestore(&qp->verbs.site.lock, flags);
	}
	rcu_read_unlock();
	return result;
}

int rf_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad_wr)
{
	const void *rest = wr;
	int result, cookie;

	/* For a program's QP this is a doorbell at most, and it may sleep. */
	if (ibqp->uobject) {
		cookie = srcu_read_lock(&rf_sleepers);
		result = rf_real_op(ibqp->device, post_send)(ibqp, wr, bad_wr);
		srcu_read_unlock(&rf_sleepers, cookie);
		return result;
	}
	result = intercept(ibqp, &rest, RDMAFAULT_DIR_TX);
	if (result == UNTOUCHED)
		return rf_real_op(ibqp->device, post_send)(ibqp, wr, bad_wr);
	if (result)
		*bad_wr = rest;
	return result;
}

int rf_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr)
{
	const void *rest = wr;
	int result = ibqp->uobject ? UNTOUCHED : intercept(ibqp, &rest, RDMAFAULT_DIR_RX);

	if (result == UNTOUCHED)
		return rf_real_op(ibqp->device, post_recv)(ibqp, wr, bad_wr);
	if (result)
		*bad_wr = rest;
	return result;
}
