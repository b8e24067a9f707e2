// SPDX-License-Identifier: GPL-2.0
/* The post verbs: which work requests go to the device, and which are held. */
#include "library.h"

static bool is_signalled(const struct qp *qp, const void *wr, enum rdmafault_dir dir)
{
	return dir == TX && (qp->signals_all ||
			     ((const struct ibv_send_wr *)wr)->send_flags & IBV_SEND_SIGNALED);
}

static void count_posts(struct qp *qp, const void *wr, enum rdmafault_dir dir, int step)
{
	struct rf_progress *progress = &qp->record->progress;

	for (; wr; wr = wr_next(wr, dir)) {
		qp->signalled += step * is_signalled(qp, wr, dir);
		rf_count_post(&qp->record->counts.account, dir, wr_kinds(wr, dir), step);
	}
	if (dir == TX && (!qp_outstanding(qp) || !progress->paths[RF_PATH_SENDS].waiting_since))
		rf_progress_await(progress, RF_PATH_SENDS, qp_outstanding(qp) ? monotonic_ns() : 0);
}

/* The requests from @wr on were not posted after all. */
void count_refusal(struct qp *qp, const void *wr, enum rdmafault_dir dir, int err)
{
	pthread_mutex_lock(&qp->lock);
	count_posts(qp, wr, dir, -1);
	rf_count_refusal(&qp->record->counts.account, abs(err), realtime_ns());
	pthread_mutex_unlock(&qp->lock);
	report_before(FIRST_FAILED_VERB);
}

static struct binding *match(struct qp *qp, const void *wr, enum rdmafault_dir dir,
			     struct rf_item *item, u64 now)
{
	if (qp->doomed || !rf_request_may_fault(&qp->info, dir, item))
		return NULL;
	wr_describe(wr, dir, item);
	return qp_match(qp, dir == TX ? RF_AT_POST_SEND : RF_AT_POST_RECV, item, now);
}

static void act(struct qp *qp, struct binding *binding, struct request *request,
		const struct rf_item *item, u64 now)
{
	const struct armed *armed = binding->armed;

	request_corrupt(request, armed->rule.action);
	rf_fate_decide(&request->fate, &armed->rule, &armed->posted->shared, &binding->state,
		       qp->timeout, now);
	request->fate.held.rule_id = armed->serial;
	holding_begin(request, armed);
	qp_record_fault(qp, binding, item);
}

/* A dropped request's next transmission, under the lock. Return: whether a rule holds it again. */
bool resend(struct qp *qp, struct request *request, u64 now)
{
	struct rf_item item = { .round = request->fate.drops + 1 };
	struct binding *binding = match(qp, &request->send, TX, &item, now);

	/* The post has long returned: it is too late for that to fail. */
	if (!binding || binding->armed->rule.action == RF_ACT_FAIL)
		return false;
	act(qp, binding, request, &item, now);
	return true;
}

/* A chain on its way in. */
struct intake {
	struct qp *qp;
	enum rdmafault_dir dir;
	void *rest;		/* the first request that has not been copied */
	struct rf_hold copies;
};

static bool must_wait(const struct intake *intake)
{
	const struct qp *qp = intake->qp;

	return intake->copies.head || rf_hold_blocks(&qp->hold[intake->dir]) ||
	       (qp->doomed && qp->info.state != RDMAFAULT_STATE_ERR);
}

static int copy_until(struct intake *intake, const void *end)
{
	const struct qp *qp = intake->qp;
	enum rdmafault_dir dir = intake->dir;
	u32 depth = dir == TX ? qp->cap.max_send_wr : qp->cap.max_recv_wr;

	for (; intake->rest != end; intake->rest = wr_next(intake->rest, dir)) {
		struct request *copy;

		if (!wr_fits(intake->rest, dir, &qp->cap))
			return EINVAL;
		/* The device's own queue would be full too. */
		if (qp->hold[dir].count + intake->copies.count >= depth)
			return ENOMEM;
		copy = request_copy(intake->rest, dir, rf_qp_is_datagram(&qp->info));
		if (!copy)
			return ENOMEM;
		rf_hold_add(&intake->copies, &copy->fate.held);
	}
	return 0;
}

/* If a rule takes any request of a chain, those before it go through the queue too. */
static int take_chain(struct intake *intake, u32 signalled)
{
	enum rdmafault_dir dir = intake->dir;
	struct qp *qp = intake->qp;
	u64 now = monotonic_ns();
	const void *wr;

	for (wr = intake->rest; wr; signalled += is_signalled(qp, wr, dir), wr = wr_next(wr, dir)) {
		struct rf_item item = { .round = 1 };
		struct binding *binding = match(qp, wr, dir, &item, now);
		bool fails = binding && binding->armed->rule.action == RF_ACT_FAIL;
		struct request *copy;
		int err;

		if (!binding && !must_wait(intake))
			continue;
		err = copy_until(intake, fails ? wr : wr_next(wr, dir));
		if (err)
			return must_wait(intake) ? err : UNTOUCHED;
		if (fails) {
			qp_record_fault(qp, binding, &item);
			return -rf_rule_errno(&binding->armed->rule);
		}
		copy = container_of(intake->copies.tail, struct request, fate.held);
		copy->fate.after = signalled;
		if (binding)
			act(qp, binding, copy, &item, now);
	}
	return intake->copies.head ? 0 : UNTOUCHED;
}

/*
 * Under the posting lock; qp_release() follows unless the chain is untouched.
 * Return: UNTOUCHED, 0, or an errno for the request that @wr has been moved to.
 */
int intercept(struct qp *qp, void **wr, enum rdmafault_dir dir, bool all_or_none)
{
	struct intake intake = { qp, dir, *wr };
	struct request *copy;
	u32 signalled;
	int result;

	pthread_mutex_lock(&qp->lock);
	signalled = qp->signalled;
	count_posts(qp, *wr, dir, 1);
	result = take_chain(&intake, signalled);
	if (result && all_or_none)
		requests_discard(&intake.copies);
	else
		*wr = intake.rest;
	while ((copy = request_take(&intake.copies, RF_NEVER)))
		rf_hold_add(&qp->hold[dir], &copy->fate.held);
	pthread_mutex_unlock(&qp->lock);
	return result;
}

static SLOW_PATH int post_watched(struct qp *qp, void *wr, void **bad, enum rdmafault_dir dir)
{
	int result, cancel;

	/* A doorbell may be a write(), where a cancelled thread would die with the lock. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&qp->posting[dir]);
	result = intercept(qp, &wr, dir, false);
	if (result != UNTOUCHED)
		qp_release(qp, dir);
	else if (dir == TX)
		result = qp->post_send(qp->ibv, wr, (struct ibv_send_wr **)&wr);
	else
		result = qp->post_recv(qp->ibv, wr, (struct ibv_recv_wr **)&wr);
	if (result)
		count_refusal(qp, wr, dir, result);
	pthread_mutex_unlock(&qp->posting[dir]);
	pthread_setcancelstate(cancel, NULL);
	if (result && bad)
		*bad = wr;
	if (result > 0)
		errno = result;
	return result;
}

static SLOW_PATH const struct ibv_context_ops *real_ops(const struct ibv_qp *ibv)
{
	const struct context *context = find(ibv->context);

	return &context->real.context.ops;
}

int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *qp = find(ibv);

	if (!qp)
		return real_ops(ibv)->post_send(ibv, wr, bad);
	return qp->watched ? post_watched(qp, wr, (void **)bad, TX) : qp->post_send(ibv, wr, bad);
}

int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = find(ibv);

	if (!qp)
		return real_ops(ibv)->post_recv(ibv, wr, bad);
	return qp->watched ? post_watched(qp, wr, (void **)bad, RX) : qp->post_recv(ibv, wr, bad);
}
