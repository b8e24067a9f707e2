// SPDX-License-Identifier: GPL-2.0
/* Polling CQs. Only the completions of intercepted QPs are counted and shown to the engine. */
#include "library.h"

static TAILQ_HEAD(, cq) cqs = TAILQ_HEAD_INITIALIZER(cqs);

/* @step is 1 when one of the CQ's QPs becomes intercepted, and -1 when it stops being so. */
void cq_count_intercepted(struct cq *cq, u32 qp_num, int step)
{
	cq->intercepted_in[qp_num % CQ_BUCKETS] += step;
	cq->intercepted += step;
}

static bool may_be_intercepted(const struct cq *cq, u32 qp_num)
{
	return cq->intercepted_in[qp_num % CQ_BUCKETS];
}

static void inspect_completion(struct qp *qp, const struct cq *cq, struct ibv_wc *wc)
{
	struct rf_wc seen = { wc->wr_id, wc->status, wc->byte_len, 0, cq == qp->cqs[TX] };
	struct rf_account *account = &qp->record->counts.account;
	enum rdmafault_dir dir = wc->opcode & IBV_WC_RECV ? RX : TX;
	u64 now = monotonic_ns();

	if (dir == RX)
		seen.kinds = wc->opcode == IBV_WC_RECV ? RF_KIND(SEND) : RF_KIND(WRITE);
	if (dir == RX || wc->status != IBV_WC_SUCCESS)
		wc->status = rf_vqp_complete(&qp->vqp, &seen, now);
	if (wc->status != IBV_WC_SUCCESS) {
		rf_count_error_wc(account, wc->status, realtime_ns());
		/* An error leaves a datagram QP in SQE, from which the application may recover. */
		if (!rf_qp_is_datagram(&qp->info))
			qp_found_in_error(qp, wc->status != IBV_WC_WR_FLUSH_ERR);
		qp_suspect(qp);
		return;
	}
	account->counters.completions[IBV_WC_SUCCESS]++;
	if (dir == TX)
		rf_vqp_count_completed(&qp->vqp);
	qp->record->progress.carried++;
	rf_progress_complete(&qp->record->progress, dir, rf_vqp_outstanding(&qp->vqp), now);
}

static SLOW_PATH void inspect_locked(struct qp *qp, u64 key, const struct cq *cq, struct ibv_wc *wc)
{
	pthread_mutex_lock(&qp->lock);
	if (qp->key == key)
		inspect_completion(qp, cq, wc);
	pthread_mutex_unlock(&qp->lock);
	if (wc->status != IBV_WC_SUCCESS)
		report_before(wc->status == IBV_WC_WR_FLUSH_ERR ? FIRST_FLUSH :
								  FIRST_FAILED_REQUEST);
}

/* Return: @count, so that the poll can end in a tail call. */
static SLOW_PATH int inspect(const struct cq *cq, struct ibv_wc *wc, int count)
{
	int i;

	for (i = 0; i < count; i++) {
		u64 key = qp_key(cq->context, wc[i].qp_num);
		struct qp *qp = map_get(&qps_by_number, key);

		if (qp && qp->intercepted)
			inspect_locked(qp, key, cq, &wc[i]);
	}
	return count;
}

static SLOW_PATH int inspect_from_first(const struct cq *cq, struct ibv_wc *wc, int count)
{
	int i;

	for (i = 0; i < count; i++)
		if (may_be_intercepted(cq, wc[i].qp_num))
			return i + inspect(cq, wc + i, count - i);
	return count;
}

/* No tracked QP uses this CQ, so there is nothing to inspect. */
static SLOW_PATH int poll_unknown(struct ibv_cq *ibv, int room, struct ibv_wc *wc)
{
	const struct context *context = find(ibv->context);

	return context->real.context.ops.poll_cq(ibv, room, wc);
}

/* The CQ is checked after the poll, because a new rule may fail a request in the meantime. */
int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *wc)
{
	const struct cq *cq = find(ibv);
	int count;

	if (!cq)
		return poll_unknown(ibv, room, wc);
	count = cq->poll(ibv, room, wc);
	if (count <= 0 || !cq->intercepted || (count == 1 && !may_be_intercepted(cq, wc->qp_num)))
		return count;
	return inspect_from_first(cq, wc, count);
}

/* Return: 0, so that the poll can end in a tail call. */
static SLOW_PATH int inspect_current(const struct cq *cq)
{
	struct ibv_cq_ex *ibv = (struct ibv_cq_ex *)cq->ibv;
	struct ibv_wc wc = {
		.wr_id = ibv->wr_id, .status = ibv->status, .qp_num = ibv_wc_read_qp_num(ibv)
	};

	if (wc.status == IBV_WC_SUCCESS) {
		wc.opcode = ibv_wc_read_opcode(ibv);
		wc.byte_len = ibv_wc_read_byte_len(ibv);
	}
	inspect(cq, &wc, 1);
	ibv->status = wc.status;
	return 0;
}

static SLOW_PATH int inspect_current_if_needed(const struct cq *cq)
{
	u32 qp_num = ibv_wc_read_qp_num((struct ibv_cq_ex *)cq->ibv);

	return may_be_intercepted(cq, qp_num) ? inspect_current(cq) : 0;
}

static int start_poll(struct ibv_cq_ex *ibv, struct ibv_poll_cq_attr *attr)
{
	const struct cq *cq = find(ibv);
	int err = cq->start_poll(ibv, attr);

	return !err && cq->intercepted ? inspect_current_if_needed(cq) : err;
}

static int next_poll(struct ibv_cq_ex *ibv)
{
	const struct cq *cq = find(ibv);
	int err = cq->next_poll(ibv);

	return !err && cq->intercepted ? inspect_current_if_needed(cq) : err;
}

/* Return: the CQ's record, which is made if needed. It is NULL without a CQ or without memory. */
struct cq *cq_track(struct context *context, struct ibv_cq *ibv)
{
	struct cq *cq = ibv ? find(ibv) : NULL;

	if (cq || !ibv)
		return cq;
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;
	cq->ibv = ibv;
	cq->context = context;
	cq->poll = context->real.context.ops.poll_cq;
	if (!map_put(&objects, (uintptr_t)ibv, cq)) {
		free(cq);
		return NULL;
	}
	TAILQ_INSERT_TAIL(&cqs, cq, node);
	return cq;
}

static void forget(struct cq *cq)
{
	map_remove(&objects, (uintptr_t)cq->ibv, cq);
	TAILQ_REMOVE(&cqs, cq, node);
	free(cq);
}

void cqs_forget(const struct context *context)
{
	struct cq *cq, *next;

	for (cq = TAILQ_FIRST(&cqs); cq; cq = next) {
		next = TAILQ_NEXT(cq, node);
		if (cq->context == context)
			forget(cq);
	}
}

/* A plain CQ is tracked only when its first QP is created. */
EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *ibv, int size, void *cq_context,
				    struct ibv_comp_channel *channel, int vector)
{
	return call_fails(ibv, RF_AT_CREATE_CQ, 0, 0) ? NULL :
	       REAL(ibv_create_cq)(ibv, size, cq_context, channel, vector);
}

struct ibv_cq_ex *create_cq_ex(struct ibv_context *ibv, struct ibv_cq_init_attr_ex *attr)
{
	struct context *context = find(ibv);
	u64 flags = attr->wc_flags;
	struct ibv_cq_ex *made;
	struct cq *cq;

	if (call_fails(ibv, RF_AT_CREATE_CQ, 0, 0))
		return NULL;
	/*
	 * The flags are changed in place, as the application's structure may be longer than
	 * ours.
	 */
	attr->wc_flags |= IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_BYTE_LEN;
	made = context->real.create_cq_ex(ibv, attr);
	attr->wc_flags = flags;

	pthread_mutex_lock(&control_lock);
	cq = cq_track(context, ibv_cq_ex_to_cq(made));
	pthread_mutex_unlock(&control_lock);
	if (cq) {
		cq->start_poll = made->start_poll;
		cq->next_poll = made->next_poll;
		made->start_poll = start_poll;
		made->next_poll = next_poll;
	}
	return made;
}

/* The record is unmapped during the call, because another thread may reuse the freed address. */
EXPORT int ibv_destroy_cq(struct ibv_cq *ibv)
{
	struct cq *cq = find(ibv);
	int err;

	if (!cq)
		return REAL(ibv_destroy_cq)(ibv);
	events_withdraw(ibv);
	pthread_mutex_lock(&control_lock);
	map_remove(&objects, (uintptr_t)ibv, cq);
	pthread_mutex_unlock(&control_lock);

	err = REAL(ibv_destroy_cq)(ibv);

	pthread_mutex_lock(&control_lock);
	if (err)
		map_put(&objects, (uintptr_t)ibv, cq);
	else
		forget(cq);
	pthread_mutex_unlock(&control_lock);
	return err;
}
