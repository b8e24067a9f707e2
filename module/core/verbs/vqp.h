/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The verbs engine decides what faults do to a QP's work requests and completions.
 * It serves two sides: the module, for kernel QPs, and the library, for applications'.
 *
 * A side holds one lock around every call for a QP. The sides lock differently around
 * calls into the device, so the engine makes none. It returns steps instead:
 *
 *	while ((step = rf_vqp_next(vqp, dir, now)).type != RF_STEP_WAIT) {
 *		unlock;
 *		err = post the request, move the QP to ERR, or raise the event;
 *		lock;
 *		rf_vqp_step_done(vqp, &step, err, now);
 *	}
 *
 * The side then sets its timer to rf_vqp_due(). Only one thread at a time may run this
 * loop for a direction, and requests must not be discarded while it does.
 */
#ifndef RF_CORE_VERBS_VQP_H
#define RF_CORE_VERBS_VQP_H

#include "action.h"
#include "hold.h"

/* rf_vqp_post() has taken no request, so the side posts the whole chain itself. */
#define RF_VQP_PASS 1

/* Only the byte that a key's owner chooses is changed: the rest could name another valid MR. */
#define RF_KEY_FLIP 0x80

/* Timers come no more often than this, however short a rule's period is. */
#define RF_TICK_MIN_NS NSEC_PER_MSEC

/* What the engine needs to know of a work request. */
struct rf_wr_info {
	const void *next;
	u64 wr_id;
	u64 len;
	u32 kinds;
	int sges;
	bool signalled;
	bool is_inline;
};

/**
 * struct rf_held_wr - a copy of a work request that the device does not have yet
 * @held: its place in the queue. A due time of 0 cancels @lost and @effect.
 * @request: the copy, in the side's own format
 * @objects: the AH, MR or MW that the copy points to
 * @wr_id: the request's ID
 * @wait_until: how long @effect waits for the earlier sends, or a send for room in the queue
 * @earlier_sends: the value of the QP's @signalled before this request
 * @effect: what happens to the QP when the request's turn comes
 * @losses: how many of its transmissions have been lost
 * @lost: the latest transmission is lost, and the hold stands for the ACK timeout
 * @queue_full: the device had no room for it, so it waits even if the QP is in error
 * @refused: the device has rejected it
 */
struct rf_held_wr {
	struct rf_held held;
	void *request;
	const void *objects[2];
	u64 wr_id;
	u64 wait_until;
	u32 earlier_sends;
	struct rf_qp_effect effect;
	u8 losses;
	bool lost;
	bool queue_full;
	bool refused;
};

/**
 * struct rf_vqp - a QP or an SRQ, as the engine knows it
 * @info: what rules select it by. The side keeps the state in it current.
 * @signalled: the sends posted so far that will have a completion
 * @completed: how many of those have completed with success
 * @bindings: the head of the side's list of the rules that select it, oldest first
 * @hold: the held sends and receives. The first stays there while the side posts it.
 * @effects: for each direction, what must happen before its next request is posted
 * @rewrite_id: the send whose flush completion is to get @rewrite_status
 * @max_wr: the depth of each queue
 * @max_sge: the most SGEs that a request of each queue may have
 * @max_inline: the most inline bytes that a send may have
 * @rewrite_status: the injected status, or 0 if there is none
 * @timeout: the QP's attribute of that name
 * @retry_cnt: the QP's attribute of that name
 * @signals_all: every send has a completion, whatever its flags say
 * @err_pending: a receive has completed with an injected error, so the QP must fail too
 * @is_srq: it has only a receive queue, and no state that could fail
 */
struct rf_vqp {
	const struct rf_qp_info *info;
	u32 signalled;
	u32 completed;
	struct rf_binding *const *bindings;
	struct rf_hold hold[RF_DIRS];
	struct rf_qp_effect effects[RF_DIRS];
	u64 rewrite_id;
	u32 max_wr[RF_DIRS];
	u32 max_sge[RF_DIRS];
	u32 max_inline;
	u8 rewrite_status;
	u8 timeout;
	u8 retry_cnt;
	bool signals_all;
	bool err_pending;
	bool is_srq;
};

/* @cap is a struct ib_qp_cap or a struct ibv_qp_cap, whose fields have the same names. */
#define rf_vqp_init(vqp, qp_info, list, cap, all_signalled) (*(vqp) = (struct rf_vqp){ \
	.info = qp_info, \
	.bindings = list, \
	.max_wr = { (cap)->max_send_wr, (cap)->max_recv_wr }, \
	.max_sge = { (cap)->max_send_sge, (cap)->max_recv_sge }, \
	.max_inline = (cap)->max_inline_data, \
	.signals_all = all_signalled, \
})

enum rf_step_type { RF_STEP_WAIT, RF_STEP_POST, RF_STEP_FAIL_QP, RF_STEP_RAISE };

struct rf_step {
	enum rf_step_type type;
	enum rdmafault_dir dir;
	struct rf_held_wr *wr;		/* RF_STEP_POST posts this request. */
	u8 event;			/* RF_STEP_RAISE raises this event. */
};

/* A completion. Only @wr_id, @status and @on_send_cq are valid unless it is a success. */
struct rf_wc {
	u64 wr_id;
	u32 status;
	u32 len;
	u32 kinds;			/* It is a receive's opcode, or 0 for a send. */
	bool on_send_cq;
};

/* post.c */
int rf_vqp_post(struct rf_vqp *vqp, const void **wr, enum rdmafault_dir dir, u32 earlier_sends,
		bool all_or_none, u64 now);
void rf_vqp_retransmit(struct rf_vqp *vqp, struct rf_held_wr *wr, u64 now);
u32 rf_vqp_complete(struct rf_vqp *vqp, const struct rf_wc *wc, u64 now);

/* release.c */
struct rf_step rf_vqp_next_post(struct rf_vqp *vqp, enum rdmafault_dir dir);
struct rf_step rf_vqp_next(struct rf_vqp *vqp, enum rdmafault_dir dir, u64 now);
bool rf_vqp_step_done(struct rf_vqp *vqp, const struct rf_step *step, int err, u64 now);
u64 rf_vqp_due(const struct rf_vqp *vqp, enum rdmafault_dir dir);
void rf_vqp_expedite(struct rf_vqp *vqp, bool (*is_active)(u32 id));
bool rf_vqp_holds(const struct rf_vqp *vqp, const void *object);
void rf_vqp_fail(struct rf_vqp *vqp);
u32 rf_vqp_abandon(struct rf_vqp *vqp, const void *object);
void rf_vqp_reset(struct rf_vqp *vqp);

/* control.c */
int rf_vqp_modify(struct rf_vqp *vqp, struct rf_qp_attr *attr, u64 now,
		  struct rf_binding **fail_nth);
void rf_vqp_modified(struct rf_vqp *vqp, const struct rf_qp_attr *attr);
bool rf_vqp_tick(struct rf_vqp *vqp, u64 now, u64 *next);

/*
 * Each side defines the functions below, and the engine calls them under the side's lock.
 * A work request that is passed as a void pointer is a send or a receive, as @dir says.
 */
void rf_side_describe_wr(const void *wr, enum rdmafault_dir dir, struct rf_wr_info *info);
/* Return: 0, with @request and @objects of the copy set; or a negative errno. */
int rf_side_copy_wr(const struct rf_vqp *vqp, const void *wr, enum rdmafault_dir dir,
		    const struct rf_wr_info *info, struct rf_held_wr **copy);
void rf_side_free_wr(struct rf_held_wr *wr);
/* The request has the key, because its rule has checked that. */
void rf_side_flip_key(struct rf_held_wr *wr, enum rf_key key);
/* Turns the request into a receive, a WRITE or a SEND of no bytes, with the same ID. */
void rf_side_empty_wr(struct rf_held_wr *wr, enum rdmafault_dir dir, bool as_write);
/* Return: false if a limit forbids rules to hold more requests. */
bool rf_side_may_hold(void);
/* Sets @held.rule_id and counts the request for that rule. @binding is NULL to end that. */
void rf_side_set_holder(struct rf_held_wr *wr, const struct rf_binding *binding);
/* Counts the item if it is a match for the rule. Return: whether the triggers fire on it. */
bool rf_side_fires(struct rf_vqp *vqp, struct rf_binding *binding, enum rf_point point,
		   const struct rf_item *item, u64 now);
void rf_side_record_fault(struct rf_vqp *vqp, struct rf_binding *binding,
			  const struct rf_item *item);
/* Return: false if another QP of the link has already had the rule's event in this window. */
bool rf_side_claim_link(struct rf_vqp *vqp, const struct rf_binding *binding, u64 window);

/* Return: the binding of the oldest rule that fires on the item, or NULL. */
static inline struct rf_binding *rf_vqp_match(struct rf_vqp *vqp, enum rf_point point,
					      const struct rf_item *item, u64 now)
{
	struct rf_binding *binding;

	rf_for_each_binding(binding, *vqp->bindings)
		if (rf_side_fires(vqp, binding, point, item, now))
			break;
	return binding;
}

static inline bool rf_vqp_in_error(const struct rf_vqp *vqp)
{
	return READ_ONCE(vqp->info->state) == RDMAFAULT_STATE_ERR;
}

/* Return: whether a new request must queue, so that it overtakes no request and no error. */
static inline bool rf_vqp_blocks(const struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	return vqp->hold[dir].head || (vqp->err_pending && !rf_vqp_in_error(vqp));
}

/* Return: whether the QP's posts and completions need not pass through the engine. */
static inline bool rf_vqp_is_idle(const struct rf_vqp *vqp)
{
	return !*vqp->bindings && !vqp->err_pending && !vqp->rewrite_status &&
	       !vqp->hold[RDMAFAULT_DIR_TX].head && !vqp->hold[RDMAFAULT_DIR_RX].head;
}

static inline u32 rf_vqp_outstanding(const struct rf_vqp *vqp)
{
	s32 count = vqp->signalled - vqp->completed;

	return count > 0 ? count : 0;
}

/* @step is 1 when the send is offered, and -1 when it is then refused. */
static inline void rf_vqp_count_send(struct rf_vqp *vqp, bool signalled, int step)
{
	if (signalled || vqp->signals_all)
		vqp->signalled += step;
}

/* Return: false if nothing was outstanding, because the send was posted before the side looked. */
static inline bool rf_vqp_count_completed(struct rf_vqp *vqp)
{
	if ((s32)(vqp->signalled - vqp->completed) <= 0)
		return false;
	vqp->completed++;
	return true;
}

#endif
