// SPDX-License-Identifier: GPL-2.0
/* Completions. We never make one: we only change the status of one that the device made. */
#include "library.h"

static TAILQ_HEAD(, cq) cqs = TAILQ_HEAD_INITIALIZER(cqs);

/* One of its QPs has come to be watched, or has ceased to be. */
void cq_count_watched(struct cq *cq, u32 qp_num, int step)
{
	cq->watched_in[qp_num % CQ_BUCKETS] += step;
	cq->watched += step;
}

static bool may_be_watched(const struct cq *cq, u32 qp_num)
{
	return cq->watched_in[qp_num % CQ_BUCKETS];
}

/* After an error no receive succeeds, so those that the device still completes are flushed. */
static void see_receive(struct qp *qp, struct ibv_wc *wc)
{
	struct rf_item item = {
		.dir = RX,
		.state = qp->info.state,
		.kinds = wc->opcode == IBV_WC_RECV ? RF_KIND(SEND) : RF_KIND(WRITE),
		.len = wc->byte_len,
	};
	struct binding *binding;

	if (qp->doomed) {
		wc->status = IBV_WC_WR_FLUSH_ERR;
		return;
	}
	binding = item.state > RDMAFAULT_STATE_RTS ? NULL :
		  qp_match(qp, RF_AT_COMPLETION, &item, monotonic_ns());
	if (!binding)
		return;
	wc->status = binding->armed->rule.argument;
	qp->doomed = true;
	qp_record_fault(qp, binding, &item);
}

static void see_completion(struct qp *qp, const struct cq *cq, struct ibv_wc *wc)
{
	struct rf_account *account = &qp->record->counts.account;

	if (wc->status == IBV_WC_SUCCESS && wc->opcode & IBV_WC_RECV) {
		see_receive(qp, wc);
	} else if (wc->status == IBV_WC_WR_FLUSH_ERR && qp->rewrite.status && cq == qp->cqs[TX] &&
		   wc->wr_id == qp->rewrite.wr_id) {
		wc->status = qp->rewrite.status;
		qp->rewrite.status = IBV_WC_SUCCESS;
	}
	if (wc->status != IBV_WC_SUCCESS) {
		rf_count_failure(account, wc->status, realtime_ns());
		/* An error leaves a datagram QP in SQE, from which its program may recover. */
		if (!rf_qp_is_datagram(&qp->info))
			qp_found_in_error(qp, wc->status != IBV_WC_WR_FLUSH_ERR);
		qp_suspect(qp);
		return;
	}
	account->counters.completions[IBV_WC_SUCCESS]++;
	/* Never ahead: we missed the posts from before the QP was watched. */
	if (!(wc->opcode & IBV_WC_RECV) && qp_outstanding(qp))
		qp->completed++;
	qp->record->progress.carried++;
	rf_progress_complete(&qp->record->progress, wc->opcode & IBV_WC_RECV ? RX : TX,
			     qp_outstanding(qp), monotonic_ns());
}

static SLOW_PATH void see_locked(struct qp *qp, u64 key, const struct cq *cq, struct ibv_wc *wc)
{
	pthread_mutex_lock(&qp->lock);
	if (qp->key == key)
		see_completion(qp, cq, wc);
	pthread_mutex_unlock(&qp->lock);
	if (wc->status != IBV_WC_SUCCESS)
		report_before(wc->status == IBV_WC_WR_FLUSH_ERR ? FIRST_FLUSH :
								  FIRST_FAILED_REQUEST);
}

/* Return: @count. */
static SLOW_PATH int see(const struct cq *cq, struct ibv_wc *wc, int count)
{
	int i;

	for (i = 0; i < count; i++) {
		u64 key = qp_key(cq->context, wc[i].qp_num);
		struct qp *qp = map_get(&qps_by_number, key);

		if (qp && qp->watched)
			see_locked(qp, key, cq, &wc[i]);
	}
	return count;
}

/* Return: @count. */
static SLOW_PATH int see_from_first_watched(const struct cq *cq, struct ibv_wc *wc, int count)
{
	int i;

	for (i = 0; i < count; i++)
		if (may_be_watched(cq, wc[i].qp_num))
			return i + see(cq, wc + i, count - i);
	return count;
}

/* No QP that we know completes here. */
static SLOW_PATH int poll_unknown(struct ibv_cq *ibv, int room, struct ibv_wc *wc)
{
	const struct context *context = find(ibv->context);

	return context->real.context.ops.poll_cq(ibv, room, wc);
}

/* It asks afterwards: a rule may come, and fail a request, while the provider polls. */
int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *wc)
{
	const struct cq *cq = find(ibv);
	int count;

	if (!cq)
		return poll_unknown(ibv, room, wc);
	count = cq->poll(ibv, room, wc);
	if (count <= 0 || !cq->watched || (count == 1 && !may_be_watched(cq, wc->qp_num)))
		return count;
	return see_from_first_watched(cq, wc, count);
}

/* Return: 0, as the poll does. */
static SLOW_PATH int see_current(const struct cq *cq)
{
	struct ibv_cq_ex *ibv = (struct ibv_cq_ex *)cq->ibv;
	struct ibv_wc wc = {
		.wr_id = ibv->wr_id, .status = ibv->status, .qp_num = ibv_wc_read_qp_num(ibv)
	};

	if (wc.status == IBV_WC_SUCCESS) {
		wc.opcode = ibv_wc_read_opcode(ibv);
		wc.byte_len = ibv_wc_read_byte_len(ibv);
	}
	see(cq, &wc, 1);
	ibv->status = wc.status;
	return 0;
}

static SLOW_PATH int see_current_if_watched(const struct cq *cq)
{
	u32 qp_num = ibv_wc_read_qp_num((struct ibv_cq_ex *)cq->ibv);

	return may_be_watched(cq, qp_num) ? see_current(cq) : 0;
}

static int start_poll(struct ibv_cq_ex *ibv, struct ibv_poll_cq_attr *attr)
{
	const struct cq *cq = find(ibv);
	int err = cq->start_poll(ibv, attr);

	return !err && cq->watched ? see_current_if_watched(cq) : err;
}

static int next_poll(struct ibv_cq_ex *ibv)
{
	const struct cq *cq = find(ibv);
	int err = cq->next_poll(ibv);

	return !err && cq->watched ? see_current_if_watched(cq) : err;
}

/* Return: our record of it, old or new; NULL if there is no CQ, or no memory. */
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

/* A plain CQ is tracked with its first QP. */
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
	/* In place: the program's structure may be longer than the one that we know. */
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

/* Others must not find our record at an address that is free, so it is hidden for the call. */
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
