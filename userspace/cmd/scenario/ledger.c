// SPDX-License-Identifier: GPL-2.0
/* Following the QPs from sample to sample, and noticing when some have been missed. */
#include "backend/library.h"
#include "run.h"

#define TROUBLED_MAX 1000

static const char *const discarded_unread =
	"closed QPs were discarded before they could be read; raise the limit on closed_qps";

static struct sample sample_take(void)
{
	struct sample sample = { .time = monotonic_ns() };

	sample.list = qps_fetch(NULL);
	sample.entries = checked(calloc(sample.list.count + 1, sizeof(*sample.entries)));
	return sample;
}

/* The first sample shares its list with the ledger. */
static void sample_free(const struct ledger *ledger, struct sample *sample)
{
	if (sample->list.qps != ledger->before.qps || sample->list.sets != ledger->before.sets)
		qps_free(&sample->list);
	free(sample->entries);
}

void ledger_open(struct ledger *ledger)
{
	size_t i;

	qps_ignore_resets = true;
	ledger->last = sample_take();
	ledger->before = ledger->last.list;
	ledger->losses = qp_losses_fetch();
	ledger->discarded_before = ledger->losses.discarded;
	for (i = 0; i < ledger->before.count; i++)
		recovery_skip_past(&ledger->before.qps[i], &ledger->last.entries[i],
				   ledger->last.time);
}

static struct ledger_entry *entry_of(const struct sample *sample, u64 id)
{
	const struct qp_record *qp = qps_find(&sample->list, id);

	return qp ? &sample->entries[qp - sample->list.qps] : NULL;
}

/* Return: whether any QP may now be selected that was not. */
static bool inherit(struct sample *now, const struct sample *last)
{
	bool beside_module = module_is_wanted(), changed = false;
	size_t i;

	for (i = 0; i < now->list.count; i++) {
		const struct qp_record *qp = &now->list.qps[i];
		const struct qp_record *known = qps_find(&last->list, qp->id);

		if (known)
			now->entries[i] = last->entries[known - last->list.qps];
		now->entries[i].pending = !known && beside_module && !qp_is_modules(qp);
		changed |= !known || known->connected != qp->connected ||
			   strcmp(known->state, qp->state) != 0;
	}
	/* The library's record of a QP stands alone again once the module has discarded its own. */
	for (i = 0; i < last->list.count; i++) {
		struct ledger_entry *alone = entry_of(now, last->list.qps[i].library_id);

		if (alone && qp_is_modules(&last->list.qps[i]))
			alone->duplicate = true;
	}
	return changed;
}

/* Those that got a fault or went back; a host may have a great many that did neither. */
static void report_if_troubled(struct ledger *ledger, const struct qp_record *qp,
			       const struct ledger_entry *entry)
{
	struct qp_record since = qp_since(qp, &ledger->before);

	if (entry->selected[BY_RULES] && entry_counts(entry) &&
	    (since.counters.value[RDMAFAULT_C_INJECTED] ||
	     since.counters.value[RDMAFAULT_C_RETRANSMITTED_PACKETS]) &&
	    json_object_array_length(ledger->troubled) < TROUBLED_MAX)
		json_object_array_add(ledger->troubled, qp_json(&since));
}

static void retire_the_discarded(struct ledger *ledger, const struct sample *now)
{
	const struct sample *last = &ledger->last;
	size_t i;

	for (i = 0; i < last->list.count; i++) {
		const struct ledger_entry *entry = &last->entries[i];
		const struct qp_record *qp = &last->list.qps[i];

		if (qps_find(&now->list, qp->id))
			continue;
		ledger->seen_discarded += qp_is_modules(qp);
		report_if_troubled(ledger, qp, entry);
		if (!qp->closed && entry_counts(entry) &&
		    memchr(entry->selected, 1, sizeof(entry->selected)))
			ledger->lost = discarded_unread;
	}
}

/* @losses is from before the QPs were listed, so every QP that it counts is gone from the list. */
static void check_losses(struct ledger *ledger, struct qp_losses losses)
{
	if (losses.discarded - ledger->discarded_before > ledger->seen_discarded)
		ledger->lost = discarded_unread;
	if (losses.uncounted > ledger->losses.uncounted ||
	    losses.made_in_library > ledger->losses.made_in_library + SHM_QPS)
		ledger->lost = "there was no room to count every QP; see 'rdmafault limit show'";
	ledger->unbound |= losses.unbound > ledger->losses.unbound;
	ledger->losses = losses;
}

/* What a QP has counted since the last sample that counted it. */
static struct change change_of(const struct ledger *ledger, const struct qp_record *qp,
			       size_t selection)
{
	const struct ledger_entry *entry = entry_of(&ledger->last, qp->id);
	struct qp_list earlier = ledger->last.list;

	if (entry && entry->pending)
		earlier.count = 0;
	return (struct change){
		qp_since(qp, &earlier), qps_find(&earlier, qp->id),
		!qps_find(&ledger->before, qp->id) &&
		(!entry || entry->pending || !entry->selected[selection])
	};
}

static bool shows_request(const struct qp_record *since)
{
	const u64 *value = since->counters.value;
	int post;

	for (post = 0; post < RDMAFAULT_POST_RECV; post++)
		if (value[RDMAFAULT_C_POSTS + post])
			return true;
	return value[RDMAFAULT_C_COMPLETIONS] || qp_has_packets(since);
}

static void add_rules_qps(struct ledger *ledger, const struct change *changes, size_t count)
{
	struct qp_record sum = changes_total(changes, count);
	size_t i;

	qp_add(&ledger->totals, &sum, false);
	for (i = 0; i < count; i++) {
		u64 carried = changes[i].since.progress[RDMAFAULT_P_CARRIED];
		u64 earlier = changes[i].last ? changes[i].last->progress[RDMAFAULT_P_CARRIED] : 0;

		ledger->carried += carried - min(carried, earlier);
		ledger->any_request |= shows_request(&changes[i].since);
	}
}

/* Return: how many. A QP that was closed at the last sample has nothing to add. */
static size_t list_changes(struct ledger *ledger, const struct sample *now, size_t selection,
			   struct change *changes)
{
	size_t count = 0, i;

	for (i = 0; i < now->list.count; i++) {
		if (!now->entries[i].selected[selection] || !entry_counts(&now->entries[i]))
			continue;
		changes[count] = change_of(ledger, &now->list.qps[i], selection);
		if (changes[count].last && changes[count].last->closed)
			continue;
		if (changes[count++].since.counts_lost)
			ledger->lost = "the module had no memory to keep the counts through a reset";
	}
	return count;
}

static void add_up(struct ledger *ledger, const struct scenario *scenario, const struct sample *now)
{
	struct change *changes = checked(calloc(now->list.count + 1, sizeof(*changes)));
	const struct expectation *expectations = scenario->expectations;
	size_t count = list_changes(ledger, now, BY_RULES, changes), i;

	add_rules_qps(ledger, changes, count);
	for (i = 0; i < scenario->expectation_count; i++)
		if (measure_is_over_qps(expectations[i].measure) && !*expectations[i].filter)
			tally_add(&ledger->tallies[i], &expectations[i], changes, count);
	for (i = 0; i < scenario->expectation_count; i++)
		if (*expectations[i].filter)
			tally_add(&ledger->tallies[i], &expectations[i], changes,
				  list_changes(ledger, now, i, changes));
	free(changes);
}

void ledger_sample(struct scenario_run *run)
{
	struct ledger *ledger = &run->ledger;
	struct qp_losses losses = qp_losses_fetch();
	struct sample now = sample_take();
	size_t i;

	if (inherit(&now, &ledger->last) || !ledger->troubled)
		view_select(run->scenario, &now);
	ledger->troubled = ledger->troubled ?: checked(json_object_new_array());
	for (i = 0; i < now.list.count; i++)
		if (qp_was_closed(&now.list.qps[i], &ledger->before))
			memset(now.entries[i].selected, 0, sizeof(now.entries[i].selected));
	retire_the_discarded(ledger, &now);
	check_losses(ledger, losses);
	add_up(ledger, run->scenario, &now);
	recovery_sample(&run->recovery, &now, &ledger->last);
	sample_free(ledger, &ledger->last);
	ledger->last = now;
}

/* It takes two samples to count a QP that was pending, or an event of the first one's time. */
void ledger_close(struct scenario_run *run)
{
	struct ledger *ledger = &run->ledger;
	size_t i;

	ledger_sample(run);
	ledger_sample(run);
	for (i = 0; i < ledger->last.list.count; i++)
		report_if_troubled(ledger, &ledger->last.list.qps[i], &ledger->last.entries[i]);
}

void ledger_free(struct ledger *ledger)
{
	sample_free(ledger, &ledger->last);
	qps_free(&ledger->before);
	json_object_put(ledger->troubled);
}
