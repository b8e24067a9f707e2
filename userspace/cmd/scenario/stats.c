// SPDX-License-Identifier: GPL-2.0
/* This file follows the QPs from sample to sample, and detects when some were missed. */
#include "run.h"

#define AFFECTED_QPS_MAX 1000

static const char *const discarded_unread =
	"closed QPs were discarded before they could be read; raise the module parameter max_closed_qps";

static struct sample sample_take(void)
{
	struct sample sample = { .time = monotonic_ns() };

	sample.list = qps_fetch(NULL);
	sample.history = checked(calloc(sample.list.count + 1, sizeof(*sample.history)));
	return sample;
}

void stats_open(struct scenario_run *run)
{
	struct run_stats *stats = &run->stats;
	size_t i;

	qps_ignore_resets = true;
	if (run->scenario->measure_flags & MEASURE_OF_NETDEVS)
		stats->pfc = pfc_fetch(NULL);
	for (i = 0; i < run->scenario->timing_count; i++) {
		run->timings[i].recovery.timing = i;
		run->timings[i].recovery.selection = run->scenario->timed_selections[i];
	}
	stats->last = sample_take();
	stats->before = stats->last.list;
	stats->losses = qp_losses_fetch();
	stats->discarded_before = stats->losses.discarded;
	for (i = 0; i < stats->before.count; i++)
		recovery_init_history(&stats->before.qps[i], &stats->last.history[i],
				      stats->last.time);
}

static struct qp_history *history_find(const struct sample *sample, u64 id)
{
	const struct qp_record *qp = qps_find(&sample->list, id);

	return qp ? &sample->history[qp - sample->list.qps] : NULL;
}

static void select_by_filter(struct sample *sample, const char *filter, size_t selection)
{
	struct qp_list list = qps_fetch(filter);

	for_each_qp(qp, &list) {
		struct qp_history *history = history_find(sample, qp->id);

		if (history)
			history->selected[selection] = true;
	}
	qps_free(&list);
}

static void select_senders(struct sample *sample, const char *filter)
{
	struct qp_list receivers = qps_fetch(filter);

	views_select_senders(sample, &receivers);
	qps_free(&receivers);
}

/* Rules with equal filters share one listing. */
static void select_by_rules(const struct scenario *scenario, struct sample *sample)
{
	static char filters[SCENARIO_ITEMS_MAX][RF_LINE_MAX];
	size_t count = 0, i;

	for_each_rule(timed, scenario) {
		rule_print_filter(filters[count], &timed->rule);
		if (timed->rule.in_line && timed->rule.dirs & RF_TX)
			select_senders(sample, filters[count]);
		for (i = 0; strcmp(filters[i], filters[count]) != 0; i++)
			;
		if (i == count)
			select_by_filter(sample, filters[count++], BY_RULES);
	}
}

static bool selects_qps(const struct expectation *expectation)
{
	return *expectation->filter && !(expectation->measure->flags & MEASURE_OF_NETDEVS);
}

/*
 * A QP stays selected once it has matched, even if a reset clears its peer. Only a filter that
 * tests the QP's state is matched afresh. Expectations with equal filters share one listing.
 */
static void select_by_expectation(const struct expectation *all, size_t index,
				  struct sample *sample)
{
	const char *filter = all[index].filter;
	bool reselect = all[index].selection.selectors & BIT(RF_SEL_STATE);
	size_t first = 0;

	while (!selects_qps(&all[first]) || strcmp(all[first].filter, filter) != 0)
		first++;
	array_for_each(history, sample->history, sample->list.count)
		history->selected[index] = history->selected[first] &&
					   !(reselect && first == index);
	if (first == index)
		select_by_filter(sample, filter, index);
}

static void sample_select(const struct scenario *scenario, struct sample *sample)
{
	size_t i;

	select_by_rules(scenario, sample);
	for (i = 0; i < scenario->expectation_count; i++)
		if (selects_qps(&scenario->expectations[i]))
			select_by_expectation(scenario->expectations, i, sample);
}

/* Return: whether a QP is new or has changed, so that the selectors must be matched again. */
static bool inherit_history(struct sample *now, const struct sample *last)
{
	bool changed = false;
	size_t i;

	for (i = 0; i < now->list.count; i++) {
		const struct qp_record *qp = &now->list.qps[i];
		const struct qp_record *known = qps_find(&last->list, qp->id);

		if (known)
			now->history[i] = last->history[known - last->list.qps];
		now->history[i].pending = !known && now->list.with_module && !qp_is_from_module(qp);
		changed |= !known || known->connected != qp->connected || known->lqpn != qp->lqpn ||
			   strcmp(known->state, qp->state) != 0;
	}
	/* When the module discards a QP, the library's record of it appears as a separate QP. */
	for_each_qp(qp, &last->list) {
		struct qp_history *twin = history_find(now, qp->library_id);

		if (twin && qp_is_from_module(qp))
			twin->duplicate = true;
	}
	return changed;
}

/* The report lists only QPs that were hit or retransmitted, as a host may have very many others. */
static void save_if_affected(struct run_stats *stats, const struct qp_record *qp,
			     const struct qp_history *history)
{
	struct qp_record since = qp_since(qp, &stats->before);

	if (history->selected[BY_RULES] && history_is_counted(history) &&
	    (since.counters.value[RDMAFAULT_C_INJECTED] ||
	     since.counters.value[RDMAFAULT_C_RETRANSMITTED_PACKETS]) &&
	    json_object_array_length(stats->affected_qps) < AFFECTED_QPS_MAX)
		json_object_array_add(stats->affected_qps, qp_json(&since));
}

static void retire_discarded_qps(struct run_stats *stats, const struct sample *now)
{
	const struct sample *last = &stats->last;
	size_t i;

	for (i = 0; i < last->list.count; i++) {
		const struct qp_history *history = &last->history[i];
		const struct qp_record *qp = &last->list.qps[i];

		if (qps_find(&now->list, qp->id))
			continue;
		stats->seen_discarded += qp_is_from_module(qp);
		save_if_affected(stats, qp, history);
		if (!qp->closed && history_is_counted(history) &&
		    memchr(history->selected, 1, sizeof(history->selected)))
			stats->lost = discarded_unread;
	}
}

/* @losses was read before the QPs were listed, so no QP that it counts is still in the list. */
static void check_losses(struct run_stats *stats, struct qp_losses losses)
{
	if (losses.discarded - stats->discarded_before > stats->seen_discarded)
		stats->lost = discarded_unread;
	if (losses.uncounted > stats->losses.uncounted ||
	    losses.made_in_library > stats->losses.made_in_library + losses.room_in_library)
		stats->lost = "there were too many QPs to count them all; see 'rdmafault limit show'";
	stats->unbound |= losses.unbound > stats->losses.unbound;
	stats->losses = losses;
}

/* Return: what a QP has counted since the last sample that included it in the sums. */
static struct qp_delta delta_compute(const struct run_stats *stats, const struct qp_record *qp,
				     size_t selection)
{
	const struct qp_history *history = history_find(&stats->last, qp->id);
	struct qp_list earlier = stats->last.list;

	if (history && history->pending)
		earlier.count = 0;
	return (struct qp_delta){
		qp_since(qp, &earlier), qps_find(&earlier, qp->id),
		!qps_find(&stats->before, qp->id) &&
		(!history || history->pending || !history->selected[selection])
	};
}

static bool has_request(const struct qp_record *since)
{
	const u64 *value = since->counters.value;
	int post;

	for (post = 0; post < RDMAFAULT_POST_RECV; post++)
		if (value[RDMAFAULT_C_POSTS + post])
			return true;
	return value[RDMAFAULT_C_COMPLETIONS] || qp_has_packets(since);
}

static void update_totals(struct run_stats *stats, const struct qp_delta *deltas, size_t count)
{
	struct qp_record total = deltas_total(deltas, count);

	qp_add(&stats->totals, &total, false);
	array_for_each(delta, deltas, count)
		stats->any_request |= has_request(&delta->since);
}

/*
 * A view in line does not see its QP being destroyed, and would seem to stall for ever. The rules'
 * own timing needs it all the same, because it has the faults from which recovery is timed.
 */
static void update_timing(struct timing *timing, const struct sample *now,
			  const struct qp_delta *deltas, size_t count)
{
	size_t index = timing->recovery.timing;

	array_for_each(delta, deltas, count) {
		u64 carried = delta->since.progress[RDMAFAULT_P_CARRIED];
		u64 earlier = delta->last ? delta->last->progress[RDMAFAULT_P_CARRIED] : 0;

		if (!delta->is_duplicate)
			timing->carried += carried - min(carried, earlier);
		if (delta->has_host_view && index)
			history_find(now, delta->since.id)->times[index].left_out = true;
	}
}

/* Return: the number of @deltas. A QP that was already closed at the last sample has none. */
static size_t list_deltas(struct run_stats *stats, const struct sample *now, size_t selection,
			  struct qp_delta *deltas)
{
	size_t count = 0, i;

	for (i = 0; i < now->list.count; i++) {
		if (!now->history[i].selected[selection] || !history_is_counted(&now->history[i]))
			continue;
		deltas[count] = delta_compute(stats, &now->list.qps[i], selection);
		if (deltas[count].last && deltas[count].last->closed)
			continue;
		if (deltas[count++].since.counts_lost)
			stats->lost = "'stat reset' lost counts, because the module had no memory to save them";
	}
	views_deduplicate(deltas, count);
	return count;
}

static void update_sum(struct qp_sum *sum, const struct expectation *expectation,
		       const struct qp_delta *deltas, size_t count)
{
	sum->any_selected |= count > 0;
	expectation->measure->add(sum, expectation, deltas, count);
}

static void update_sums(struct scenario_run *run, const struct sample *now)
{
	struct qp_delta *deltas = checked(calloc(now->list.count + 1, sizeof(*deltas)));
	const struct scenario *scenario = run->scenario;
	const struct expectation *expectations = scenario->expectations;
	struct run_stats *stats = &run->stats;
	size_t count = list_deltas(stats, now, BY_RULES, deltas), i;

	update_totals(stats, deltas, count);
	update_timing(&run->timings[0], now, deltas, count);
	for (i = 0; i < scenario->expectation_count; i++)
		if (expectations[i].measure->flags & MEASURE_SUM && !*expectations[i].filter)
			update_sum(&stats->sums[i], &expectations[i], deltas, count);
	/* An expectation with its own selectors overwrites @deltas, so these come second. */
	for (i = 0; i < scenario->expectation_count; i++)
		if (expectations[i].measure->flags & MEASURE_SUM && *expectations[i].filter)
			update_sum(&stats->sums[i], &expectations[i], deltas,
				   list_deltas(stats, now, i, deltas));
	for (i = 1; i < scenario->timing_count; i++)
		update_timing(&run->timings[i], now, deltas,
			      list_deltas(stats, now, scenario->timed_selections[i], deltas));
	free(deltas);
}

void stats_sample(struct scenario_run *run)
{
	struct run_stats *stats = &run->stats;
	struct qp_losses losses = qp_losses_fetch();
	struct sample now = sample_take();
	size_t i;

	if (inherit_history(&now, &stats->last) || !stats->affected_qps)
		sample_select(run->scenario, &now);
	stats->affected_qps = stats->affected_qps ?: checked(json_object_new_array());
	for (i = 0; i < now.list.count; i++)
		if (qp_was_closed(&now.list.qps[i], &stats->before))
			memset(now.history[i].selected, 0, sizeof(now.history[i].selected));
	retire_discarded_qps(stats, &now);
	check_losses(stats, losses);
	update_sums(run, &now);
	array_for_each(timing, run->timings, run->scenario->timing_count)
		recovery_sample(&timing->recovery, &now, &stats->last);
	/* The first sample shares its list with @stats->before, which is needed until the end. */
	if (stats->last.list.qps != stats->before.qps ||
	    stats->last.list.sets != stats->before.sets)
		qps_free(&stats->last.list);
	free(stats->last.history);
	stats->last = now;
}

/*
 * The second sample counts the QPs that the first left pending, and the events that happened while
 * the first was being taken.
 */
void stats_close(struct scenario_run *run)
{
	struct run_stats *stats = &run->stats;
	size_t i;

	if (run->scenario->measure_flags & MEASURE_OF_NETDEVS)
		pfc_sample(run);
	stats_sample(run);
	stats_sample(run);
	for (i = 0; i < stats->last.list.count; i++)
		save_if_affected(stats, &stats->last.list.qps[i], &stats->last.history[i]);
}
