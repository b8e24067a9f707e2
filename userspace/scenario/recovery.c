// SPDX-License-Identifier: GPL-2.0
/*
 * Recovery, from samples of the counters. A fault wounds its QP. The wound heals
 * when that QP makes progress in a later sample or, if the QP is lost, when one
 * that was made since does. Within one sample nothing tells which came first.
 */
#include "run.h"

struct wound {
	bool open;
	u64 newest_qp;		/* the highest ID that there was when it opened */
};

/* Return: the longest that any expectation allows. */
u64 recovery_allowed(const struct scenario *scenario, bool *expected)
{
	u64 longest = 0;
	size_t i;

	*expected = false;
	for (i = 0; i < scenario->expectation_count; i++) {
		if (scenario->expectations[i].measure != MEASURE_RECOVERY)
			continue;
		*expected = true;
		longest = max(longest, scenario->expectations[i].value);
	}
	return longest;
}

/* A successful completion, or a packet that brings news. */
static bool made_progress(const struct qp_record *change)
{
	const u64 *value = change->counters.value;
	u64 futile = value[RDMAFAULT_C_DUPLICATES] + value[RDMAFAULT_C_CNPS_RECEIVED];
	int nak;

	if (value[RDMAFAULT_C_COMPLETIONS])
		return true;
	for (nak = 0; nak < __RDMAFAULT_NAK_COUNT; nak++)
		futile += value[RDMAFAULT_C_NAKS_RECEIVED + nak] +
			  value[RDMAFAULT_C_NAKS_SENT + nak];
	return !change->no_wire && value[RDMAFAULT_C_RX_PACKETS] > futile;
}

/* A "set" counts as a new QP's first fault, and harms no traffic by itself. */
static bool was_hit(const struct scenario_run *run, const struct qp_record *qp,
		    const struct qp_record *change)
{
	size_t i;

	if (!change->counters.value[RDMAFAULT_C_INJECTED])
		return false;
	if (qp->counters.value[RDMAFAULT_C_INJECTED] > 1 || qps_find(&run->before, qp->id))
		return true;
	for (i = 0; i < run->scenario->rule_count; i++)
		if (run->scenario->rules[i].rule.action == RF_ACT_SET)
			return false;
	return true;
}

/* The clock runs from the last fault, or from the last end of a rule if that is later. */
static void heal(struct scenario_run *run, struct wound *wound, u64 now)
{
	struct recovery *recovery = &run->recovery;
	u64 since = recovery->last_fault;
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++)
		if (run->scenario->rules[i].end <= now)
			since = max(since, run->scenario->rules[i].end);
	recovery->worst = max(recovery->worst, now - since);
	recovery->open_wounds--;
	wound->open = false;
}

static u64 newest_id(const struct qp_list *list)
{
	return list->count ? list->qps[list->count - 1].id : 0;
}

void recovery_sample(struct scenario_run *run, u64 now)
{
	struct recovery *recovery = &run->recovery;
	const struct qp_list *last = recovery->last ? &recovery->last->chosen : &run->before;
	struct qp_view *view = view_fetch(run, "");
	struct wound *wounds = checked(calloc(view->chosen.count + 1, sizeof(*wounds)));
	u64 newest_moving = 0;
	bool any_hit = false;
	size_t i;

	/* The newest first: they stand in for older ones. */
	for (i = view->chosen.count; i--;) {
		const struct qp_record *qp = &view->chosen.qps[i], *known = qps_find(last, qp->id);
		struct qp_record change = qp_since(qp, last);
		bool hit = was_hit(run, qp, &change), moving = !hit && made_progress(&change);
		bool lost = qp->closed || qp_has_failed(qp);
		struct wound *wound = &wounds[i];

		if (known && recovery->last)
			*wound = recovery->wounds[known - last->qps];
		if (hit) {
			recovery->open_wounds += !wound->open;
			*wound = (struct wound){ true, max(newest_id(last), qp->id) };
			if (qp->no_wire && !qp->measured[RDMAFAULT_C_COMPLETIONS])
				recovery->unmeasured = true;
			any_hit = true;
		} else if (wound->open && (lost ? newest_moving > wound->newest_qp : moving)) {
			heal(run, wound, now);
		}
		if (moving && !lost)
			newest_moving = max(newest_moving, qp->id);
	}
	if (any_hit)
		recovery->last_fault = now;
	recovery->any_fault |= any_hit;
	recovery_free(recovery);
	recovery->last = view;
	recovery->wounds = wounds;
}

/* The command has succeeded, so its QPs have done all that it wanted of them. */
void recovery_declare(struct scenario_run *run, u64 now)
{
	struct recovery *recovery = &run->recovery;
	struct qp_list own = qps_fetch(run->inputs.command);
	size_t i;

	for (i = 0; i < recovery->last->chosen.count; i++)
		if (recovery->wounds[i].open && qps_find(&own, recovery->last->chosen.qps[i].id))
			heal(run, &recovery->wounds[i], now);
	qps_free(&own);
}

void recovery_free(struct recovery *recovery)
{
	view_free(recovery->last);
	free(recovery->wounds);
}
