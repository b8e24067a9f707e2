// SPDX-License-Identifier: GPL-2.0
/* The machine over an interval: counts from before and after it, and episodes from the events. */
#include <search.h>
#include <unistd.h>

#include "backend/backend.h"
#include "util/loop.h"
#include "report.h"

#define RNR_TIMER_CODES 32

/* A QP that an event has named. */
struct heard {
	struct connection connection;
	u64 stalls[__RDMAFAULT_CAUSE_COUNT];
	u64 episodes[__RDMAFAULT_CAUSE_COUNT];
	u32 repeats;		/* episodes in a row on @last_psn */
	u32 last_psn;
	s64 position;
};

struct watch {
	struct report *report;
	void *heard;		/* a tree, by QP ID */
	u64 missed;
	struct qp_list before, after;
	const struct qp_record **by_address;	/* @after's QPs */
};

static struct heard *heard_of(struct watch *watch, u64 id)
{
	struct heard *heard = checked(calloc(1, sizeof(*heard))), **found;

	connection_init(&heard->connection);
	heard->connection.qp.id = id;
	found = checked(tsearch(heard, &watch->heard, qp_compare_ids));
	if (*found != heard)
		free(heard);
	return *found;
}

static void add_episode(struct watch *watch, json_object *event, u64 time)
{
	struct heard *heard = heard_of(watch, number_member(event, "id"));
	struct connection *connection = &heard->connection;
	struct episode episode = {
		.resend = { .time = time, .psn = number_member(event, "psn") },
		.stall = number_member(event, "stall_ns"),
	};

	while (episode.cause < RDMAFAULT_CAUSE_UNKNOWN &&
	       strcmp(rf_cause_name(episode.cause), string_member(event, "cause")))
		episode.cause++;
	if (!heard->repeats)
		connection->first_psn = episode.resend.psn;
	heard->repeats = episode.resend.psn == heard->last_psn ? heard->repeats + 1 : 1;
	heard->last_psn = episode.resend.psn;
	heard->stalls[episode.cause] += episode.stall;
	heard->episodes[episode.cause]++;
	connection_add_episode(connection, &episode);
	if (!watch->report->wants_plots)
		return;
	heard->position += rf_psn_diff(episode.resend.psn, connection->first_psn + heard->position);
	series_add(&connection->plot[TRACE_EPISODES + episode.cause],
		   (struct point){ time, heard->position, episode.stall });
	series_add(&connection->plot[TRACE_RESENDS], (struct point){ time, heard->position });
}

static void take_event(json_object *event, u64 time, void *context)
{
	struct watch *watch = context;

	if (member_is(event, "event", "retransmit") && time >= watch->report->start)
		add_episode(watch, event, time);
	else if (member_is(event, "event", "missed"))
		watch->missed += number_member(event, "count");
	json_object_put(event);
}

static void listen_for(struct watch *watch, const char *filter, u64 interval)
{
	struct event_stream stream;
	u64 deadline;

	loop_begin();
	events_open(&stream, MODULE_OPTIONAL, take_event, watch);
	qps_ignore_resets = true;
	watch->before = qps_fetch(filter);
	watch->report->start = realtime_ns();
	deadline = monotonic_ns() + interval;
	fprintf(stderr, "Watching for %s%s\n", duration(interval),
		isatty(STDERR_FILENO) ? "; Ctrl-C ends it early." : ".");
	while (loop_wait(stream.fd, deadline) == WAKE_INPUT)
		events_receive(&stream);
	loop_end();
	watch->after = qps_fetch(filter);
	watch->report->end = realtime_ns();
	events_catch_up(&stream);
	events_close(&stream);
}

static int compare_addresses(const void *left, const void *right)
{
	const struct qp_record *a = *(const struct qp_record *const *)left;
	const struct qp_record *b = *(const struct qp_record *const *)right;

	return memcmp(&a->local, &b->local, sizeof(a->local)) ?:
	       memcmp(&a->peer, &b->peer, sizeof(a->peer)) ?: (int)a->lqpn - (int)b->lqpn ?:
	       (int)a->rqpn - (int)b->rqpn;
}

/* Return: the other end, if it is on this machine too and is watched. */
static const struct qp_record *peer_of(const struct watch *watch, const struct qp_record *qp)
{
	const struct qp_record mirrored = {
		.local = qp->peer, .peer = qp->local, .lqpn = qp->rqpn, .rqpn = qp->lqpn
	}, *key = &mirrored, **found;

	found = bsearch(&key, watch->by_address, watch->after.count, sizeof(key),
			compare_addresses);
	return found && qp->connected ? *found : NULL;
}

/* The longest timer that fits the stalls. */
static int rnr_timer_of(u64 stall)
{
	int code, best = 1;

	for (code = 2; code <= RNR_TIMER_CODES; code++)
		if (rf_rnr_timer_ns(code % RNR_TIMER_CODES) / 8 * 7 <= stall)
			best = code;
	return best % RNR_TIMER_CODES;
}

/* The counters have the whole time lost. The events, of which some may be missed, divide it. */
static void divide_time_lost(struct heard *heard)
{
	struct connection *connection = &heard->connection;
	double weights[__RDMAFAULT_CAUSE_COUNT], sum = 0;
	int cause;

	for_each_cause(cause) {
		weights[cause] = (double)episodes_of(connection, cause) *
				 (double)max(heard->stalls[cause], 1) /
				 (double)max(heard->episodes[cause], 1);
		sum += weights[cause];
	}
	for_each_cause(cause)
		if (weights[cause] > 0)
			connection->lost[cause] = (u64)(weights[cause] / sum *
				(double)counter_of(connection, RDMAFAULT_C_RECOVERY_NS));
}

static bool has_failed(const struct heard *heard)
{
	const struct connection *connection = &heard->connection;
	int retries = connection->last_cause == RDMAFAULT_CAUSE_RNR ? connection->rnr_retry :
								     connection->retry_cnt;

	return !strcmp(connection->qp.state ?: "", "ERR") && retries > 0 &&
	       heard->repeats >= (u32)retries;
}

static void take_counts(struct connection *connection, const struct qp_record *since)
{
	const u64 *posts = since->counters.value + RDMAFAULT_C_POSTS;
	int kind;

	connection->qp = *since;
	connection->timeout = attribute_of(since, QP_TIMEOUT);
	connection->retry_cnt = attribute_of(since, QP_RETRY_CNT);
	connection->rnr_retry = attribute_of(since, QP_RNR_RETRY);
	for (kind = 0; kind < __RDMAFAULT_NAK_COUNT; kind++)
		connection->naks[kind].count = counter_of(connection,
							  RDMAFAULT_C_NAKS_RECEIVED + kind);
	connection->ce_marks.count = counter_of(connection, RDMAFAULT_C_CE_RECEIVED);
	connection->cnps.count = counter_of(connection, RDMAFAULT_C_CNPS_RECEIVED);
	connection->work_known = since->measured[RDMAFAULT_C_POSTS];
	connection->shares_reads = posts[RDMAFAULT_POST_SEND] || posts[RDMAFAULT_POST_WRITE];
}

static bool was_active(const struct report *report, const struct qp_record *since)
{
	static const struct qp_record idle;

	return memcmp(&since->counters, &idle.counters, sizeof(idle.counters)) ||
	       memcmp(since->driver.value, idle.driver.value, sizeof(idle.driver.value)) ||
	       since->error_time >= report->start;
}

static void add_qp(struct watch *watch, const struct qp_record *since)
{
	const struct qp_record *peer = peer_of(watch, since);
	struct heard *heard = heard_of(watch, since->id);
	struct connection *connection = &heard->connection;
	u64 rnr_episodes = heard->episodes[RDMAFAULT_CAUSE_RNR];

	take_counts(connection, since);
	connection->peer_is_watched = peer && peer->measured[RDMAFAULT_C_RETRANSMITS];
	connection->faults = counter_of(connection, RDMAFAULT_C_INJECTED);
	if (peer)
		connection->faults +=
			qp_since(peer, &watch->before).counters.value[RDMAFAULT_C_INJECTED];
	connection->failed = has_failed(heard);
	/* A rule's RNR NAKs carry a timer of their own. */
	if (peer && !connection->faults)
		connection->rnr_timer = attribute_of(peer, QP_MIN_RNR_TIMER);
	if (connection->rnr_timer == NO_CODE && rnr_episodes) {
		connection->rnr_timer = rnr_timer_of(heard->stalls[RDMAFAULT_CAUSE_RNR] /
						     rnr_episodes);
		connection->rnr_timer_estimated = true;
	}
	divide_time_lost(heard);
	report_add_connection(watch->report, connection);
}

/* The counts that it shares are reported once, with its set. */
static void drop_shared_counts(struct qp_record *since)
{
	int i;

	rf_for_each_counter(i) {
		if (qp_counter_is_drivers(since, i)) {
			since->measured[i] = false;
			since->counters.value[i] = 0;
		}
	}
	memset(&since->driver, 0, sizeof(since->driver));
}

/* Return: what all the QPs that share @set have for the attribute, or NO_CODE. */
static int common_attribute(const struct watch *watch, const struct qp_record *set,
			    enum qp_attribute which)
{
	const struct qp_record *qp;
	int common = NO_CODE;

	for (qp = watch->after.qps; qp < watch->after.qps + watch->after.count; qp++) {
		if (qps_set_of(&watch->after, qp) != set || attribute_of(qp, which) == NO_CODE)
			continue;
		if (common != NO_CODE && common != attribute_of(qp, which))
			return NO_CODE;
		common = attribute_of(qp, which);
	}
	return common;
}

static bool has_qp_on(const struct qp_list *list, const char *link)
{
	size_t i;

	for (i = 0; i < list->count; i++)
		if (!strcmp(list->qps[i].link, link))
			return true;
	return false;
}

static void add_set(struct watch *watch, const struct qp_record *set, bool selected)
{
	struct qp_record since = qp_since(set, &watch->before);
	struct report *report = watch->report;
	size_t sharing = qps_sharing(&watch->after, set, &watch->before);
	struct connection *connection;

	/* With nothing to subtract, its counts may be from long before the interval. */
	if (!qps_set_of(&watch->before, set)) {
		if (sharing)
			lines_add(&report->notes, "The driver's counters for %s on %s appeared during the interval, and are left out.",
				  counted(sharing, "QP"), brief(escaped(set->link)));
		return;
	}
	if (set->scope == SCOPE_PORT && (!selected || has_qp_on(&watch->after, set->link))) {
		report->ports = grown(report->ports, report->port_count, sizeof(since));
		report->ports[report->port_count++] = since;
	}
	if (!sharing)
		return;
	connection = checked(malloc(sizeof(*connection)));
	connection_init(connection);
	take_counts(connection, &since);
	connection->sharing = sharing;
	connection->timeout = common_attribute(watch, set, QP_TIMEOUT);
	report_add_connection(report, connection);
}

void live_observe(struct report *report, const char *filter, u64 interval)
{
	/* The report points into it. */
	static struct watch watch;
	struct qp_list changes = {};
	size_t i, unseen = 0;

	watch.report = report;
	limits_warn();
	listen_for(&watch, filter, interval);
	watch.by_address = checked(calloc(watch.after.count + 1, sizeof(struct qp_record *)));
	changes.qps = checked(calloc(watch.after.count + 1, sizeof(*changes.qps)));
	for (i = 0; i < watch.after.count; i++)
		watch.by_address[i] = &watch.after.qps[i];
	qsort(watch.by_address, watch.after.count, sizeof(struct qp_record *), compare_addresses);

	for (i = 0; i < watch.after.count; i++) {
		struct qp_record since = qp_since(&watch.after.qps[i], &watch.before);

		if (qp_was_closed(&since, &watch.before))
			continue;
		changes.qps[changes.count++] = since;
		unseen += since.reliable && since.no_wire && !since.from_driver;
		if (since.scope != SCOPE_QP)
			drop_shared_counts(&since);
		if (was_active(report, &since))
			add_qp(&watch, &since);
	}
	for (i = 0; i < watch.after.set_count; i++)
		add_set(&watch, &watch.after.sets[i], *filter);
	report->totals = qps_total(&changes);
	free(changes.qps);

	if (!report->connection_count && !unseen)
		lines_add(&report->notes, "No %sQP sent or received anything in that time.",
			  *filter ? "selected " : "");
	if (unseen)
		lines_add(&report->notes, "The retransmissions of %s cannot be counted; 'rdmafault link show' says why.",
			  counted(unseen, "QP"));
	if (watch.missed)
		lines_add(&report->notes, "%s came too fast to read. The counts are exact, but not each cause's share of the time lost.",
			  counted(watch.missed, "event"));
}
