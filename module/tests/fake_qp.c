// SPDX-License-Identifier: GPL-2.0
#include "core/verbs/pass.h"
#include "fake_qp.h"

#define CHAIN_MAX 8

struct fake_copy {
	struct rf_held_wr engine;
	struct fake_qp *qp;
	struct rf_rule_entry *holder;
	struct fake_wr wr;
};

bool fake_at_limit;

static struct fake_qp *qp_of(const struct rf_vqp *vqp)
{
	return container_of((struct rf_vqp *)vqp, struct fake_qp, vqp);
}

static struct fake_copy *copy_of(struct rf_held_wr *wr)
{
	return container_of(wr, struct fake_copy, engine);
}

void rf_side_describe_wr(const void *request, enum rdmafault_dir dir, struct rf_wr_info *info)
{
	const struct fake_wr *wr = request;

	*info = (struct rf_wr_info){
		wr->next, wr->id, wr->len, wr->kinds, wr->sges, wr->signalled, wr->is_inline
	};
}

static __always_inline struct rf_wr_head rf_side_wr_head(const void *request,
							 enum rdmafault_dir dir)
{
	const struct fake_wr *wr = request;

	return (struct rf_wr_head){ wr->next, wr->id, rf_post_of(dir, wr->kinds), wr->signalled };
}

static __always_inline bool rf_side_wr_has_data(const void *request, enum rdmafault_dir dir)
{
	const struct fake_wr *wr = request;

	return wr->len && !wr->is_inline;
}

int rf_side_copy_wr(const struct rf_vqp *vqp, const void *wr, enum rdmafault_dir dir,
		    const struct rf_wr_info *info, struct rf_held_wr **held)
{
	struct fake_copy *copy = kzalloc(sizeof(*copy), GFP_KERNEL);

	if (!copy)
		return -ENOMEM;
	copy->qp = qp_of(vqp);
	copy->qp->copies++;
	copy->wr = *(const struct fake_wr *)wr;
	copy->wr.next = NULL;
	copy->engine.request = &copy->wr;
	copy->engine.objects[0] = copy->wr.ah;
	*held = &copy->engine;
	return 0;
}

void rf_side_free_wr(struct rf_held_wr *wr)
{
	rf_side_set_holder(wr, NULL);
	copy_of(wr)->qp->copies--;
	kfree(copy_of(wr));
}

void rf_side_flip_key(struct rf_held_wr *wr, enum rf_key key)
{
	*(key == RF_KEY_LKEY ? &copy_of(wr)->wr.lkey : &copy_of(wr)->wr.rkey) ^= RF_KEY_FLIP;
}

void rf_side_empty_wr(struct rf_held_wr *wr, enum rdmafault_dir dir, bool as_write)
{
	copy_of(wr)->wr = (struct fake_wr){
		.id = wr->wc.wr_id, .signalled = wr->signalled,
		.kinds = as_write ? RF_KIND(WRITE) : RF_KIND(SEND)
	};
}

bool rf_side_may_hold(void)
{
	return !fake_at_limit;
}

void rf_side_set_holder(struct rf_held_wr *wr, const struct rf_binding *binding)
{
	struct fake_copy *copy = copy_of(wr);

	if (copy->holder)
		copy->holder->holds--;
	copy->holder = binding ? binding->entry : NULL;
	if (copy->holder)
		copy->holder->holds++;
	wr->held.rule_id = binding ? binding->entry->id : 0;
}

bool rf_side_fires(struct rf_vqp *vqp, struct rf_binding *binding, enum rf_point point,
		   const struct rf_item *item, u64 now)
{
	return rf_rule_matches(binding->rule, vqp->info, point, item) &&
	       rf_trigger_armed_for(&binding->rule->triggers, binding->shared, now) &&
	       rf_trigger_fires(&binding->rule->triggers, binding->shared, &binding->state);
}

static __always_inline bool rf_side_pass_match(struct rf_binding *binding, u64 now)
{
	return !rf_trigger_armed_for(&binding->rule->triggers, binding->shared, now) ||
	       rf_binding_pass(binding);
}

void rf_side_record_fault(struct rf_vqp *vqp, struct rf_binding *binding,
			  const struct rf_item *item)
{
	binding->entry->fired++;
}

void rf_side_count_call(struct rf_vqp *vqp, enum rf_point point, const struct rf_item *item)
{
	qp_of(vqp)->site_calls++;
}

bool rf_side_claim_link(struct rf_vqp *vqp, const struct rf_binding *binding, u64 window)
{
	return window > qp_of(vqp)->link_window;
}

struct fake_qp *fake_qp_new(struct kunit *test)
{
	const struct {
		u32 max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data;
	} cap = { FAKE_DEPTH, FAKE_DEPTH, FAKE_SGES, FAKE_SGES, 64 };
	struct rf_qp_attr attr = { RF_QP_TIMEOUT | RF_QP_RETRY_CNT, .timeout = 14, .retry_cnt = 2 };
	struct fake_qp *qp = kunit_kzalloc(test, sizeof(*qp), GFP_KERNEL);
	const struct {
		const void *send_cq, *recv_cq;
	} cqs = { "send CQ", "receive CQ" };

	KUNIT_ASSERT_NOT_NULL(test, qp);
	fake_at_limit = false;
	qp->test = test;
	qp->now = NSEC_PER_SEC;
	qp->info = (struct rf_qp_info){
		.link = "fake0", .type = RDMAFAULT_QPT_RC, .state = RDMAFAULT_STATE_RTS,
	};
	qp->log = rf_text_in(qp->log_bytes, sizeof(qp->log_bytes));
	rf_vqp_init(&qp->vqp, &qp->info, &qp->bindings, &cqs, &cap, false);
	rf_vqp_modified(&qp->vqp, &attr);
	return qp;
}

struct rf_rule_entry *fake_arm(struct fake_qp *qp, const char *rule)
{
	struct rf_binding **link = &qp->bindings;
	struct rf_rule_entry *entry;

	KUNIT_ASSERT_LT(qp->test, qp->rule_count, FAKE_RULES);
	entry = &qp->rules[qp->rule_count++];
	entry->id = qp->rule_count;
	entry->shared.added_at = qp->now;
	entry->binding = (struct rf_binding){
		.entry = entry, .rule = rf_test_rule(qp->test, rule), .shared = &entry->shared,
	};
	while (*link)
		link = &(*link)->next;
	*link = &entry->binding;
	return entry;
}

void fake_delete_rules(struct fake_qp *qp)
{
	qp->bindings = NULL;
	rf_vqp_expedite(&qp->vqp, NULL);
	fake_wait(qp, 0);
}

static int device_post(struct fake_qp *qp, const struct fake_wr *wr, enum rdmafault_dir dir)
{
	if (qp->post_error)
		return qp->post_error;
	if (wr->invalid || wr->sges > FAKE_SGES)
		return -EINVAL;
	if (qp->queued[dir] == FAKE_DEPTH)
		return -ENOMEM;
	qp->queue[dir][qp->queued[dir]++] = *wr;
	rf_text_word(&qp->log, "%llu%s%s", wr->id, wr->lkey ? "-lkey" : "",
		     wr->rkey ? "-rkey" : "");
	return 0;
}

static int run_step(struct fake_qp *qp, const struct rf_step *step)
{
	if (step->type == RF_STEP_POST)
		return device_post(qp, step->wr->request, step->dir);
	if (step->type == RF_STEP_RAISE) {
		rf_text_word(&qp->log, "event%u", step->event);
		return 0;
	}
	if (step->type == RF_STEP_NOTIFY) {
		qp->notifications++;
		return 0;
	}
	if (step->type == RF_STEP_FAIL_SQ) {
		qp->info.state = RDMAFAULT_STATE_SQE;
		rf_text_word(&qp->log, "sqe");
		return 0;
	}
	if (qp->modify_error)
		return qp->modify_error;
	qp->info.state = RDMAFAULT_STATE_ERR;
	rf_text_word(&qp->log, "err");
	return 0;
}

static void run_steps(struct fake_qp *qp, enum rdmafault_dir dir)
{
	struct rf_step step;

	while ((step = rf_vqp_next(&qp->vqp, dir, qp->now)).type != RF_STEP_WAIT) {
		int err = run_step(qp, &step);

		if (qp->between_steps)
			qp->between_steps(qp);
		if (!rf_vqp_step_done(&qp->vqp, &step, err, qp->now))
			rf_text_word(&qp->log, "lost");
	}
}

void fake_wait(struct fake_qp *qp, u64 ns)
{
	u64 end = qp->now + ns;

	for (;;) {
		u64 next = RF_NEVER;

		do {
			run_steps(qp, RDMAFAULT_DIR_TX);
		} while (rf_vqp_tick(&qp->vqp, qp->now, &next));
		run_steps(qp, RDMAFAULT_DIR_RX);
		next = min(next, rf_vqp_due(&qp->vqp, RDMAFAULT_DIR_TX));
		next = min(next, rf_vqp_due(&qp->vqp, RDMAFAULT_DIR_RX));
		if (next > end)
			break;
		qp->now = max(qp->now, next);
	}
	qp->now = end;
}

int fake_post(struct fake_qp *qp, const char *chain, u64 *bad)
{
	enum rdmafault_dir dir = *chain == 'r' ? RDMAFAULT_DIR_RX : RDMAFAULT_DIR_TX;
	u32 earlier = qp->vqp.posted[dir], i;
	struct fake_wr wrs[CHAIN_MAX];
	const struct fake_wr *wr = wrs;
	int err;

	for (i = 0; chain[i]; i++) {
		wrs[i] = (struct fake_wr){
			.next = chain[i + 1] ? &wrs[i + 1] : NULL,
			.id = ++qp->last_id,
			.kinds = strchr("sr", chain[i]) ? RF_KIND(SEND) : RF_KIND(WRITE),
			.len = chain[i] == 'e' ? 0 : 32,
			.sges = strchr("mM", chain[i]) ? FAKE_SGES + 1 : 1,
			.ah = chain[i] == 's' ? qp : NULL,
			.signalled = chain[i] != 'u',
			.is_inline = strchr("iM", chain[i]),
			.invalid = chain[i] == 'x',
		};
		rf_vqp_count_post(&qp->vqp, dir, wrs[i].signalled, 1);
	}
	if (!qp->no_short_cut && !qp->vqp.is_srq && !qp->vqp.site &&
	    rf_vqp_pass_post(&qp->vqp, wr, dir, qp->now)) {
		qp->short_cuts++;
		err = RF_VQP_PASS;
	} else {
		err = rf_vqp_post(&qp->vqp, (const void **)&wr, dir, earlier, false, qp->now);
	}
	if (err == RF_VQP_PASS)
		while (wr && !(err = device_post(qp, wr, dir)))
			wr = wr->next;
	if (err && bad)
		*bad = wr->id;
	for (; err && wr; wr = wr->next)
		rf_vqp_count_post(&qp->vqp, dir, wr->signalled, -1);
	/* The caller may reuse its requests as soon as the post returns. */
	memset(wrs, 0x6b, sizeof(wrs));
	fake_wait(qp, 0);
	return err;
}

const char *fake_calls(struct fake_qp *qp)
{
	memcpy(qp->report, qp->log_bytes, sizeof(qp->report));
	qp->log = rf_text_in(qp->log_bytes, sizeof(qp->log_bytes));
	return qp->report;
}

static void report(struct rf_text *text, const struct rf_wc *wc)
{
	rf_text_word(text, "%llu:%u", wc->wr_id, wc->status);
	if (wc->vendor_err)
		rf_text_add(text, "/%x", wc->vendor_err);
}

static void complete_queue(struct fake_qp *qp, enum rdmafault_dir dir, struct rf_text *text)
{
	bool tx = dir == RDMAFAULT_DIR_TX, flushed = rf_vqp_in_error(&qp->vqp);
	u32 i;

	for (i = 0; i < qp->queued[dir]; i++) {
		const struct fake_wr *wr = &qp->queue[dir][i];
		struct rf_wc wc = { wr->id, flushed ? RF_WC_FLUSHED : 0, .len = wr->len };

		if (!flushed || qp->vqp.driver == RF_DRIVER_BNXT_RE)
			wc.opcode = tx ? RF_WC_OP_SEND : RF_WC_OP_RECV;
		if (!flushed && !wr->signalled && !qp->vqp.signals_all)
			continue;
		if (wr->id == qp->failing_id)
			wc.status = 10;
		if ((!wc.status && rf_vqp_pass_success(&qp->vqp, wc.opcode, true)) ||
		    rf_vqp_complete(&qp->vqp, qp->vqp.cqs[dir], &wc, qp->now))
			report(text, &wc);
	}
	qp->queued[dir] = 0;
}

const char *fake_poll(struct fake_qp *qp, enum rdmafault_dir dir)
{
	struct rf_text text = rf_text_in(qp->report, sizeof(qp->report));
	struct rf_wc wc;

	if (!qp->slow && rf_vqp_in_error(&qp->vqp) && qp->vqp.cqs[!dir] == qp->vqp.cqs[dir]) {
		complete_queue(qp, RDMAFAULT_DIR_RX, &text);
		complete_queue(qp, RDMAFAULT_DIR_TX, &text);
	} else if (!qp->slow) {
		complete_queue(qp, dir, &text);
	}
	while (rf_vqp_poll(&qp->vqp, qp->vqp.cqs[dir], 0, &wc))
		report(&text, &wc);
	return qp->report;
}

int fake_modify(struct fake_qp *qp, struct rf_qp_attr *attr)
{
	struct rf_binding *fail_nth = NULL;
	int err = rf_vqp_modify(&qp->vqp, attr, qp->now, &fail_nth);

	if (!err) {
		qp->info.state = attr->qp_state;
		rf_vqp_modified(&qp->vqp, attr);
	}
	return fail_nth ? 1 : err;
}

int fake_init(struct kunit *test)
{
	test->priv = fake_qp_new(test);
	return 0;
}

void fake_exit(struct kunit *test)
{
	struct fake_qp *qp = test->priv;
	int i;

	rf_vqp_reset(&qp->vqp);
	KUNIT_EXPECT_EQ(test, qp->copies, 0);
	for (i = 0; i < FAKE_RULES; i++)
		KUNIT_EXPECT_EQ(test, qp->rules[i].holds, 0);
}
