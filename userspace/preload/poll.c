// SPDX-License-Identifier: GPL-2.0
/* Polling CQs. Only the completions of intercepted QPs are counted and shown to the engine. */
#include "library.h"

static_assert(IBV_WC_RECV == RF_WC_OP_RECV && IBV_WC_RDMA_WRITE == RF_WC_OP_WRITE);

/* Tells the QP's CQs whether the engine has completions for them. */
void qp_update_completers(struct qp *qp)
{
	int dir;

	for (dir = 0; dir < RF_DIRS; dir++) {
		struct completer *completer = &qp->completers[dir];
		bool completing = qp->vqp.soft[dir].queue.head;
		struct cq *cq = qp->cqs[dir];

		if (!cq || completing == !!completer->cq)
			continue;
		lock_take(&cq->completers_lock);
		if (completing)
			TAILQ_INSERT_TAIL(&cq->completers, completer, node);
		else
			TAILQ_REMOVE(&cq->completers, completer, node);
		completer->qp = qp;
		completer->cq = completing ? cq : NULL;
		cq->completing += completing ? 1 : -1;
		lock_release(&cq->completers_lock);
	}
}

/* Gives the application the completion that the engine has chosen, and counts it. */
static void show(struct qp *qp, const struct rf_wc *chosen, struct ibv_wc *wc, u64 now)
{
	struct rf_account *account = &qp->record->counts.account;

	wc->wr_id = chosen->wr_id;
	wc->status = chosen->status;
	wc->opcode = chosen->opcode;
	wc->vendor_err = chosen->vendor_err;
	wc->byte_len = chosen->len;
	if (wc->status != IBV_WC_SUCCESS) {
		rf_count_error_wc(account, wc->status, wc->vendor_err, realtime_ns());
		/* An error may leave a datagram QP in SQE, from which the application recovers. */
		if (!rf_qp_is_datagram(&qp->info) && !qp->vqp.sq_error)
			qp_found_in_error(qp, wc->status != IBV_WC_WR_FLUSH_ERR);
		qp_suspect(qp);
		return;
	}
	account->counters.completions[IBV_WC_SUCCESS]++;
	qp->record->progress.carried++;
	rf_progress_complete(&qp->record->progress, wc->opcode & IBV_WC_RECV ? RX : TX,
			     rf_vqp_outstanding(&qp->vqp), now);
}

static void report_error(const struct ibv_wc *wc)
{
	if (wc->status != IBV_WC_SUCCESS)
		report_before(wc->status == IBV_WC_WR_FLUSH_ERR ? FIRST_FLUSH :
								  FIRST_FAILED_REQUEST);
}

/* @wc is the device's, and may be changed. Return: whether the application is to see it. */
bool poll_inspect(const struct cq *cq, struct ibv_wc *wc)
{
	struct rf_wc seen = { wc->wr_id, wc->status, wc->opcode, wc->vendor_err, wc->byte_len };
	u64 key = qp_key(cq->context, wc->qp_num), now;
	struct qp *qp = map_get(&qps_by_number, key);
	bool shown = true;

	if (!qp || !qp->intercepted)
		return true;
	lock_take(&qp->lock);
	if (qp->key == key) {
		now = monotonic_ns();
		shown = (!seen.status && rf_vqp_pass_success(&qp->vqp, seen.opcode, true)) ||
			rf_vqp_complete(&qp->vqp, cq->ibv, &seen, now);
		if (seen.status)
			qp_close_shortcuts(qp);
		if (shown)
			show(qp, &seen, wc, now);
	}
	qp_unlock(qp);
	report_error(wc);
	return shown;
}

static int poll_soft_cq(struct qp *qp, const struct cq *cq, int room, struct ibv_wc *wc,
			u32 backlog)
{
	struct rf_wc made;
	int count, i;

	qp_lock(qp);
	if (backlog)
		rf_vqp_count_poll(&qp->vqp, cq->ibv);
	for (count = 0; count < room && rf_vqp_poll(&qp->vqp, cq->ibv, backlog, &made); count++) {
		wc[count] = (struct ibv_wc){ .qp_num = qp->info.lqpn };
		show(qp, &made, &wc[count], monotonic_ns());
	}
	if (count)
		qp_update_intercept(qp);
	qp_unlock(qp);
	for (i = 0; i < count; i++)
		report_error(&wc[i]);
	return count;
}

/*
 * Fetches the completions that the engine has made. @backlog is as for rf_vqp_poll(). If a QP has
 * left the list while we looked at it, the walk begins again, so that it skips no other.
 * Return: how many there were.
 */
int poll_soft_cqs(struct cq *cq, int room, struct ibv_wc *wc, u32 backlog)
{
	struct completer *completer;
	int count = 0;

	lock_take(&cq->completers_lock);
	completer = TAILQ_FIRST(&cq->completers);
	while (completer && count < room) {
		struct qp *qp = completer->qp;

		lock_release(&cq->completers_lock);
		count += poll_soft_cq(qp, cq, room - count, wc + count, backlog);
		lock_take(&cq->completers_lock);
		completer = completer->cq == cq ? TAILQ_NEXT(completer, node) :
						  TAILQ_FIRST(&cq->completers);
	}
	lock_release(&cq->completers_lock);
	return count;
}

/*
 * The device has just put @polled completions into @wc. An application takes a short count to mean
 * that the CQ is empty, so hidden completions are replaced. Return: as ibv_poll_cq() does.
 */
static SLOW_PATH int inspect(const struct cq *cq, int room, struct ibv_wc *wc, int polled)
{
	int count = 0, i;

	while (polled > 0) {
		int end = count + polled;

		for (i = count; i < end; i++) {
			if (may_be_intercepted(cq, wc[i].qp_num) && !poll_inspect(cq, &wc[i]))
				continue;
			if (count != i)
				wc[count] = wc[i];
			count++;
		}
		if (end < room || count == room)
			return count;
		polled = cq->poll(cq->ibv, room - count, wc + count);
	}
	return count ?: polled;
}

static SLOW_PATH int poll_completing(struct cq *cq, int room, struct ibv_wc *wc)
{
	int count = poll_soft_cqs(cq, room, wc, cq->ibv->cqe), polled;

	if (count == room)
		return count;
	polled = inspect(cq, room - count, wc + count, cq->poll(cq->ibv, room - count, wc + count));
	count += max(polled, 0);
	count += poll_soft_cqs(cq, room - count, wc + count, 0);
	return count ?: polled;
}

/* A provider's own call has created this CQ, so no rule selects its QPs. */
static SLOW_PATH int poll_unknown(struct ibv_cq *ibv, int room, struct ibv_wc *wc)
{
	return provider_ops(ibv->context)->poll_cq(ibv, room, wc);
}

/* The CQ is checked after the poll, because a new rule may fail a request in the meantime. */
int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *wc)
{
	struct cq *cq = find(ibv);
	int count;

	if (!cq)
		return poll_unknown(ibv, room, wc);
	if (cq->completing)
		return poll_completing(cq, room, wc);
	count = cq->poll(ibv, room, wc);
	if (count <= 0 || !cq->intercepted || (count == 1 && !may_be_intercepted(cq, wc->qp_num)))
		return count;
	return inspect(cq, room, wc, count);
}
