// SPDX-License-Identifier: GPL-2.0
/* The netlink dumps of the QPs, and of their totals by link. */
#include "common/process.h"
#include "common/qp_life.h"
#include "common/qp_refresh.h"
#include "common/qp_stats.h"
#include "common/stall_tracker.h"
#include "netlink.h"
#include "verbs/plane.h"
#include "wire/inline_qp.h"
#include "wire/plane.h"

static int put_field(void *skb, const struct rf_qp_field *field)
{
	if (field->text)
		return nla_put_string(skb, field->attr, field->text);
	if (field->addr)
		return nla_put(skb, field->attr, sizeof(*field->addr), field->addr);
	if (field->is_flag)
		return field->number ? nla_put_flag(skb, field->attr) : 0;
	return nla_put_u32(skb, field->attr, field->number);
}

/* This omits the counters of planes outside @planes, and for totals those that can decrease. */
static int put_counters(struct sk_buff *skb, const struct rf_counters *counters, u32 planes,
			bool is_total)
{
	struct nlattr *nest = nla_nest_start(skb, RDMAFAULT_A_COUNTERS);
	int i;

	if (!nest)
		return -EMSGSIZE;
	rf_for_each_counter(i)
		if (rf_counter_is_measured(i, planes) &&
		    !(is_total && rf_counter_info[i].may_decrease) &&
		    nla_put_u64_64bit(skb, i, counters->value[i], RDMAFAULT_C_PAD))
			return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static noinline_for_stack int put_qp_stats(struct sk_buff *skb, struct rf_qp *qp, bool unreset)
{
	struct rf_qp_stats stats;
	const struct rf_first_error *error = &stats.first_error;

	if (unreset && qp->counts_lost)
		return 0;
	rf_qp_read_stats(qp, &stats);
	if (unreset && qp->zeroed)
		rf_counters_add_signed(&stats.counters, qp->zeroed, 1);
	if (put_counters(skb, &stats.counters, rf_qp_counted_planes(qp), false))
		return -EMSGSIZE;
	return error->time &&
	       (rf_nla_put_u64(skb, RDMAFAULT_A_ERROR_TIME, error->time) ||
		(error->post_errno ? nla_put_u32(skb, RDMAFAULT_A_ERROR_ERRNO, error->post_errno) :
				     nla_put_u32(skb, RDMAFAULT_A_ERROR_STATUS, error->status)) ||
		(error->vendor_err &&
		 nla_put_u32(skb, RDMAFAULT_A_ERROR_VENDOR, error->vendor_err)));
}

static int put_rtt(struct sk_buff *skb, const u64 *buckets, u64 sum)
{
	struct nlattr *nest = nla_nest_start(skb, RDMAFAULT_A_RTT);
	int i;

	if (!nest)
		return -EMSGSIZE;
	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		if (buckets[i] && nla_put_u64_64bit(skb, i + 1, buckets[i], 0))
			return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return rf_nla_put_u64(skb, RDMAFAULT_A_RTT_SUM, sum);
}

static noinline_for_stack int put_qp_rtt(struct sk_buff *skb, struct rf_qp *qp)
{
	u64 buckets[RDMAFAULT_RTT_BUCKETS] = {}, sum = 0;

	rf_flow_add_rtt(qp, buckets, &sum);
	return sum ? put_rtt(skb, buckets, sum) : 0;
}

/* Return: whether a stall can be measured. @ns is 0 if nothing is outstanding. */
static bool read_stall(struct rf_qp *qp, u64 *ns)
{
	bool measured = rf_flow_read_stall(qp, ns);
	u64 verbs_ns = 0;

	measured |= qp->dev && rf_verbs_read_stall(qp, &verbs_ns);
	*ns = max(*ns, verbs_ns);
	return measured && qp->info.type == RDMAFAULT_QPT_RC;
}

static noinline_for_stack int put_progress(struct sk_buff *skb, struct rf_qp *qp)
{
	struct rf_stall_tracker *tracker = rf_qp_tracker(qp);
	int count = tracker ? __RDMAFAULT_P_COUNT : RDMAFAULT_P_CARRIED;
	u64 values[__RDMAFAULT_P_COUNT], stalled;
	struct rf_lifetime lifetime;

	spin_lock_irq(&qp->verbs_rules.lock);
	lifetime = qp->lifetime;
	if (tracker) {
		spin_lock(&tracker->lock);
		rf_progress_summarise(&tracker->progress, values);
		spin_unlock(&tracker->lock);
	}
	spin_unlock_irq(&qp->verbs_rules.lock);
	rf_lifetime_summarise(&lifetime, values);

	return rf_nla_put_numbers(skb, RDMAFAULT_A_PROGRESS, values, count) ||
	       (lifetime.failed && nla_put_flag(skb, RDMAFAULT_A_FAILED)) ||
	       (qp->info.no_wire && !READ_ONCE(qp->used) && !lifetime.failures &&
		nla_put_flag(skb, RDMAFAULT_A_UNUSED)) ||
	       (read_stall(qp, &stalled) &&
		rf_nla_put_u64(skb, RDMAFAULT_A_STALLED_NS, lifetime.ended ? 0 : stalled));
}

static int put_bound_rules(struct sk_buff *skb, const struct rf_qp *qp)
{
	const struct rf_rule_list *lists[] = { &qp->wire_rules, &qp->verbs_rules };
	const struct rf_binding *binding;
	u32 ids[RDMAFAULT_BOUND_MAX];
	int count = 0, i;

	for (i = 0; i < ARRAY_SIZE(lists); i++) {
		rf_for_each_binding(binding, lists[i]->bindings) {
			if (count == ARRAY_SIZE(ids))
				break;
			ids[count++] = binding->entry->id;
		}
	}
	return count && nla_put(skb, RDMAFAULT_A_BOUND_RULES, count * sizeof(*ids), ids);
}

static int put_qp(struct sk_buff *skb, struct rf_qp *qp, bool unreset)
{
	/* The lock keeps the counters consistent with the number of resets. */
	lockdep_assert_held(&rf_control_lock);
	return rf_nla_put_u64(skb, RDMAFAULT_A_QP_ID, qp->info.id) ||
	       rf_nla_put_link(skb, &qp->info) ||
	       rf_qp_emit_fields(qp, skb, put_field) ||
	       nla_put_u32(skb, RDMAFAULT_A_RESETS, rf_qp_resets) ||
	       put_bound_rules(skb, qp) ||
	       put_qp_rtt(skb, qp) ||
	       put_progress(skb, qp) ||
	       put_qp_stats(skb, qp, unreset);
}

int rf_dump_qps_start(struct netlink_callback *cb)
{
	struct nlattr **attrs = rf_dump_info(cb)->attrs;
	const struct nlattr *attr = attrs ? attrs[RDMAFAULT_A_FILTER] : NULL;
	const char *text = attr ? nla_data(attr) : "";
	struct rf_selection *filter = kmalloc(sizeof(*filter), GFP_KERNEL);
	int err;

	if (!filter)
		return -ENOMEM;
	err = rf_filter_from_user(filter, text, strlen(text));
	if (err) {
		NL_SET_ERR_MSG_ATTR(cb->extack, attr, "the filter has an invalid QP selector");
		kfree(filter);
		return err;
	}
	cb->args[ARG_FILTER] = (long)filter;
	if (attrs && attrs[RDMAFAULT_A_DRIVER_ERRORS])
		rf_qps_note_driver_errors(nla_get_u64(attrs[RDMAFAULT_A_DRIVER_ERRORS]));
	return 0;
}

int rf_dump_qps_done(struct netlink_callback *cb)
{
	kfree((struct rf_selection *)cb->args[ARG_FILTER]);
	return 0;
}

static bool dump_qp(struct sk_buff *skb, struct netlink_callback *cb, struct rf_qp *qp)
{
	const struct rf_selection *filter = (struct rf_selection *)cb->args[ARG_FILTER];
	const struct genlmsghdr *request = nlmsg_data(cb->nlh);
	bool unreset = request->cmd == RDMAFAULT_CMD_QP_GET_UNRESET, room = true;

	if (!rf_filter_matches(filter, &qp->info))
		return true;
	mutex_lock(&rf_control_lock);
	/* If the QP was discarded meanwhile, its counts are now in its link's totals. */
	if (xa_load(&rf_qps, qp->info.id) && (unreset || !qp->hidden))
		room = rf_dump_message(skb, cb, put_qp(skb, qp, unreset));
	mutex_unlock(&rf_control_lock);
	return room;
}

int rf_dump_qps(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct rf_qp *qp;
	bool room = true;

	if (!cb->args[ARG_NEXT]) {
		rf_inline_sync();
		rf_qps_refresh_states((struct rf_selection *)cb->args[ARG_FILTER]);
	}
	while (room && (qp = rf_qp_get_from(cb->args[ARG_NEXT]))) {
		room = dump_qp(skb, cb, qp);
		cb->args[ARG_NEXT] = qp->info.id + room;
		rf_qp_put(qp);
		cond_resched();
	}
	return skb->len;
}

static int put_totals(struct sk_buff *skb, const struct rf_totals *totals)
{
	return put_counters(skb, &totals->all.counters, totals->planes, true) ||
	       put_rtt(skb, totals->all.rtt_buckets, totals->all.rtt_sum) ||
	       nla_put_string(skb, RDMAFAULT_A_LINK, totals->link) ||
	       (totals->netns && nla_put_u32(skb, RDMAFAULT_A_NETNS, totals->netns)) ||
	       (totals->port && nla_put_u32(skb, RDMAFAULT_A_PORT, totals->port));
}

static void add_up_totals(void)
{
	struct rf_qp_stats stats;
	struct rf_totals *totals;
	struct rf_qp *qp;
	unsigned long id;

	/* Without the lock, a QP that is retired meanwhile would count twice or not at all. */
	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry(totals, &rf_all_totals, node)
		totals->all = totals->retired;
	xa_for_each(&rf_qps, id, qp) {
		struct rf_sums *all = &qp->totals->all;

		rf_qp_read_stats(qp, &stats);
		rf_counters_add_signed(&all->counters, &stats.counters, 1);
		rf_flow_add_rtt(qp, all->rtt_buckets, &all->rtt_sum);
		cond_resched();
	}
}

int rf_dump_totals(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct rf_totals *totals;
	long index = 0;

	mutex_lock(&rf_control_lock);
	if (!cb->args[ARG_NEXT])
		add_up_totals();
	list_for_each_entry(totals, &rf_all_totals, node) {
		if (index++ < cb->args[ARG_NEXT])
			continue;
		if (!rf_dump_message(skb, cb, put_totals(skb, totals)))
			break;
		cb->args[ARG_NEXT] = index;
	}
	mutex_unlock(&rf_control_lock);
	return skb->len;
}
