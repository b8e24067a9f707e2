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
 *		err = post the request, fail the QP, raise the event, or notify the CQ;
 *		lock;
 *		rf_vqp_step_done(vqp, &step, err, now);
 *	}
 *
 * The side then sets its timer to rf_vqp_due(). Only one thread at a time may run this
 * loop for a direction, and requests must not be discarded while it does.
 *
 * complete.c says how the side's polls get the completions that the engine makes.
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

/* A QP that is older than the side, and whose driver does not report these, is given them. */
#define RF_ASSUMED_TIMEOUT 14
#define RF_ASSUMED_RETRY_CNT 7

/* These are values of enum ib_wc_opcode, which are the same in libibverbs. */
#define RF_WC_OP_SEND 0
#define RF_WC_OP_WRITE 1
#define RF_WC_OP_RECV 128

/* These are the drivers that the engine or a side treats in their own way. */
enum rf_driver {
	RF_DRIVER_OTHER,
	RF_DRIVER_MLX5,
	RF_DRIVER_BNXT_RE,
	RF_DRIVER_IRDMA,
	RF_DRIVER_HNS,
};

/* Return: whether the driver sets the opcode of a completion with an error. */
static inline bool rf_driver_sets_opcode(enum rf_driver driver)
{
	return driver == RF_DRIVER_BNXT_RE || driver == RF_DRIVER_IRDMA;
}

/* A completion. With an error, a device need not set @opcode or @len. */
struct rf_wc {
	u64 wr_id;
	u32 status;
	u32 opcode;
	u32 vendor_err;
	u32 len;
};

/**
 * struct rf_held_wr - a copy of a work request that the device does not have
 * @held: its place in a queue. A due time of 0 cancels @lost and @effect.
 * @request: the copy, in the side's own format
 * @objects: the AH, MR or MW that the copy points to
 * @site: where it was posted from, if that is known
 * @wc: the completion that it gets if the engine completes it
 * @wait_until: the latest that @effect waits for earlier sends, or a send for room in the queue
 * @progress_at: when @progress last changed
 * @lost_ns: how long its lost transmissions have taken
 * @earlier: the value of the queue's @posted before this request
 * @progress: the number of completed sends, as it was last seen while @effect waited
 * @gap: in a soft CQ, how many of the device's completions come between the entry before and this
 * @effect: what happens to the QP when the request's turn comes
 * @losses: how many of its transmissions have been lost
 * @lost: the latest transmission is lost, and the hold stands for the ACK timeout
 * @signalled: it has a completion even if it succeeds
 * @queue_full: the device had no room for it, so it waits even if the QP is in error
 * @refused: the device has rejected it
 * @flushed: it was posted in SQE, so it is flushed even if the QP has recovered since
 * @may_follow: in a soft CQ, the device may still flush earlier requests that were not counted
 * @failed: in a soft CQ, it is the request that failed the QP
 */
struct rf_held_wr {
	struct rf_held held;
	void *request;
	const void *objects[2];
	const struct rf_site *site;
	struct rf_wc wc;
	u64 wait_until;
	u64 progress_at;
	u64 lost_ns;
	u32 earlier;
	u32 progress;
	u32 gap;
	struct rf_qp_effect effect;
	u8 losses;
	bool lost;
	bool signalled;
	bool queue_full;
	bool refused;
	bool flushed;
	bool may_follow;
	bool failed;
};

/**
 * struct rf_soft_cq - the completions of one QP on one CQ that the engine has yet to report
 * @queue: the requests that carry them, in order
 * @deadline: when the entries stop waiting for the device's completions, or 0
 * @awaited: the sum of the entries' gaps
 * @polls: how often the CQ has been polled since @queue was last empty
 * @has_displaced: since then, a completion of the device has been put into @queue
 */
struct rf_soft_cq {
	struct rf_hold queue;
	u64 deadline;
	u32 awaited;
	u32 polls;
	bool has_displaced;
};

/* These are the unsignalled sends that the device has got since the last signalled one. */
struct rf_unsignalled {
	u64 lowest_id;
	u64 highest_id;
	u64 released_at;		/* A held send was last posted then. */
	u32 count;
};

/**
 * struct rf_vqp - a QP or an SRQ, as the engine knows it
 * @info: what rules select it by. The side keeps the state in it current.
 * @posted: for each queue, the requests posted so far that will have a completion
 * @completed: how many of those have completed
 * @bindings: the head of the side's list of the rules that select it, oldest first
 * @hold: the held sends and receives. The first stays there while the side posts it.
 * @effects: for each direction, what must happen before its next request is posted
 * @cqs: the CQ of each queue. They are only compared.
 * @soft: the soft CQ of each queue. If the queues share a CQ, both use the first.
 * @unsignalled: the sends that have no completion to show that they have finished
 * @nic: the profile that gives its timers and its vendor_err values, or NULL. The side sets it.
 * @site: where the post or modify is called from, or NULL. The side sets it before the call.
 * @tries_passed: how many pairs of a request and a binding rf_vqp_pass_post() has dealt with
 * @max_wr: the depth of each queue
 * @max_inline: the most inline bytes that a send may have
 * @max_sge: the most SGEs that a request of each queue may have
 * @driver: a value of enum rf_driver
 * @timeout: the QP's attribute of that name
 * @retry_cnt: the QP's attribute of that name
 * @notify: for each queue, its soft CQ has news for whoever waits for the CQ
 * @signals_all: every send has a completion, whatever its flags say
 * @err_pending: a receive has completed with an injected error, so the QP must fail too
 * @sq_error: a send has failed while the device's QP works on, so the engine flushes the sends
 * @hides_flushes: a send has failed, so those in @unsignalled must not be seen to be flushed
 * @draining: the owner has itself moved the QP to ERR
 * @ignores_late_posts: the device would not flush a request that it gets in the error state
 * @missed_posts: requests may have been posted that @posted does not count
 * @is_srq: it has only a receive queue, and no state that could fail
 */
struct rf_vqp {
	const struct rf_qp_info *info;
	u32 posted[RF_DIRS];
	u32 completed[RF_DIRS];
	struct rf_binding *const *bindings;
	struct rf_hold hold[RF_DIRS];
	struct rf_qp_effect effects[RF_DIRS];
	const void *cqs[RF_DIRS];
	struct rf_soft_cq soft[RF_DIRS];
	struct rf_unsignalled unsignalled;
	const struct rf_nic_profile *nic;
	const struct rf_site *site;
	u32 tries_passed;
	u32 max_wr[RF_DIRS];
	u32 max_inline;
	u16 max_sge[RF_DIRS];
	u8 driver;
	u8 timeout;
	u8 retry_cnt;
	bool notify[RF_DIRS];
	bool signals_all;
	bool err_pending;
	bool sq_error;
	bool hides_flushes;
	bool draining;
	bool ignores_late_posts;
	bool missed_posts;
	bool is_srq;
};

/* The fields that are read here have the same names in the kernel and in libibverbs. */
#define rf_vqp_init(vqp, qp_info, list, qp, cap, all_signalled) (*(vqp) = (struct rf_vqp){ \
	.info = qp_info, \
	.bindings = list, \
	.cqs = { (qp)->send_cq, (qp)->recv_cq }, \
	.max_wr = { (cap)->max_send_wr, (cap)->max_recv_wr }, \
	.max_sge = { (cap)->max_send_sge, (cap)->max_recv_sge }, \
	.max_inline = (cap)->max_inline_data, \
	.signals_all = all_signalled, \
})

enum rf_step_type {
	RF_STEP_WAIT,
	RF_STEP_POST,
	RF_STEP_FAIL_QP,	/* The side moves the QP to ERR. */
	RF_STEP_FAIL_SQ,	/* The side only notes SQE, for which no modify can ask. */
	RF_STEP_RAISE,
	RF_STEP_NOTIFY,		/* The side wakes whoever waits for the direction's CQ. */
};

struct rf_step {
	enum rf_step_type type;
	enum rdmafault_dir dir;
	struct rf_held_wr *wr;		/* RF_STEP_POST posts this request. */
	u8 event;			/* RF_STEP_RAISE raises this event. */
};

/* post.c */
int rf_vqp_post(struct rf_vqp *vqp, const void **wr, enum rdmafault_dir dir, u32 earlier,
		bool all_or_none, u64 now);
void rf_vqp_retransmit(struct rf_vqp *vqp, struct rf_held_wr *wr, u64 now);

/* complete.c */
u32 rf_vqp_vendor_err(const struct rf_vqp *vqp, u32 status, s64 planned);
void rf_vqp_make_up(struct rf_vqp *vqp, enum rdmafault_dir dir, u32 status, u64 now);
bool rf_vqp_complete(struct rf_vqp *vqp, const void *cq, struct rf_wc *wc, u64 now);
void rf_vqp_count_poll(struct rf_vqp *vqp, const void *cq);
bool rf_vqp_poll(struct rf_vqp *vqp, const void *cq, u32 backlog, struct rf_wc *wc);

/* release.c */
struct rf_step rf_vqp_next_post(struct rf_vqp *vqp, enum rdmafault_dir dir, u64 now);
struct rf_step rf_vqp_next(struct rf_vqp *vqp, enum rdmafault_dir dir, u64 now);
bool rf_vqp_step_done(struct rf_vqp *vqp, const struct rf_step *step, int err, u64 now);
u64 rf_vqp_due(const struct rf_vqp *vqp, enum rdmafault_dir dir);
void rf_vqp_expedite(struct rf_vqp *vqp, bool (*is_active)(u32 id));
bool rf_vqp_holds(const struct rf_vqp *vqp, const void *object);
void rf_vqp_fail(struct rf_vqp *vqp);
u32 rf_vqp_abandon(struct rf_vqp *vqp, const void *object, u64 now);
void rf_vqp_reset(struct rf_vqp *vqp);

/* control.c */
int rf_vqp_modify(struct rf_vqp *vqp, struct rf_qp_attr *attr, u64 now,
		  struct rf_binding **in_call);
void rf_vqp_modified(struct rf_vqp *vqp, const struct rf_qp_attr *attr);
u32 rf_vqp_queried(const struct rf_vqp *vqp, u32 state);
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
/* Counts a call that a "fail" rule could match. It is called only if the item has a site. */
void rf_side_count_call(struct rf_vqp *vqp, enum rf_point point, const struct rf_item *item);
/* Return: false if another QP of the link has already had the rule's event in this window. */
bool rf_side_claim_link(struct rf_vqp *vqp, const struct rf_binding *binding, u64 window);

/* Return: the binding of the oldest rule, from @first on, that fires on the item; or NULL. */
static inline struct rf_binding *rf_vqp_match(struct rf_vqp *vqp, struct rf_binding *first,
					      enum rf_point point, const struct rf_item *item,
					      u64 now)
{
	struct rf_binding *binding;

	if (item->site && item->round <= 1)
		rf_side_count_call(vqp, point, item);
	rf_for_each_binding(binding, first)
		if (rf_side_fires(vqp, binding, point, item, now))
			break;
	return binding;
}

static inline bool rf_vqp_in_error(const struct rf_vqp *vqp)
{
	return READ_ONCE(vqp->info->state) == RDMAFAULT_STATE_ERR;
}

/* An iWARP QP reaches RTS inside its driver, where neither side sees the change. */
static inline enum rdmafault_state rf_vqp_post_state(const struct rf_vqp *vqp,
						     enum rdmafault_dir dir)
{
	enum rdmafault_state state = READ_ONCE(vqp->info->state);

	if (likely(state == RDMAFAULT_STATE_RTS) ||
	    (dir == RDMAFAULT_DIR_TX && vqp->info->transport == RDMAFAULT_TRANSPORT_IWARP &&
	     state < RDMAFAULT_STATE_RTS))
		return RDMAFAULT_STATE_RTS;
	return state;
}

/* A QP in error gets no faults, because its owner may be draining it to free the buffers. */
static inline bool rf_vqp_may_fault(const struct rf_vqp *vqp, enum rdmafault_dir dir,
				    enum rdmafault_state state)
{
	return state >= (dir == RDMAFAULT_DIR_TX ? RDMAFAULT_STATE_RTS : RDMAFAULT_STATE_INIT) &&
	       state <= RDMAFAULT_STATE_RTS && !vqp->err_pending && !vqp->sq_error;
}

static inline bool rf_vqp_is_reliable(const struct rf_vqp *vqp)
{
	return vqp->info->type == RDMAFAULT_QPT_RC;
}

/* A kernel driver's drain posts a marker that we never see, and whose flush must be shown. */
static inline bool rf_vqp_driver_may_drain(const struct rf_vqp *vqp)
{
	return vqp->draining && !vqp->info->user;
}

static inline struct rf_held_wr *rf_first_wr(const struct rf_hold *hold)
{
	return hold->head ? container_of(hold->head, struct rf_held_wr, held) : NULL;
}

/* Return: the index of the soft CQ that adds to @cq. Queues that share a CQ share a soft CQ. */
static inline int rf_vqp_soft_index(const struct rf_vqp *vqp, const void *cq)
{
	return cq == vqp->cqs[RDMAFAULT_DIR_TX] ? RDMAFAULT_DIR_TX : RDMAFAULT_DIR_RX;
}

/* Return: whether the engine itself flushes the direction's requests. */
static inline bool rf_vqp_flushes(const struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	return vqp->sq_error && dir == RDMAFAULT_DIR_TX;
}

/* Return: whether a new request must queue, so that it overtakes no request and no error. */
static inline bool rf_vqp_blocks(const struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	return vqp->hold[dir].head ||
	       ((vqp->err_pending || rf_vqp_flushes(vqp, dir)) && !rf_vqp_in_error(vqp));
}

/* Return: whether polls must ask rf_vqp_poll() for completions. */
static inline bool rf_vqp_is_completing(const struct rf_vqp *vqp)
{
	return vqp->soft[RDMAFAULT_DIR_TX].queue.head || vqp->soft[RDMAFAULT_DIR_RX].queue.head;
}

/* Each CQ for which the engine has completions is to be notified again. */
static inline void rf_vqp_renotify(struct rf_vqp *vqp)
{
	vqp->notify[RDMAFAULT_DIR_TX] |= !!vqp->soft[RDMAFAULT_DIR_TX].queue.head;
	vqp->notify[RDMAFAULT_DIR_RX] |= !!vqp->soft[RDMAFAULT_DIR_RX].queue.head;
}

/* Return: whether the QP's posts and completions need not pass through the engine. */
static inline bool rf_vqp_is_idle(const struct rf_vqp *vqp)
{
	return !*vqp->bindings && !vqp->err_pending && !vqp->sq_error && !vqp->hides_flushes &&
	       !vqp->hold[RDMAFAULT_DIR_TX].head && !vqp->hold[RDMAFAULT_DIR_RX].head &&
	       !rf_vqp_is_completing(vqp);
}

/* Return: how many signalled sends have yet to complete. */
static inline u32 rf_vqp_outstanding(const struct rf_vqp *vqp)
{
	s32 count = vqp->posted[RDMAFAULT_DIR_TX] - vqp->completed[RDMAFAULT_DIR_TX];

	return count > 0 ? count : 0;
}

/* Nothing that is outstanding will be seen to complete. */
static inline void rf_vqp_forget_outstanding(struct rf_vqp *vqp)
{
	memcpy(vqp->completed, vqp->posted, sizeof(vqp->completed));
	vqp->unsignalled.count = 0;
	vqp->missed_posts = READ_ONCE(vqp->info->state) != RDMAFAULT_STATE_RESET;
}

/* @step is 1 when the request is offered, and -1 when it is then refused. */
static inline void rf_vqp_count_post(struct rf_vqp *vqp, enum rdmafault_dir dir, bool signalled,
				     int step)
{
	if (dir == RDMAFAULT_DIR_RX || signalled || vqp->signals_all)
		vqp->posted[dir] += step;
}

/* Takes note of a send that goes to the device. */
static inline void rf_vqp_note_send(struct rf_vqp *vqp, u64 wr_id, bool signalled)
{
	struct rf_unsignalled *sends = &vqp->unsignalled;

	if (unlikely(vqp->hides_flushes)) {
		/* This send's flush must be seen, and could not be told from those that are not. */
		vqp->hides_flushes = wr_id < sends->lowest_id || wr_id > sends->highest_id;
	} else if (signalled) {
		sends->count = 0;
	} else {
		sends->lowest_id = sends->count ? min(sends->lowest_id, wr_id) : wr_id;
		sends->highest_id = sends->count ? max(sends->highest_id, wr_id) : wr_id;
		sends->count++;
	}
}

/* Nothing is outstanding if the request was posted before the side looked, or to an SRQ. */
static inline void rf_vqp_count_completed(struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	if ((s32)(vqp->posted[dir] - vqp->completed[dir]) > 0)
		vqp->completed[dir]++;
}

/*
 * This is the short cut for a successful completion. @rules_on_receives may be false only if no
 * bound rule is tried at RF_AT_COMPLETION.
 * Return: true if the completion is now counted. Otherwise the side calls rf_vqp_complete().
 */
static inline bool rf_vqp_pass_success(struct rf_vqp *vqp, u32 opcode, bool rules_on_receives)
{
	enum rdmafault_dir dir = opcode & RF_WC_OP_RECV ? RDMAFAULT_DIR_RX : RDMAFAULT_DIR_TX;

	if (rf_vqp_is_completing(vqp) ||
	    (dir == RDMAFAULT_DIR_RX && (rules_on_receives || vqp->err_pending)))
		return false;
	rf_vqp_count_completed(vqp, dir);
	return true;
}

#endif
