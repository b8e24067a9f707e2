/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The inline parts of a post. It takes the first of these three ways that is open to it:
 *
 * - A shortcut, which asks only the one rule that can match the requests.
 * - rf_vqp_pass_post(), for any other chain on which no rule fires. This opens the shortcuts.
 * - rf_vqp_post(), which describes each request to each rule.
 */
#ifndef RF_POST_H
#define RF_POST_H

#include "core/verbs/pass.h"
#include "library.h"

static __always_inline struct rf_wr_head rf_side_wr_head(const void *wr, enum rdmafault_dir dir)
{
	const struct ibv_send_wr *send = wr;
	const struct ibv_recv_wr *recv = wr;

	if (dir == RX)
		return (struct rf_wr_head){ recv->next, recv->wr_id, RDMAFAULT_POST_RECV };
	return (struct rf_wr_head){
		send->next, send->wr_id, post_of_opcode(send->opcode), wr_is_signalled(send)
	};
}

static __always_inline bool rf_side_wr_has_data(const void *wr, enum rdmafault_dir dir)
{
	const struct ibv_send_wr *send = wr;
	const struct ibv_recv_wr *recv = wr;

	if (dir == RX)
		return recv->num_sge > 0 && recv->sg_list->length;
	return !(send->send_flags & IBV_SEND_INLINE) && send->num_sge > 0 && send->sg_list->length;
}

static __always_inline bool rf_side_pass_match(struct rf_binding *binding, u64 now)
{
	return binding_pass(container_of(binding, struct binding, engine), 1, now);
}

/* @step is 1 when the request is offered, and -1 when it is then refused. */
static __always_inline void qp_count_post(struct qp *qp, enum rdmafault_dir dir, u8 post,
					  bool signalled, int step)
{
	rf_vqp_count_post(&qp->vqp, dir, signalled, step);
	rf_count_post_as(&qp->record->counts.account, post, step);
}

/* A stall is timed from when the first send is outstanding. @now may be 0. */
static __always_inline void qp_await_sends(struct qp *qp, u64 now)
{
	u64 *since = &qp->record->progress.paths[RF_PATH_SENDS].waiting_since;

	if (unlikely(!*since) && rf_vqp_outstanding(&qp->vqp))
		*since = now ?: monotonic_ns();
}

/* Counts a request that has taken the shortcut. @post is its kind, and @now may be 0. */
static __always_inline void qp_count_shortcut(struct qp *qp, const void *wr, enum rdmafault_dir dir,
					      u8 post, u64 now)
{
	const struct ibv_send_wr *send = wr;

	/* Neither has a shortcut. Saying so spares the functions below their tests. */
	if (post == RF_POST_OTHER || qp->vqp.hides_flushes)
		__builtin_unreachable();
	if (dir == RX) {
		qp_count_post(qp, RX, post, true, 1);
	} else if (wr_is_signalled(send) || qp->vqp.signals_all) {
		rf_vqp_note_send(&qp->vqp, send->wr_id, true);
		qp_count_post(qp, TX, post, true, 1);
		qp_await_sends(qp, now);
	} else {
		rf_vqp_note_send(&qp->vqp, send->wr_id, false);
		qp_count_post(qp, TX, post, false, 1);
	}
}

/*
 * @wr is alone, and @post is its kind.
 * Return: true if it is counted, and the caller is to post it. Otherwise nothing is changed.
 */
static __always_inline bool qp_take_shortcut(struct qp *qp, const void *wr, enum rdmafault_dir dir,
					     u8 post)
{
	struct binding *binding;

	if (unlikely(!lock_try(&qp->lock)))
		return false;
	binding = qp->shortcuts.of[post];
	if (unlikely(!binding || !binding_pass(binding, 1, 0))) {
		qp_unlock(qp);
		return false;
	}
	qp_count_shortcut(qp, wr, dir, post, 0);
	qp_unlock(qp);
	return true;
}

#endif
