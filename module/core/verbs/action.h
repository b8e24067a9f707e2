/* SPDX-License-Identifier: GPL-2.0 */
/* An action's function describes its fault as a plan, and the engine carries the plan out. */
#ifndef RF_CORE_VERBS_ACTION_H
#define RF_CORE_VERBS_ACTION_H

#include "core/nic/profile.h"
#include "core/rule/binding.h"

/* These are bits of enum ib_qp_attr_mask, which has the same values in libibverbs. */
#define RF_QP_STATE BIT(0)
#define RF_QP_CUR_STATE BIT(1)
#define RF_QP_PATH_MTU BIT(8)
#define RF_QP_TIMEOUT BIT(9)
#define RF_QP_RETRY_CNT BIT(10)
#define RF_QP_RNR_RETRY BIT(11)
#define RF_QP_MAX_RD_ATOMIC BIT(13)
#define RF_QP_MIN_RNR_TIMER BIT(15)
#define RF_QP_SQ_PSN BIT(16)

#define RF_SAME_BIT(ours, theirs) ((ours) == (theirs))
#define RF_QP_ATTR_BITS_MATCH(ib) (RF_SAME_BIT(RF_QP_STATE, ib##_QP_STATE) && \
	RF_SAME_BIT(RF_QP_CUR_STATE, ib##_QP_CUR_STATE) && \
	RF_SAME_BIT(RF_QP_PATH_MTU, ib##_QP_PATH_MTU) && \
	RF_SAME_BIT(RF_QP_TIMEOUT, ib##_QP_TIMEOUT) && \
	RF_SAME_BIT(RF_QP_RETRY_CNT, ib##_QP_RETRY_CNT) && \
	RF_SAME_BIT(RF_QP_RNR_RETRY, ib##_QP_RNR_RETRY) && \
	RF_SAME_BIT(RF_QP_MAX_RD_ATOMIC, ib##_QP_MAX_QP_RD_ATOMIC) && \
	RF_SAME_BIT(RF_QP_MIN_RNR_TIMER, ib##_QP_MIN_RNR_TIMER) && \
	RF_SAME_BIT(RF_QP_SQ_PSN, ib##_QP_SQ_PSN))

/* The part of a modify_qp call that faults depend on or change. */
struct rf_qp_attr {
	u32 mask;
	u32 qp_state;
	u32 sq_psn;
	u32 path_mtu;			/* It is a value of enum ib_mtu. */
	u8 timeout;
	u8 retry_cnt;
	u8 rnr_retry;
	u8 min_rnr_timer;
	u8 max_rd_atomic;
};

/* The fields have the same names in struct ib_qp_attr and struct ibv_qp_attr. */
#define rf_qp_attr_copy(to, from) do { \
	(to)->qp_state = (int)(from)->qp_state; \
	(to)->sq_psn = (from)->sq_psn; \
	(to)->path_mtu = (int)(from)->path_mtu; \
	(to)->timeout = (from)->timeout; \
	(to)->retry_cnt = (from)->retry_cnt; \
	(to)->rnr_retry = (from)->rnr_retry; \
	(to)->min_rnr_timer = (from)->min_rnr_timer; \
	(to)->max_rd_atomic = (from)->max_rd_atomic; \
} while (0)

/* The completion gets the vendor_err that the QP's driver is known to give with its status. */
#define RF_DRIVERS_VENDOR_ERR (-1LL)

enum rf_key { RF_KEY_NONE, RF_KEY_LKEY, RF_KEY_RKEY };

/**
 * struct rf_qp_effect - what happens to a QP, at a time or just before a request is posted
 * @fail_qp: the QP is moved to ERR, or to SQE if a send of a UD or UC QP gets @status
 * @raise: @event is raised, after any move to ERR
 * @event: an index into rf_async_events
 * @status: the status that the request completes with, or 0 to leave that to the device
 */
struct rf_qp_effect {
	bool fail_qp;
	bool raise;
	u8 event;
	u8 status;
};

/**
 * struct rf_plan - one fault at verbs
 * @binding: the binding that has fired
 * @now: the current time
 * @ack_timeout_ns: how long the QP waits for an ACK before it retransmits, or RF_NEVER
 * @err: the negative errno that the verb returns, without reaching the driver
 * @post_err: if set, a post returns this instead of @err
 * @fail_nth: the driver runs, and this one of its allocations fails
 * @stall_ns: the driver runs, and the verb takes this much longer
 * @reject_reason: the connection request is rejected, with this value of enum ib_cm_rej_reason
 * @hold_ns: how long the request is held
 * @lost: the transmission is lost. On an RC QP, the request is a match again after the hold.
 * @key: the key of the request that is corrupted
 * @effect: what happens to the QP
 * @vendor_err: the completion's vendor_err, or RF_DRIVERS_VENDOR_ERR
 * @attr: the attributes that are changed at connect. Its @sq_psn is added to the caller's.
 *
 * The engine fills in the first three fields, and the action's function any of the others.
 */
struct rf_plan {
	const struct rf_binding *binding;
	u64 now;
	u64 ack_timeout_ns;

	int err;
	int post_err;
	u32 fail_nth;
	u64 stall_ns;
	u8 reject_reason;
	u64 hold_ns;
	bool lost;
	enum rf_key key;
	struct rf_qp_effect effect;
	s64 vendor_err;
	struct rf_qp_attr attr;
};

struct rf_plan rf_plan_fault(const struct rf_binding *binding, u64 ack_timeout_ns, u64 now);

#endif
