// SPDX-License-Identifier: GPL-2.0
/* The data path: which work requests are held. */
#include "account.h"
#include "vqp.h"

/* A chain of requests on its way in. @rest is the first that has not been copied. */
struct intake {
	struct rf_vqp *vqp;
	enum rdmafault_dir dir;
	const void *rest;
	u32 earlier;			/* It is the queue's count of posts before @rest. */
	struct rf_hold copies;
};

/* Return: the flags of the item for a work request that has bytes, or has none. */
static u32 wr_flags(enum rdmafault_dir dir, u32 kinds, bool has_bytes, bool is_inline)
{
	u32 flags = dir == RDMAFAULT_DIR_RX ? RF_CONSUMES_RECV : 0;

	/* A device checks no key for a request of no bytes. */
	if (has_bytes && !is_inline)
		flags |= RF_HAS_LKEY;
	if (has_bytes && !(kinds & RF_KIND(SEND)))
		flags |= RF_HAS_RKEY;
	return flags;
}

static enum rf_point post_point(const struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	if (vqp->is_srq)
		return RF_AT_POST_SRQ_RECV;
	return dir == RDMAFAULT_DIR_TX ? RF_AT_POST_SEND : RF_AT_POST_RECV;
}

/* Return: whether the rule treats all new requests of one kind alike, apart from their keys. */
static bool matches_by_kind(const struct rf_rule *rule, const struct rf_qp_info *qp)
{
	const struct rf_clause *clause;

	rf_for_each_clause(clause, &rule->selection)
		if (clause->stage & rf_item_stages(qp) && clause->selector != RF_SEL_OPCODE &&
		    clause->selector != RF_SEL_ROUND)
			return false;
	return true;
}

static void filter_kind(struct rf_binding *binding, const struct rf_vqp *vqp,
			enum rdmafault_dir dir, u32 kinds)
{
	const struct rf_rule *rule = binding->rule;
	struct rf_post_filter *posts = &binding->posts;
	enum rf_point point = post_point(vqp, dir);
	u8 bit = BIT(rf_post_of(dir, kinds));
	struct rf_item item = {
		.dir = dir, .kinds = kinds, .flags = wr_flags(dir, kinds, true, false), .round = 1
	};

	if (rf_rule_is_tried_at(rule, point, dir) && !matches_by_kind(rule, vqp->info))
		return;
	if (!rf_rule_matches(rule, vqp->info, point, &item))
		posts->never |= bit;
	else if (!(rule->needs & (RF_HAS_LKEY | RF_HAS_RKEY)))
		posts->always |= bit;
	else if (kinds & RF_KINDS_REQUEST)
		posts->with_data |= bit;
}

/* The filters are for rf_vqp_pass_post(). They depend on nothing that changes in a QP's life. */
static void make_filters(const struct rf_vqp *vqp)
{
	struct rf_binding *binding;
	u32 kinds;

	rf_for_each_binding(binding, *vqp->bindings) {
		if (binding->posts.known)
			continue;
		binding->posts.known = true;
		filter_kind(binding, vqp, RDMAFAULT_DIR_RX, RF_KIND(SEND));
		for (kinds = RF_KINDS_REQUEST | RF_KINDS_LOCAL; kinds; kinds &= kinds - 1)
			filter_kind(binding, vqp, RDMAFAULT_DIR_TX, kinds & -kinds);
	}
}

/* A fatal device refuses posts in any state, but must let the owner drain the QP. */
static struct rf_binding *match_in_error(struct rf_vqp *vqp, struct rf_binding *first,
					 enum rf_point point, const struct rf_item *item, u64 now)
{
	struct rf_binding *binding;

	rf_for_each_binding(binding, vqp->draining ? NULL : first)
		if (rf_rule_action(binding->rule)->link_state == RF_LINK_FATAL &&
		    rf_side_fires(vqp, binding, point, item, now))
			break;
	return binding;
}

/* The caller has set the item's direction and round. The bindings from @first on are tried. */
static struct rf_binding *match_wr(struct rf_vqp *vqp, struct rf_binding *first,
				   const struct rf_wr_info *wr, struct rf_item *item, u64 now)
{
	enum rf_point point = post_point(vqp, item->dir);
	struct rf_binding *binding;

	item->kinds = wr->kinds;
	if (!vqp->is_srq) {
		item->state = rf_vqp_post_state(vqp, item->dir);
		if (!rf_vqp_may_fault(vqp, item->dir, item->state))
			return match_in_error(vqp, first, point, item, now);
	}
	item->len = wr->len < U32_MAX ? wr->len : U32_MAX;
	item->flags |= wr_flags(item->dir, wr->kinds, wr->len, wr->is_inline);
	binding = rf_vqp_match(vqp, first, point, item, now);
	return binding && rf_side_may_hold() ? binding : NULL;
}

/* Return: the time to the next retransmission of a send that has been lost for @lost_ns. */
static u64 ack_timeout_ns(const struct rf_vqp *vqp, u64 lost_ns)
{
	u64 expiry = rf_nic_timeout_after(vqp->nic, vqp->timeout, lost_ns);

	return expiry == RF_NEVER ? expiry : expiry - lost_ns;
}

static void hold_wr(const struct rf_vqp *vqp, struct rf_held_wr *wr, const struct rf_plan *plan)
{
	const struct rf_binding *binding = plan->binding;
	u64 end = rf_trigger_end(&binding->rule->triggers, binding->shared);
	u64 due = plan->now + min(plan->hold_ns, RF_HOLD_MAX_NS);

	/* Only an RC QP waits for an ACK. */
	if (plan->lost && !rf_vqp_is_reliable(vqp))
		due = plan->now;
	if (plan->key)
		rf_side_flip_key(wr, plan->key);
	/* If the rule ends first, the request is then posted, so a drop uses up no retry. */
	wr->lost = plan->lost && due <= end;
	wr->losses += wr->lost && wr->losses < U8_MAX;
	wr->lost_ns += wr->lost ? due - plan->now : 0;
	wr->effect = plan->effect;
	wr->wc.vendor_err = rf_vqp_vendor_err(vqp, plan->effect.status, plan->vendor_err);
	wr->wait_until = min(plan->now + RF_HOLD_MAX_NS, end);
	wr->progress_at = plan->now;
	wr->progress = vqp->completed[RDMAFAULT_DIR_TX];
	wr->held.due = min(due, end);
	rf_side_set_holder(wr, binding);
}

/* Tries the rules on the next transmission of a send whose last one was lost. */
void rf_vqp_retransmit(struct rf_vqp *vqp, struct rf_held_wr *wr, u64 now)
{
	struct rf_item item = { .dir = RDMAFAULT_DIR_TX, .round = wr->losses + 1 };
	struct rf_binding *binding;
	struct rf_wr_info info;
	struct rf_plan plan;

	wr->lost = false;
	item.site = wr->site;
	rf_side_describe_wr(wr->request, item.dir, &info);
	binding = match_wr(vqp, *vqp->bindings, &info, &item, now);
	if (!binding)
		return;
	plan = rf_plan_fault(binding, ack_timeout_ns(vqp, wr->lost_ns), now);
	/* The post has long returned, so it cannot fail any more. */
	if (plan.err)
		return;
	hold_wr(vqp, wr, &plan);
	rf_side_record_fault(vqp, binding, &item);
}

/* The caller hears of an error only now, so refuse whatever the device would refuse later. */
static int check_wr(const struct intake *intake, const struct rf_wr_info *wr)
{
	const struct rf_vqp *vqp = intake->vqp;
	const struct rf_hold *hold = &vqp->hold[intake->dir];
	u32 unpolled = intake->dir == RDMAFAULT_DIR_TX ? vqp->soft[intake->dir].queue.count : 0;

	/* The library records inline data as one SGE, even if the QP was created with none. */
	if ((u32)wr->sges > (vqp->max_sge[intake->dir] ?: wr->is_inline) ||
	    (wr->is_inline && wr->len > vqp->max_inline))
		return -EINVAL;
	/*
	 * The request that is being posted may have completed already, so it takes no room. As on a
	 * device, a request keeps its place until its completion is polled.
	 */
	if (hold->count - hold->busy + intake->copies.count + unpolled >= vqp->max_wr[intake->dir])
		return -ENOMEM;
	return 0;
}

static bool is_signalled(const struct intake *intake, const struct rf_wr_info *wr)
{
	return intake->dir == RDMAFAULT_DIR_RX || wr->signalled || intake->vqp->signals_all;
}

static int copy_until(struct intake *intake, const void *end)
{
	struct rf_held_wr *copy;
	struct rf_wr_info info;
	int err;

	for (; intake->rest != end; intake->rest = info.next) {
		rf_side_describe_wr(intake->rest, intake->dir, &info);
		err = check_wr(intake, &info) ?:
		      rf_side_copy_wr(intake->vqp, intake->rest, intake->dir, &info, &copy);
		if (err)
			return err;
		copy->site = intake->vqp->site;
		copy->wc.wr_id = info.wr_id;
		copy->wc.opcode = info.kinds == RF_KIND(WRITE) ? RF_WC_OP_WRITE : RF_WC_OP_SEND;
		copy->signalled = is_signalled(intake, &info);
		copy->earlier = intake->earlier;
		intake->earlier += copy->signalled;
		rf_hold_add(&intake->copies, &copy->held);
	}
	return 0;
}

/* An SRQ promises no order, so at the limit on held requests its receives go to the device. */
static bool must_queue(const struct intake *intake)
{
	return intake->copies.head || (rf_vqp_blocks(intake->vqp, intake->dir) &&
				       (!intake->vqp->is_srq || rf_side_may_hold()));
}

/*
 * The chain belongs to the caller and cannot be cut. If a rule takes one of its requests,
 * those before it therefore go through the queue too, with no wait.
 */
static int take_wr(struct intake *intake, const void *wr, const struct rf_wr_info *info,
		   struct rf_binding *binding, const struct rf_item *item, u64 now)
{
	struct rf_plan plan = {};
	int err;

	if (binding)
		plan = rf_plan_fault(binding, ack_timeout_ns(intake->vqp, 0), now);
	err = copy_until(intake, plan.err ? wr : info->next);
	/* If the request would overtake nothing, the device can judge it. */
	if (err)
		return must_queue(intake) ? err : RF_VQP_PASS;
	if (!binding)
		return 0;
	if (!plan.err)
		hold_wr(intake->vqp, container_of(intake->copies.tail, struct rf_held_wr, held),
			&plan);
	rf_side_record_fault(intake->vqp, binding, item);
	return plan.post_err ?: plan.err;
}

/* The whole chain goes to the device. @last describes its last request. */
static void note_chain(const struct intake *intake, const struct rf_wr_info *last)
{
	struct rf_vqp *vqp = intake->vqp;
	struct rf_wr_info info;
	const void *wr;

	/* Most chains end in a signalled send, after which the others no longer matter. */
	if (is_signalled(intake, last) && !vqp->hides_flushes) {
		vqp->unsignalled.count = 0;
		return;
	}
	for (wr = intake->rest; wr; wr = info.next) {
		rf_side_describe_wr(wr, RDMAFAULT_DIR_TX, &info);
		rf_vqp_note_send(vqp, info.wr_id, is_signalled(intake, &info));
	}
}

/**
 * rf_vqp_post() - try the rules on a chain of work requests
 * @vqp: the QP or SRQ
 * @wr: the first request. On an error it is moved to the first request that was not taken.
 * @dir: whether these are sends or receives
 * @earlier: the queue's value of @vqp->posted before the side counted this chain
 * @all_or_none: an error takes no request at all, as ibv_wr_complete() promises
 * @now: the current time
 *
 * Return: RF_VQP_PASS if no request was taken. Otherwise 0 or a negative errno, and the side
 * must run the steps, now or from its timer.
 */
int rf_vqp_post(struct rf_vqp *vqp, const void **wr, enum rdmafault_dir dir, u32 earlier,
		bool all_or_none, u64 now)
{
	struct intake intake = { vqp, dir, *wr, earlier };
	u32 passed = vqp->tries_passed;
	struct rf_wr_info info;
	struct rf_held *held;
	const void *next;
	int err = 0;

	vqp->tries_passed = 0;
	make_filters(vqp);
	for (next = *wr; next && !err; next = info.next) {
		struct rf_item item = { .site = vqp->site, .dir = dir, .round = 1 };
		struct rf_binding *binding = *vqp->bindings;

		for (; binding && passed; passed--)
			binding = binding->next;
		rf_side_describe_wr(next, dir, &info);
		item.flags = next == *wr ? 0 : RF_IS_CHAINED;
		binding = match_wr(vqp, binding, &info, &item, now);
		if (binding || must_queue(&intake))
			err = take_wr(&intake, next, &info, binding, &item, now);
	}
	if (!intake.copies.head && err < 0)
		return err;
	if (!intake.copies.head) {
		if (dir == RDMAFAULT_DIR_TX && !err && *wr)
			note_chain(&intake, &info);
		return RF_VQP_PASS;
	}

	while ((held = rf_hold_take(&intake.copies))) {
		if (err && all_or_none)
			rf_side_free_wr(container_of(held, struct rf_held_wr, held));
		else
			rf_hold_add(&vqp->hold[dir], held);
	}
	if (!all_or_none)
		*wr = intake.rest;
	return err;
}
