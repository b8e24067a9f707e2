// SPDX-License-Identifier: GPL-2.0
/*
 * This file computes the measures "recovery" and "stall". The module and the library time
 * each QP (core/rule/progress.h), and the result is the longest of those times.
 *
 * When a QP is lost, an outage begins, and both clocks run until new QPs carry traffic in
 * its place. They must belong to the same application or ULP, and have the same peer. As
 * many must work at once as were lost together: a reconnect that brings up only its first
 * QP and then gives up does not end the outage.
 */
#include "run.h"

/* A QP's recovery is timed from one of these two: see rf_recovery_time(). */
struct recovery_start {
	u64 last_fault;
	u64 rule_end;
};

struct outage {
	u32 serial;
	char *owner;		/* This names a ULP or an application, and is empty in line. */
	const char *type;
	struct rf_addr peer;
	u64 began;		/* A QP that is older than this is not a replacement. */
	u64 stalled_since;
	struct recovery_start *starts;	/* There is one for each lost QP that was hit. */
	size_t start_count;
	size_t lost;
	size_t replaced;
	bool replacing;		/* A new QP has carried traffic, even if it has failed since. */
};

/* An event is the end of a QP's connection, or its first progress. */
struct qp_event {
	u64 time;
	size_t index;
	bool is_end;
};

/*
 * The library records no end time if the application is killed, so the sample's time is used. But
 * the QP is read after that time, and may have made its first progress in between.
 */
static u64 end_time(const struct qp_record *qp, const struct qp_times *times, u64 now)
{
	u64 assumed = max(now, qp->progress[RDMAFAULT_P_FIRST_PROGRESS]);

	return qp->progress[RDMAFAULT_P_ENDED] ?: qp->closed ? times->ended ?: assumed : 0;
}

static bool has_traffic(const struct qp_record *qp)
{
	const u64 *value = qp->counters.value;

	return value[RDMAFAULT_C_COMPLETIONS] || qp->progress[RDMAFAULT_P_CARRIED] ||
	       (!qp->no_wire && value[RDMAFAULT_C_RX_PACKETS]);
}

/* A QP that no rule selects is not timed, so the first sample that shows traffic gives the time. */
static u64 first_progress_time(const struct qp_record *qp, const struct qp_times *times, u64 now)
{
	if (qp->timed)
		return qp->progress[RDMAFAULT_P_FIRST_PROGRESS];
	return times->first_progress ?: has_traffic(qp) ? end_time(qp, times, now) ?: now : 0;
}

/* This marks the events of a QP from before the run as already handled. */
void recovery_init_history(const struct qp_record *qp, struct qp_history *history, u64 now)
{
	array_for_all(times, history->times) {
		times->ended = end_time(qp, times, now);
		times->first_progress = first_progress_time(qp, times, now);
	}
}

static struct qp_times *times_of(const struct recovery *recovery, const struct sample *sample,
				 size_t index)
{
	return &sample->history[index].times[recovery->timing];
}

static bool is_selected(const struct recovery *recovery, const struct sample *sample, size_t index)
{
	return sample->history[index].selected[recovery->selection] &&
	       !times_of(recovery, sample, index)->left_out;
}

/* Return: whether the QP's owner tore it down while a fault had it stalled. */
bool qp_was_abandoned(const struct qp_record *qp)
{
	const u64 *progress = qp->progress;

	return progress[RDMAFAULT_P_RECOVERING] && progress[RDMAFAULT_P_WAITING_SINCE] &&
	       progress[RDMAFAULT_P_ENDED] >= progress[RDMAFAULT_P_WAITING_SINCE] + STALLED_AFTER;
}

static bool was_hit(const struct recovery *recovery, const struct qp_record *qp)
{
	return qp->progress[RDMAFAULT_P_LAST_FAULT] >= recovery->began;
}

static bool is_recovering(const struct recovery *recovery, const struct qp_record *qp)
{
	return was_hit(recovery, qp) && qp->progress[RDMAFAULT_P_RECOVERING];
}

static bool rule_was_survived(const struct recovery *recovery, u64 rule)
{
	array_for_each(survived, recovery->survived, recovery->survived_count)
		if (*survived == rule)
			return true;
	return false;
}

static bool is_observable(const struct qp_record *qp)
{
	return !qp->no_wire || qp->measured[RDMAFAULT_C_COMPLETIONS];
}

static void update_maxima(struct recovery *recovery, const struct qp_record *qp)
{
	const u64 *progress = qp->progress;
	u64 rule = progress[RDMAFAULT_P_SURVIVED_RULE];

	recovery->longest_stall = max(recovery->longest_stall, progress[RDMAFAULT_P_LONGEST_STALL]);
	recovery->longest = max(recovery->longest, progress[RDMAFAULT_P_LONGEST_RECOVERY]);
	recovery->any_hit |= was_hit(recovery, qp);
	recovery->any_request |= progress[RDMAFAULT_P_LONGEST_STALL] ||
				 progress[RDMAFAULT_P_WAITING_SINCE];
	recovery->hit_unobservable |= was_hit(recovery, qp) && !is_observable(qp);
	recovery->any_unobservable |= qp->reliable && qp_may_have_traffic(qp) &&
				      !qp->stall_measured;
	if (rule && !rule_was_survived(recovery, rule))
		*array_append(recovery->survived, recovery->survived_count) = rule;
}

/*
 * An application that stops after a fixed time closes its QPs with requests in flight. Such a QP is
 * not lost if its traffic was flowing and a QP has recovered from the same rule before.
 */
static bool is_lost(const struct recovery *recovery, const struct qp_record *qp)
{
	return qp->failed ||
	       (is_recovering(recovery, qp) &&
		(qp_was_abandoned(qp) ||
		 !rule_was_survived(recovery, qp->progress[RDMAFAULT_P_RULE])));
}

/* Owners are compared by name and not by PID, so that an application may be restarted. */
static const char *owner_name(const struct qp_record *qp)
{
	return qp->owner ?: qp->comm ?: "";
}

/* A QP that failed to connect, or was reset, has no peer to compare. */
static bool outage_matches(const struct outage *outage, const struct qp_record *qp)
{
	return !strcmp(outage->owner, owner_name(qp)) && !strcmp(outage->type, qp->type) &&
	       (!rf_addr_is_set(&outage->peer) || !rf_addr_is_set(&qp->peer) ||
		rf_addr_equal(&outage->peer, &qp->peer));
}

static u64 outage_recovery_time(const struct outage *outage, u64 now)
{
	u64 longest = 0;

	array_for_each(start, outage->starts, outage->start_count)
		longest = max(longest, rf_recovery_time(start->last_fault, start->rule_end, now));
	return longest;
}

static struct outage *find_outage(const struct recovery *recovery, const struct qp_record *qp)
{
	array_for_each(outage, recovery->outages, recovery->outage_count)
		if (outage_matches(outage, qp))
			return outage;
	return NULL;
}

static bool is_newer(const struct qp_record *qp, const struct outage *outage)
{
	return qp->progress[RDMAFAULT_P_BEGAN] > outage->began;
}

static void count_replacement(struct outage *outage, struct qp_times *times)
{
	times->replaces = outage->serial;
	outage->replaced++;
	outage->replacing = true;
}

/*
 * This counts the replacements that already exist. Return: the time at which the last of them began
 * to carry traffic, or 0.
 */
static u64 find_replacements(const struct recovery *recovery, struct outage *outage,
			     const struct sample *sample)
{
	u64 latest = 0;
	size_t i;

	for (i = 0; i < sample->list.count; i++) {
		const struct qp_record *qp = &sample->list.qps[i];
		struct qp_times *times = times_of(recovery, sample, i);

		if (times->first_progress && !times->ended && !times->replaces &&
		    is_newer(qp, outage) && outage_matches(outage, qp)) {
			count_replacement(outage, times);
			latest = max(latest, times->first_progress);
		}
	}
	return latest;
}

static void end_if_replaced(struct recovery *recovery, struct outage *outage, u64 time)
{
	if (outage->replaced < outage->lost)
		return;
	recovery->longest = max(recovery->longest, outage_recovery_time(outage, time));
	recovery->longest_stall = max(recovery->longest_stall,
				      time - min(time, outage->stalled_since));
	free(outage->owner);
	free(outage->starts);
	*outage = recovery->outages[--recovery->outage_count];
}

/*
 * If the QP had recovered from its last fault before it failed, recovery is timed from the failure.
 */
static void add_lost_qp(const struct recovery *recovery, struct outage *outage,
			const struct qp_record *qp, u64 ended)
{
	const u64 *progress = qp->progress;

	outage->stalled_since = min(outage->stalled_since,
				    min(progress[RDMAFAULT_P_WAITING_SINCE] ?: ended, ended));
	if (!was_hit(recovery, qp))
		return;
	*array_append(outage->starts, outage->start_count) = (struct recovery_start){
		is_recovering(recovery, qp) ? progress[RDMAFAULT_P_LAST_FAULT] : ended,
		progress[RDMAFAULT_P_RULE_END]
	};
}

/* The owner may have reconnected before it closed @qp, so the outage may be over at once. */
static void begin_outage(struct recovery *recovery, const struct sample *sample,
			 const struct qp_record *qp, u64 ended)
{
	u64 began = min(qp->progress[RDMAFAULT_P_WAITING_SINCE] ?: ended, ended), replaced_at;
	struct outage *outage;

	if (is_recovering(recovery, qp))
		began = min(began, qp->progress[RDMAFAULT_P_LAST_FAULT]);
	outage = array_append(recovery->outages, recovery->outage_count);
	*outage = (struct outage){
		.serial = ++recovery->outages_begun,
		.owner = checked(strdup(owner_name(qp))),
		.type = qp->type,
		.peer = qp->peer,
		.began = began,
		.stalled_since = U64_MAX,
		.lost = 1,
	};
	add_lost_qp(recovery, outage, qp, ended);
	replaced_at = find_replacements(recovery, outage, sample);
	end_if_replaced(recovery, outage, replaced_at);
}

static void handle_end(struct recovery *recovery, const struct sample *sample, size_t index,
		       u64 time)
{
	struct qp_times *times = times_of(recovery, sample, index);
	const struct qp_record *qp = &sample->list.qps[index];
	bool selected = is_selected(recovery, sample, index);
	bool lost = selected && is_lost(recovery, qp);
	u64 waiting_since = qp->progress[RDMAFAULT_P_WAITING_SINCE];
	struct outage *outage = find_outage(recovery, qp);

	times->ended = time;
	if (selected && waiting_since && waiting_since < time)
		recovery->longest_stall = max(recovery->longest_stall, time - waiting_since);
	if (outage && times->replaces == outage->serial)
		outage->replaced--;
	times->replaces = 0;
	if (!outage) {
		if (lost)
			begin_outage(recovery, sample, qp, time);
		return;
	}
	if (lost)
		add_lost_qp(recovery, outage, qp, time);
	/* A ULP closes all of a connection's QPs when one fails, and needs them all again. */
	if (!is_newer(qp, outage) && (lost || (has_traffic(qp) && !outage->replacing)))
		outage->lost++;
}

static void handle_first_progress(struct recovery *recovery, const struct sample *sample,
				  size_t index, u64 time)
{
	struct qp_times *times = times_of(recovery, sample, index);
	const struct qp_record *qp = &sample->list.qps[index];
	struct outage *outage = find_outage(recovery, qp);

	times->first_progress = time;
	/* The same QP may have been reset and connected again. */
	if (times->ended < qp->progress[RDMAFAULT_P_BEGAN])
		times->ended = 0;
	if (!outage || times->ended || !is_newer(qp, outage))
		return;
	count_replacement(outage, times);
	end_if_replaced(recovery, outage, time);
}

static int compare_events(const void *first, const void *second)
{
	const struct qp_event *a = first, *b = second;

	return COMPARE(a->time, b->time) ?: a->is_end - b->is_end;
}

/*
 * This handles the events in time order. Listing the QPs is not atomic, so events that are newer
 * than the start of the listing are left for the next sample.
 */
static void replay_events(struct recovery *recovery, const struct sample *sample)
{
	struct qp_event *events = checked(calloc(2 * sample->list.count + 1, sizeof(*events)));
	size_t count = 0, i;

	for (i = 0; i < sample->list.count; i++) {
		const struct qp_times *times = times_of(recovery, sample, i);
		u64 first = first_progress_time(&sample->list.qps[i], times, sample->time);
		u64 ended = end_time(&sample->list.qps[i], times, sample->time);

		if (!history_is_counted(&sample->history[i]))
			continue;
		if (first > times->first_progress && first <= sample->time)
			events[count++] = (struct qp_event){ first, i, false };
		if (ended > times->ended && ended <= sample->time)
			events[count++] = (struct qp_event){ ended, i, true };
	}
	qsort(events, count, sizeof(*events), compare_events);
	array_for_each(event, events, count)
		if (event->is_end)
			handle_end(recovery, sample, event->index, event->time);
		else
			handle_first_progress(recovery, sample, event->index, event->time);
	free(events);
}

static void update_unrecovered(struct recovery *recovery, const struct qp_record *qp, u64 now)
{
	const u64 *progress = qp->progress;
	u64 since = progress[RDMAFAULT_P_WAITING_SINCE];

	if (is_recovering(recovery, qp)) {
		recovery->unrecovered = "a QP that was hit made no progress after its last fault";
		recovery->unrecovered_for =
			max(recovery->unrecovered_for,
			    rf_recovery_time(progress[RDMAFAULT_P_LAST_FAULT],
					     progress[RDMAFAULT_P_RULE_END], now));
	}
	if (since)
		recovery->stalled_since = min(recovery->stalled_since, since);
}

void recovery_sample(struct recovery *recovery, const struct sample *sample,
		     const struct sample *last)
{
	size_t i;

	recovery->began = recovery->began ?: last->time;
	recovery->sampled_at = sample->time;
	for (i = 0; i < sample->list.count; i++)
		if (is_selected(recovery, sample, i))
			update_maxima(recovery, &sample->list.qps[i]);
	replay_events(recovery, sample);

	recovery->unrecovered = NULL;
	recovery->unrecovered_for = 0;
	recovery->stalled_since = U64_MAX;
	for (i = 0; i < sample->list.count; i++) {
		const struct qp_times *times = times_of(recovery, sample, i);
		const struct qp_record *qp = &sample->list.qps[i];

		if (is_selected(recovery, sample, i) && history_is_counted(&sample->history[i]) &&
		    times->ended < qp->progress[RDMAFAULT_P_BEGAN])
			update_unrecovered(recovery, qp, sample->time);
	}
	array_for_each(outage, recovery->outages, recovery->outage_count) {
		recovery->stalled_since = min(recovery->stalled_since, outage->stalled_since);
		if (!outage->start_count)
			continue;
		recovery->unrecovered = outage->replacing ?
			"a QP that was hit is gone, and only some QPs of its connection were replaced" :
			"a QP that was hit is gone, and no new QP carried traffic in its place";
		recovery->unrecovered_for = max(recovery->unrecovered_for,
						outage_recovery_time(outage, sample->time));
	}
}

bool recovery_is_pending(const struct scenario_run *run, const struct expectation *expectation)
{
	return run->timings[expectation->timing].recovery.unrecovered;
}

/* A busy QP always has work outstanding, so only a wait that began under the faults counts. */
bool stall_is_pending(const struct scenario_run *run, const struct expectation *expectation)
{
	const struct recovery *recovery = &run->timings[expectation->timing].recovery;
	u64 faults_ended = run->origin == U64_MAX ? 0 : run->origin + run->faults_ended;

	return recovery->outage_count || recovery->stalled_since < faults_ended;
}

struct measurement recovery_measure(const struct scenario_run *run,
				    const struct expectation *expectation)
{
	const struct recovery *recovery = &run->timings[expectation->timing].recovery;

	if (!recovery->any_hit)
		return measurement_unknown(run->stats.lost ?: "no fault hit a QP, so there is no recovery to time");
	if (recovery->unrecovered && recovery->hit_unobservable)
		return measurement_unknown("rdmafault sees neither packets nor completions on a QP that was hit");
	return measurement_at_least(max(recovery->longest, recovery->unrecovered_for),
				    recovery->unrecovered ?: run->stats.lost);
}

struct measurement stall_measure(const struct scenario_run *run,
				 const struct expectation *expectation)
{
	const struct recovery *recovery = &run->timings[expectation->timing].recovery;
	u64 now = recovery->sampled_at;
	u64 longest = max(recovery->longest_stall, now - min(now, recovery->stalled_since));
	const char *missing = run->stats.lost;

	if (recovery->any_unobservable)
		missing = "rdmafault sees neither packets nor completions on some of the QPs";
	if (stall_is_pending(run, expectation))
		return measurement_at_least(longest, "a QP was still stalled when the run ended");
	if (!recovery->any_request && !longest)
		return measurement_unknown(missing ?: "no QP had a request outstanding");
	return measurement_at_least(longest, missing);
}
