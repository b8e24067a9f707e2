/* SPDX-License-Identifier: GPL-2.0 */
/* Work requests under faults: what the module's verbs plane and the library do alike. */
#ifndef RF_CORE_VERBS_REQUEST_H
#define RF_CORE_VERBS_REQUEST_H

#include "core/hold.h"
#include "core/packet/retx.h"
#include "core/rule/rule.h"

/* Only the byte that a key's owner chooses: the rest could name another valid region. */
#define RF_KEY_FLIP 0x80

/* Of enum ib_wc_status, which libibverbs shares. */
#define RF_WC_FLUSHED 5
#define RF_WC_RETRY_EXCEEDED 12

/* What is to become of a held request. */
struct rf_fate {
	struct rf_held held;
	u8 action;		/* of the rule that holds it, or RF_ACT_COUNT */
	u8 argument;		/* its status, or its event */
	u8 drops;		/* of this request so far */
	u32 after;		/* the QP's signalled sends before it */
	u64 patient_until;	/* how long it waits for those to complete */
};

/* When its turn has come. All but the first two end in posting it. */
enum rf_step {
	RF_STEP_WAIT,		/* it goes back into the queue */
	RF_STEP_RESEND,		/* it was dropped, and is a match again */
	RF_STEP_POST,
	RF_STEP_FAIL_QP,
	RF_STEP_FAIL_REQUEST,	/* the QP too; its flush is to get @argument for a status */
	RF_STEP_RAISE_EVENT,
};

struct rf_first_error {
	u64 time;		/* 0 if there was none */
	u32 status;
	u32 post_errno;
};

/* A QP's posts and completions. */
struct rf_account {
	struct rf_verbs_counters counters;
	struct rf_first_error first_error;
};

void rf_request_describe(struct rf_item *item, enum rdmafault_dir dir, u32 kinds, u64 len,
			 bool is_inline);
bool rf_request_may_fault(const struct rf_qp_info *qp, enum rdmafault_dir dir,
			  struct rf_item *item);
u64 rf_rnr_hold_time(const struct rf_rule *rule, const struct rf_trigger_shared *shared, u64 now);
void rf_fate_decide(struct rf_fate *fate, const struct rf_rule *rule,
		    const struct rf_trigger_shared *shared, const struct rf_trigger_state *state,
		    u8 timeout, u64 now);
enum rf_step rf_fate_step(struct rf_fate *fate, u8 retry_cnt, u32 completed, u64 now);

void rf_count_refusal(struct rf_account *account, u32 post_errno, u64 realtime);
void rf_count_failure(struct rf_account *account, u32 status, u64 realtime);

static inline void rf_count_post(struct rf_account *account, enum rdmafault_dir dir, u32 kinds,
				 int step)
{
	static const u8 post_of_kind[RF_KIND_COUNT] = {
		[RF_KIND_SEND] = RDMAFAULT_POST_SEND,
		[RF_KIND_WRITE] = RDMAFAULT_POST_WRITE,
		[RF_KIND_READ] = RDMAFAULT_POST_READ,
		[RF_KIND_ATOMIC] = RDMAFAULT_POST_ATOMIC,
		[RF_KIND_REG_MR] = RDMAFAULT_POST_REG_MR,
		[RF_KIND_LOCAL_INV] = RDMAFAULT_POST_LOCAL_INV,
	};
	u64 *posts;

	if (!kinds)
		return;
	posts = account->counters.posts;
	posts += dir == RDMAFAULT_DIR_RX ? RDMAFAULT_POST_RECV : post_of_kind[ffs(kinds) - 1];
	/* Zero if the counters were reset in between. */
	if (step > 0 || *posts)
		*posts += step;
}

#endif
