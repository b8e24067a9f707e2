// SPDX-License-Identifier: GPL-2.0
#include "request.h"

#define DEFAULT_RNR_HOLD_NS NSEC_PER_SEC
/* A consumer that does not poll must not keep its fault waiting for long. */
#define PATIENCE_NS NSEC_PER_SEC
#define PATIENCE_STEP_NS NSEC_PER_MSEC

void rf_request_describe(struct rf_item *item, enum rdmafault_dir dir, u32 kinds, u64 len,
			 bool is_inline)
{
	item->dir = dir;
	item->kinds = kinds;
	item->len = len < U32_MAX ? len : U32_MAX;
	item->offers = dir == RDMAFAULT_DIR_RX ? RF_TAKES_RECEIVE : 0;
	/* No key is checked for no bytes. */
	if (len && !is_inline)
		item->offers |= RF_HAS_LKEY;
	if (len && !(kinds & RF_KIND(SEND)))
		item->offers |= RF_HAS_RKEY;
}

/*
 * Sets the item's state. A QP in error gets no faults: its consumer may be
 * draining it, to free the buffers.
 */
bool rf_request_may_fault(const struct rf_qp_info *qp, enum rdmafault_dir dir,
			  struct rf_item *item)
{
	bool tx = dir == RDMAFAULT_DIR_TX;

	item->state = READ_ONCE(qp->state);
	/* An iWARP QP gets to RTS inside its driver, where we do not see it. */
	if (qp->transport == RDMAFAULT_TRANSPORT_IWARP && tx && item->state < RDMAFAULT_STATE_RTS)
		item->state = RDMAFAULT_STATE_RTS;
	return item->state <= RDMAFAULT_STATE_RTS &&
	       item->state >= (tx ? RDMAFAULT_STATE_RTS : RDMAFAULT_STATE_INIT);
}

/* For a receive that @rule has fired on at @now. The time ends with the rule at the latest. */
u64 rf_rnr_hold_time(const struct rf_rule *rule, const struct rf_trigger_shared *shared, u64 now)
{
	u64 window = rf_trigger_armed_for(&rule->triggers, shared, now);
	u64 time = rf_option_or(rule, RF_OPT_HOLD, window == RF_NEVER ? DEFAULT_RNR_HOLD_NS :
				window < RF_HOLD_MAX_NS ? window : RF_HOLD_MAX_NS);

	return min(time, rf_trigger_end(&rule->triggers, shared) - now);
}

/* For a request that @rule has fired on. The caller corrupts keys, and "fail" holds nothing. */
void rf_fate_decide(struct rf_fate *fate, const struct rf_rule *rule,
		    const struct rf_trigger_shared *shared, const struct rf_trigger_state *state,
		    u8 timeout, u64 now)
{
	u64 end = rf_trigger_end(&rule->triggers, shared), time = 0;

	fate->action = rule->action;
	switch (rule->action) {
	case RF_ACT_DROP:
		fate->drops++;
		time = rf_ack_timeout_ns(timeout);
		break;
	case RF_ACT_DELAY:
		time = rf_rule_delay(rule, state);
		break;
	case RF_ACT_RNR:
		time = rf_rnr_hold_time(rule, shared, now);
		break;
	default:
		fate->argument = rule->argument;
		fate->patient_until = min(now + (u64)PATIENCE_NS, end);
	}
	fate->held.due = now + (time < RF_HOLD_MAX_NS ? time : RF_HOLD_MAX_NS);
	/* When the rule ends first, the request is simply posted: a drop does not run out. */
	if (fate->held.due > end) {
		fate->held.due = end;
		fate->action = RF_ACT_COUNT;
	}
}

/* As on a device, the sends before the one that fails have first completed. */
static enum rf_step after_earlier_sends(struct rf_fate *fate, u32 completed, u64 now,
					enum rf_step step)
{
	if ((s32)(fate->after - completed) <= 0 || now >= fate->patient_until)
		return step;
	fate->held.due = now + PATIENCE_STEP_NS;
	return RF_STEP_WAIT;
}

/* For a request just taken from its queue. @completed counts the QP's signalled sends. */
enum rf_step rf_fate_step(struct rf_fate *fate, u8 retry_cnt, u32 completed, u64 now)
{
	/* The QP has failed or is leaving us; or the rule has been deleted. */
	if (now == RF_NEVER || !fate->held.due)
		return RF_STEP_POST;
	switch (fate->action) {
	case RF_ACT_DROP:
		fate->action = RF_ACT_COUNT;
		fate->argument = RF_WC_RETRY_EXCEEDED;
		return fate->drops > retry_cnt ? RF_STEP_FAIL_REQUEST : RF_STEP_RESEND;
	case RF_ACT_STATUS:
		return after_earlier_sends(fate, completed, now, RF_STEP_FAIL_REQUEST);
	case RF_ACT_QP_ERROR:
		return after_earlier_sends(fate, completed, now, RF_STEP_FAIL_QP);
	case RF_ACT_EVENT:
		return after_earlier_sends(fate, completed, now, RF_STEP_RAISE_EVENT);
	default:
		return RF_STEP_POST;
	}
}

/* @step is 1 when a request is offered, and -1 when that is refused. */
/* A flush only follows from something else, so the error behind it takes its place. */
static void note_error(struct rf_first_error *first, u32 status, u32 post_errno, u64 realtime)
{
	if (!first->time ||
	    (first->status == RF_WC_FLUSHED && !post_errno && status != RF_WC_FLUSHED))
		*first = (struct rf_first_error){ realtime, status, post_errno };
}

void rf_count_refusal(struct rf_account *account, u32 post_errno, u64 realtime)
{
	account->counters.post_errors++;
	note_error(&account->first_error, 0, post_errno, realtime);
}

/* A completion with an error. */
void rf_count_failure(struct rf_account *account, u32 status, u64 realtime)
{
	status = status < RDMAFAULT_WC_STATUSES ? status : RDMAFAULT_WC_STATUSES - 1;
	account->counters.completions[status]++;
	note_error(&account->first_error, status, 0, realtime);
}
