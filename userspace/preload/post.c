// SPDX-License-Identifier: GPL-2.0
/* The post verbs of a QP. The engine chooses which work requests are held. */
#include "library.h"

static void count_posts(struct qp *qp, const void *wr, enum rdmafault_dir dir, int step)
{
	struct rf_progress *progress = &qp->record->progress;
	u32 outstanding;

	for (; wr; wr = wr_next(wr, dir)) {
		rf_vqp_count_post(&qp->vqp, dir, dir == TX && wr_is_signalled(wr), step);
		rf_count_post(&qp->record->counts.account, dir, wr_kinds(wr, dir), step);
	}
	outstanding = rf_vqp_outstanding(&qp->vqp);
	if (dir == TX && (!outstanding || !progress->paths[RF_PATH_SENDS].waiting_since))
		rf_progress_await(progress, RF_PATH_SENDS, outstanding ? monotonic_ns() : 0);
}

/* The requests from @wr on were counted, but were not posted after all. */
void qp_count_post_error(struct qp *qp, const void *wr, enum rdmafault_dir dir, int err)
{
	pthread_mutex_lock(&qp->lock);
	count_posts(qp, wr, dir, -1);
	rf_count_post_error(&qp->record->counts.account, abs(err), realtime_ns());
	pthread_mutex_unlock(&qp->lock);
	report_before(FIRST_FAILED_VERB);
}

/* The caller holds the posting lock. The arguments and the result are those of rf_vqp_post(). */
int qp_intercept(struct qp *qp, const void **wr, enum rdmafault_dir dir, bool all_or_none)
{
	u32 earlier;
	int result;

	if (dir == TX && qp->retries_unchecked)
		qp_refresh_retries(qp);
	pthread_mutex_lock(&qp->lock);
	earlier = qp->vqp.posted[dir];
	count_posts(qp, *wr, dir, 1);
	result = rf_vqp_post(&qp->vqp, wr, dir, earlier, all_or_none, monotonic_ns());
	pthread_mutex_unlock(&qp->lock);
	return result;
}

int qp_post_to_provider(struct qp *qp, void *wr, void **bad, enum rdmafault_dir dir)
{
	return dir == TX ? qp->post_send(qp->ibv, wr, (struct ibv_send_wr **)bad) :
			   qp->post_recv(qp->ibv, wr, (struct ibv_recv_wr **)bad);
}

static SLOW_PATH int post_intercepted(struct qp *qp, void *wr, void **bad, enum rdmafault_dir dir)
{
	int result, cancel;

	/* A doorbell may be a write(), where a cancelled thread would die with the lock. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&qp->posting[dir]);
	result = qp_intercept(qp, (const void **)&wr, dir, false);
	if (result == RF_VQP_PASS) {
		result = qp_post_to_provider(qp, wr, &wr, dir);
	} else {
		result = -result;
		qp_release(qp, dir);
	}
	if (result)
		qp_count_post_error(qp, wr, dir, result);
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
	return qp->intercepted ? post_intercepted(qp, wr, (void **)bad, TX) :
				 qp->post_send(ibv, wr, bad);
}

int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = find(ibv);

	if (!qp)
		return real_ops(ibv)->post_recv(ibv, wr, bad);
	return qp->intercepted ? post_intercepted(qp, wr, (void **)bad, RX) :
				 qp->post_recv(ibv, wr, bad);
}
