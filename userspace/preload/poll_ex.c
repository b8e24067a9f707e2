// SPDX-License-Identifier: GPL-2.0
/*
 * Polling extended CQs, whose completions are read field by field through the provider's readers.
 *
 * A poll becomes a session when it is to show a completion that the engine has made or changed.
 * Until ibv_end_poll(), other threads' polls then wait, and our readers replace the provider's
 * whenever such a completion is current. A session steps the provider on by ending its poll and
 * starting another, because providers differ in what is allowed after next_poll has found nothing.
 */
#include "library.h"

static const struct ibv_wc *current_wc(const struct ibv_cq_ex *ibv)
{
	return &((const struct cq *)find(ibv))->session.wc;
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ibv)
{
	return current_wc(ibv)->opcode;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *ibv)
{
	return current_wc(ibv)->vendor_err;
}

static uint32_t read_byte_len(struct ibv_cq_ex *ibv)
{
	return current_wc(ibv)->byte_len;
}

static uint32_t read_qp_num(struct ibv_cq_ex *ibv)
{
	return current_wc(ibv)->qp_num;
}

static uint8_t zero8(struct ibv_cq_ex *ibv) { return 0; }
static uint16_t zero16(struct ibv_cq_ex *ibv) { return 0; }
static uint32_t zero32(struct ibv_cq_ex *ibv) { return 0; }
static uint64_t zero64(struct ibv_cq_ex *ibv) { return 0; }

static void read_tm_info(struct ibv_cq_ex *ibv, struct ibv_wc_tm_info *info)
{
	*info = (struct ibv_wc_tm_info){};
}

/* Our completions are errors or sends, for which the other fields mean nothing. */
static const struct ibv_cq_ex readers = {
	.read_opcode = read_opcode,
	.read_vendor_err = read_vendor_err,
	.read_byte_len = read_byte_len,
	.read_imm_data = zero32,
	.read_qp_num = read_qp_num,
	.read_src_qp = zero32,
	.read_wc_flags = zero32,
	.read_slid = zero32,
	.read_sl = zero8,
	.read_dlid_path_bits = zero8,
	.read_completion_ts = zero64,
	.read_cvlan = zero16,
	.read_flow_tag = zero32,
	.read_tm_info = read_tm_info,
	.read_completion_wallclock_ns = zero64,
};

static void copy_readers(struct ibv_cq_ex *to, const struct ibv_cq_ex *from)
{
	size_t first = offsetof(struct ibv_cq_ex, read_opcode);
	size_t end = offsetof(struct ibv_cq_ex, read_completion_wallclock_ns) + sizeof(void *);

	memcpy((char *)to + first, (const char *)from + first, end - first);
}

static struct ibv_cq_ex *extended(const struct cq *cq)
{
	return (struct ibv_cq_ex *)cq->ibv;
}

/* Return: 0, so that the poll can end in a tail call. */
static int present(struct cq *cq, const struct ibv_wc *wc)
{
	struct poll_session *session = &cq->session;
	struct ibv_cq_ex *ibv = extended(cq);

	copy_readers(&session->real, ibv);
	copy_readers(ibv, &readers);
	session->presenting = true;
	session->wc = *wc;
	ibv->wr_id = wc->wr_id;
	ibv->status = wc->status;
	return 0;
}

static void leave_completion(struct cq *cq)
{
	struct poll_session *session = &cq->session;
	struct ibv_cq_ex *ibv = extended(cq);

	if (session->presenting)
		copy_readers(ibv, &session->real);
	if (session->provider_open)
		cq->end_poll(ibv);
	session->presenting = false;
	session->provider_open = false;
}

static bool in_session(const struct cq *cq)
{
	return pthread_equal(cq->session.owner, pthread_self());
}

static void end_poll(struct ibv_cq_ex *ibv)
{
	struct cq *cq = find(ibv);

	if (!in_session(cq)) {
		cq->end_poll(ibv);
		return;
	}
	leave_completion(cq);
	ibv->end_poll = cq->end_poll;
	cq->session.owner = 0;
	cq->completing--;
	pthread_mutex_unlock(&cq->session.lock);
}

/* Another thread's session may be waiting for the provider's lock, so we never wait with it. */
static void begin_session(struct cq *cq, bool provider_open)
{
	struct poll_session *session = &cq->session;

	cq->completing++;
	if (pthread_mutex_trylock(&session->lock)) {
		if (provider_open)
			cq->end_poll(extended(cq));
		provider_open = false;
		pthread_mutex_lock(&session->lock);
	}
	session->owner = pthread_self();
	session->provider_open = provider_open;
	extended(cq)->end_poll = end_poll;
}

enum outcome { UNCHANGED, CHANGED, HIDDEN };

/* Shows the engine the provider's current completion. @wc is set to the engine's answer. */
static enum outcome inspect_current(const struct cq *cq, struct ibv_wc *wc)
{
	struct ibv_cq_ex *ibv = extended(cq);

	*wc = (struct ibv_wc){ ibv->wr_id, ibv->status, .qp_num = ibv_wc_read_qp_num(ibv) };
	if (wc->status == IBV_WC_SUCCESS) {
		wc->opcode = ibv_wc_read_opcode(ibv);
		wc->byte_len = ibv_wc_read_byte_len(ibv);
	} else {
		wc->vendor_err = ibv_wc_read_vendor_err(ibv);
		/* Other providers may print a complaint if the opcode of an error is read. */
		if (rf_driver_sets_opcode(cq->context->driver))
			wc->opcode = ibv_wc_read_opcode(ibv);
	}
	if (!poll_inspect(cq, wc))
		return HIDDEN;
	return wc->wr_id == ibv->wr_id && wc->status == ibv->status ? UNCHANGED : CHANGED;
}

/* Moves a session on to its next completion. Return: as ibv_next_poll() does. */
static int advance(struct cq *cq)
{
	enum outcome outcome;
	struct ibv_wc wc;
	int err;

	do {
		leave_completion(cq);
		if (poll_soft_cqs(cq, 1, &wc, cq->ibv->cqe))
			return present(cq, &wc);
		err = cq->start_poll(extended(cq), &(struct ibv_poll_cq_attr){});
		if (err)
			return poll_soft_cqs(cq, 1, &wc, 0) ? present(cq, &wc) : err;
		cq->session.provider_open = true;
		outcome = inspect_current(cq, &wc);
	} while (outcome == HIDDEN);
	return outcome == CHANGED ? present(cq, &wc) : 0;
}

/* An application does not end a poll whose start has failed. */
static int end_if_failed(struct cq *cq, int err)
{
	if (err)
		end_poll(extended(cq));
	return err;
}

/* The provider has a completion, outside a session. Return: the result of the poll. */
static SLOW_PATH int inspect(struct cq *cq, bool starting)
{
	enum outcome outcome;
	struct ibv_wc wc;

	outcome = inspect_current(cq, &wc);
	if (outcome == UNCHANGED)
		return 0;
	begin_session(cq, true);
	if (outcome == CHANGED)
		return present(cq, &wc);
	return starting ? end_if_failed(cq, advance(cq)) : advance(cq);
}

static inline int inspect_if_needed(struct cq *cq, bool starting)
{
	return may_be_intercepted(cq, ibv_wc_read_qp_num(extended(cq))) ? inspect(cq, starting) : 0;
}

/* rxe ends a poll by itself when next_poll finds nothing, so its users may have left a session. */
static SLOW_PATH int start_completing(struct cq *cq)
{
	if (!in_session(cq))
		begin_session(cq, false);
	return end_if_failed(cq, advance(cq));
}

static SLOW_PATH int next_completing(struct cq *cq)
{
	if (!in_session(cq))
		begin_session(cq, true);
	return advance(cq);
}

static int start_poll(struct ibv_cq_ex *ibv, struct ibv_poll_cq_attr *attr)
{
	struct cq *cq = find(ibv);
	int err;

	if (cq->completing)
		return start_completing(cq);
	err = cq->start_poll(ibv, attr);
	return !err && cq->intercepted ? inspect_if_needed(cq, true) : err;
}

static int next_poll(struct ibv_cq_ex *ibv)
{
	struct cq *cq = find(ibv);
	int err;

	if (cq->completing)
		return next_completing(cq);
	err = cq->next_poll(ibv);
	return !err && cq->intercepted ? inspect_if_needed(cq, false) : err;
}

void poll_ex_wrap(struct cq *cq)
{
	struct ibv_cq_ex *ibv = extended(cq);

	cq->start_poll = ibv->start_poll;
	cq->next_poll = ibv->next_poll;
	cq->end_poll = ibv->end_poll;
	cq->read_vendor_err = ibv->read_vendor_err;
	ibv->read_vendor_err = profile_read_vendor_err;
	ibv->start_poll = start_poll;
	ibv->next_poll = next_poll;
}
