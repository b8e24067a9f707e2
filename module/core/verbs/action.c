// SPDX-License-Identifier: GPL-2.0
/* What each action does at verbs. The rows of rule/action_table.h name these functions. */
#include "action.h"

#define DEFAULT_RNR_HOLD_NS NSEC_PER_SEC
#define REJ_CONSUMER_DEFINED 28

static void verbs_drop(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->hold_ns = plan->ack_timeout_ns;
	plan->lost = true;
}

/* With no ACK timeout, as on iWARP, the request waits until the port is up again. */
static void verbs_down(const struct rf_rule *rule, struct rf_plan *plan)
{
	verbs_drop(rule, plan);
	if (plan->ack_timeout_ns == RF_NEVER)
		plan->hold_ns = rf_trigger_armed_for(&rule->triggers, plan->binding->shared,
						     plan->now);
}

/* A verb takes one of mlx5's errors from this plan, and a QP's timer takes the effect. */
static void verbs_fatal(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->err = -ENOLINK;
	plan->post_err = -EIO;
	plan->effect.fail_qp = true;
}

static void verbs_delay(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->hold_ns = rf_rule_delay(rule, &plan->binding->state);
}

/* Without "hold", a rule that is armed for a limited time withholds the receive for all of it. */
static void verbs_rnr(const struct rf_rule *rule, struct rf_plan *plan)
{
	u64 window = rf_trigger_armed_for(&rule->triggers, plan->binding->shared, plan->now);

	plan->hold_ns = rf_option_or(rule, RF_OPT_HOLD,
				     window == RF_NEVER ? DEFAULT_RNR_HOLD_NS : window);
}

static void verbs_corrupt_psn(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->attr.mask = RF_QP_SQ_PSN;
	plan->attr.sq_psn = rf_option_or(rule, RF_OPT_BY, 1);
}

static void verbs_corrupt_rkey(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->key = RF_KEY_RKEY;
}

static void verbs_corrupt_lkey(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->key = RF_KEY_LKEY;
}

static void verbs_fail(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->fail_nth = rule->option[RF_OPT_ALLOC];
	plan->err = plan->fail_nth ? 0 : rf_rule_errno(rule);
}

static void verbs_stall(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->stall_ns = rule->duration;
}

static void verbs_reject(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->reject_reason = rf_option_or(rule, RF_OPT_REASON, REJ_CONSUMER_DEFINED);
}

static void verbs_status(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->effect = (struct rf_qp_effect){ .fail_qp = true, .status = rule->argument };
	plan->vendor_err = rf_option_or(rule, RF_OPT_VENDOR_ERR, RF_DRIVERS_VENDOR_ERR);
}

static void verbs_qp_error(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->effect.fail_qp = true;
}

static void verbs_event(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->effect.fail_qp = rf_async_events[rule->argument].fails_qp;
	plan->effect.raise = true;
	plan->effect.event = rule->argument;
}

static u32 set_attr(const struct rf_rule *rule, struct rf_plan *plan, enum rf_option option,
		    u32 bit)
{
	if (rf_option_given(rule, option))
		plan->attr.mask |= bit;
	return rule->option[option];
}

static void verbs_set(const struct rf_rule *rule, struct rf_plan *plan)
{
	plan->attr.timeout = set_attr(rule, plan, RF_OPT_TIMEOUT, RF_QP_TIMEOUT);
	plan->attr.retry_cnt = set_attr(rule, plan, RF_OPT_RETRY_CNT, RF_QP_RETRY_CNT);
	plan->attr.rnr_retry = set_attr(rule, plan, RF_OPT_RNR_RETRY, RF_QP_RNR_RETRY);
	plan->attr.min_rnr_timer = set_attr(rule, plan, RF_OPT_MIN_RNR_TIMER, RF_QP_MIN_RNR_TIMER);
	plan->attr.max_rd_atomic = set_attr(rule, plan, RF_OPT_MAX_RD_ATOMIC, RF_QP_MAX_RD_ATOMIC);
	plan->attr.path_mtu = ffs(set_attr(rule, plan, RF_OPT_PATH_MTU, RF_QP_PATH_MTU) / 256);
}

static void (*const actions[RF_ACT_COUNT])(const struct rf_rule *rule, struct rf_plan *plan) = {
#define RF_ACTION(id, wire, verbs, ...) \
	[RF_ACT_##id] = verbs,
#include "core/rule/action_table.h"
};

/*
 * The binding's rule must have a form at verbs. @ack_timeout_ns matters only for a send. The call
 * changes no state.
 */
struct rf_plan rf_plan_fault(const struct rf_binding *binding, u64 ack_timeout_ns, u64 now)
{
	struct rf_plan plan = { .binding = binding, .now = now, .ack_timeout_ns = ack_timeout_ns };

	actions[binding->rule->action](binding->rule, &plan);
	return plan;
}
