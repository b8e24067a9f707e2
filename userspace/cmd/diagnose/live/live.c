// SPDX-License-Identifier: GPL-2.0
/* A live report takes its counts from before and after an interval, and episodes from events. */
#include <unistd.h>

#include "backend/backend.h"
#include "cmd/diagnose/fabric/fabric.h"
#include "live.h"
#include "state.h"
#include "util/loop.h"

#define RNR_TIMER_CODES 32
#define SAMPLE_INTERVAL_NS (100 * NSEC_PER_MSEC)

/* The fields after @connection are sums over the QP's retransmit events. */
struct live_qp {
	struct connection connection;
	u64 stalls[__RDMAFAULT_CAUSE_COUNT];
	u64 episodes[__RDMAFAULT_CAUSE_COUNT];
	u32 retries;		/* This many episodes in a row started at @last_psn. */
	u32 last_psn;
};

struct live {
	struct report *report;
	void *qps;		/* This tree of struct live_qp is ordered by QP ID. */
	u64 events_missed;
	struct qp_sampler sampler;
	const struct qp_record **by_address;	/* This indexes the later listing. */
};

static struct live_qp *live_qp_get(struct live *live, u64 id)
{
	struct live_qp key = {};

	connection_init(&key.connection, live->report->wants_plots);
	key.connection.qp.id = id;
	return tree_get(&live->qps, &key, sizeof(key), qp_compare_ids);
}

static void add_episode(struct live_qp *qp, json_object *event, u64 time)
{
	struct episode episode = {
		.retransmit = { .time = time, .psn = number_member(event, "psn") },
		.stall = number_member(event, "stall_ns"),
	};

	while (episode.cause < RDMAFAULT_CAUSE_UNKNOWN &&
	       !member_is(event, "cause", rf_cause_name(episode.cause)))
		episode.cause++;
	if (!qp->retries)
		qp->connection.first_psn = episode.retransmit.psn;
	qp->retries = episode.retransmit.psn == qp->last_psn ? qp->retries + 1 : 1;
	qp->last_psn = episode.retransmit.psn;
	qp->stalls[episode.cause] += episode.stall;
	qp->episodes[episode.cause]++;
	connection_add_episode(&qp->connection, &episode);
	connection_plot(&qp->connection, TRACE_RETRANSMITS, episode.retransmit, 0);
}

static void handle_event(json_object *event, u64 time, void *context)
{
	struct live *live = context;

	if (member_is(event, "event", "retransmit") && time >= live->report->start)
		add_episode(live_qp_get(live, number_member(event, "id")), event, time);
	else if (member_is(event, "event", "missed"))
		live->events_missed += number_member(event, "count");
	else
		host_add_event(live->report->host, event, time);
	json_object_put(event);
}

static void watch_interval(struct live *live, u64 interval)
{
	struct event_stream stream;
	u64 deadline, next_sample;

	loop_begin();
	events_open(&stream, MODULE_OPTIONAL, handle_event, live);
	stream.with_host = true;
	qps_ignore_resets = true;
	sampler_take(&live->sampler);
	live->report->start = realtime_ns();
	fabric_sample(live->report);
	deadline = monotonic_ns() + interval;
	next_sample = monotonic_ns() + SAMPLE_INTERVAL_NS;
	fprintf(stderr, "Watching for %s%s\n", duration_text(interval),
		isatty(STDERR_FILENO) ? "; Ctrl-C ends it early." : ".");
	while (monotonic_ns() < deadline) {
		enum wake wake = loop_wait(stream.fd, min(deadline, next_sample));

		if (wake == WAKE_STOP)
			break;
		if (wake == WAKE_INPUT)
			events_receive(&stream);
		if (monotonic_ns() >= next_sample) {
			fabric_sample(live->report);
			host_sample(live->report->host);
			next_sample = loop_next(next_sample, SAMPLE_INTERVAL_NS);
		}
	}
	loop_end();
	fabric_sample(live->report);
	sampler_take(&live->sampler);
	live->report->end = realtime_ns();
	events_catch_up(&stream);
	host_end(live->report->host);
}

static int compare_addresses(const void *left, const void *right)
{
	const struct qp_record *a = *(const struct qp_record *const *)left;
	const struct qp_record *b = *(const struct qp_record *const *)right;

	return memcmp(&a->local, &b->local, sizeof(a->local)) ?:
	       memcmp(&a->peer, &b->peer, sizeof(a->peer)) ?: COMPARE(a->lqpn, b->lqpn) ?:
	       COMPARE(a->rqpn, b->rqpn);
}

/* This returns NULL unless the peer QP is on this host too, and is selected. */
static const struct qp_record *find_peer(const struct live *live, const struct qp_record *qp)
{
	const struct qp_record mirrored = {
		.local = qp->peer, .peer = qp->local, .lqpn = qp->rqpn, .rqpn = qp->lqpn
	}, *key = &mirrored, **found;

	found = bsearch(&key, live->by_address, live->sampler.now.count, sizeof(key),
			compare_addresses);
	return found && qp->connected ? *found : NULL;
}

/* This returns the longest RNR timer that fits @stall. Code 0 is the longest of all. */
static int rnr_timer_from_stall(const struct rf_nic_profile *nic, u64 stall)
{
	int code, best = 1;

	for (code = 2; code <= RNR_TIMER_CODES; code++)
		if (rf_nic_rnr_wait(nic, code % RNR_TIMER_CODES) / 8 * 7 <= stall)
			best = code;
	return best % RNR_TIMER_CODES;
}

/* The counter has the exact time lost. Events may be missed, so they give only each share. */
static void divide_time_lost(struct live_qp *qp)
{
	const u64 *counters = qp->connection.qp.counters.value;
	double weights[__RDMAFAULT_CAUSE_COUNT], sum = 0;
	int cause;

	for_each_cause(cause) {
		weights[cause] = (double)counters[RDMAFAULT_C_RETRANSMITS + cause] *
				 (double)max(qp->stalls[cause], 1) /
				 (double)max(qp->episodes[cause], 1);
		sum += weights[cause];
	}
	for_each_cause(cause)
		if (weights[cause] > 0)
			qp->connection.time_lost[cause] = (u64)(weights[cause] / sum *
				(double)counters[RDMAFAULT_C_RECOVERY_NS]);
}

static bool has_exhausted_retries(const struct live_qp *qp)
{
	const struct connection *connection = &qp->connection;
	int limit = connection->last_cause == RDMAFAULT_CAUSE_RNR ? connection->rnr_retry :
								   connection->retry_cnt;

	return !strcmp(connection->qp.state ?: "", "ERR") && limit > 0 && qp->retries >= (u32)limit;
}

/* Here and below, @delta is a QP record with the counts of the interval alone. */
static void set_counts(struct connection *connection, const struct qp_record *delta)
{
	const u64 *counters = delta->counters.value, *posts = counters + RDMAFAULT_C_POSTS;
	u64 cnps = counters[RDMAFAULT_C_CNPS_RECEIVED];
	int kind;

	connection->qp = *delta;
	connection->timeout = qp_attribute_code(delta, QP_TIMEOUT);
	connection->retry_cnt = qp_attribute_code(delta, QP_RETRY_CNT);
	connection->rnr_retry = qp_attribute_code(delta, QP_RNR_RETRY);
	for (kind = 0; kind < __RDMAFAULT_NAK_COUNT; kind++)
		connection->naks[kind].count = counters[RDMAFAULT_C_NAKS_RECEIVED + kind];
	connection->ce_marks.count = counters[RDMAFAULT_C_CE_RECEIVED];
	/* mlx5 counts the CNPs that its slow restart makes after a loss as received ones. */
	connection->cnps.count = cnps - min(cnps, delta->driver.value[DRIVER_SLOW_RESTART_CNPS]);
	connection->opcodes_known = delta->measured[RDMAFAULT_C_POSTS];
	connection->has_sends_or_writes = posts[RDMAFAULT_POST_SEND] || posts[RDMAFAULT_POST_WRITE];
}

/* @peer may be NULL. A driver's own count of slow restarts has already corrected its CNPs. */
static void set_profile(const struct report *report, struct connection *connection,
			const struct qp_record *peer)
{
	struct qp_record *qp = &connection->qp;
	const struct rf_nic_profile *responder;

	if (!qp->nic && (qp->in_line || qp->no_wire || qp->from_driver))
		qp->nic = report->assumed_nic;
	responder = peer && !peer->in_line && !peer->no_wire ? peer->nic : qp->nic;
	connection->cnp_with_nak = responder && responder->cnp_with_nak &&
				   !qp->driver.measured[DRIVER_SLOW_RESTART_CNPS];
}

static bool was_active(const struct report *report, const struct qp_record *delta)
{
	static const struct qp_record idle;

	return memcmp(&delta->counters, &idle.counters, sizeof(idle.counters)) ||
	       memcmp(delta->driver.value, idle.driver.value, sizeof(idle.driver.value)) ||
	       delta->error_time >= report->start ||
	       qp_failure_time(report->host, delta) > report->start;
}

static void add_qp(struct live *live, const struct qp_record *delta)
{
	const struct qp_record *peer = find_peer(live, delta);
	struct live_qp *qp = live_qp_get(live, delta->id);
	struct connection *connection = &qp->connection;
	struct host_state *host = live->report->host;

	set_counts(connection, delta);
	set_profile(live->report, connection, peer);
	connection->peer_in_report = peer && peer->measured[RDMAFAULT_C_RETRANSMITS];
	connection->faults_injected = connection_counter(connection, RDMAFAULT_C_INJECTED);
	if (peer)
		connection->faults_injected +=
			qp_since(peer, &live->sampler.earlier).counters.value[RDMAFAULT_C_INJECTED];
	connection->retries_exhausted = has_exhausted_retries(qp);
	/* An injected RNR NAK may carry the rule's timer instead of the responder's. */
	if (peer && !connection->faults_injected)
		connection->rnr_timer = qp_attribute_code(peer, QP_MIN_RNR_TIMER);
	if (connection->rnr_timer == NO_CODE && qp->episodes[RDMAFAULT_CAUSE_RNR]) {
		u64 stall = qp->stalls[RDMAFAULT_CAUSE_RNR] / qp->episodes[RDMAFAULT_CAUSE_RNR];

		connection->rnr_timer = rnr_timer_from_stall(connection->qp.nic, stall);
		connection->rnr_timer_estimated = true;
	}
	divide_time_lost(qp);
	report_add_connection(live->report, connection);
	*array_append(host->ends, host->end_count) = (struct end){ delta->id, connection, peer };
}

/* This returns NO_CODE unless the QPs that share @set agree on the timeout. */
static int common_timeout(const struct qp_list *list, const struct qp_record *set)
{
	int common = NO_CODE;

	for_each_qp(qp, list) {
		int timeout = qp_attribute_code(qp, QP_TIMEOUT);

		if (!qp_shares(qp, set) || timeout == NO_CODE)
			continue;
		if (common != NO_CODE && common != timeout)
			return NO_CODE;
		common = timeout;
	}
	return common;
}

static bool covers_any_qp(const struct qp_record *set, const struct qp_list *list)
{
	for_each_qp(qp, list)
		if (set_covers(set, qp))
			return true;
	return false;
}

static void add_counter_set(struct live *live, const struct qp_record *set, bool filtered)
{
	const struct qp_list *before = &live->sampler.earlier, *after = &live->sampler.now;
	size_t shared_by = qps_sharing(after, set, before);
	struct qp_record delta = qp_since(set, before);
	struct report *report = live->report;
	struct connection *connection;

	/* Without an earlier value to subtract, the counts may be from long before the interval. */
	if (!qps_find_set(before, set)) {
		if (shared_by)
			lines_add(&report->notes, "The driver's counters for %s on %s first appeared during the interval, so they are left out.",
				  count_text(shared_by, "QP"), temp_text(escaped(set->link)));
		return;
	}
	if (set->scope >= SCOPE_PORT && (!filtered || covers_any_qp(set, after)))
		*array_append(report->ports, report->port_count) = delta;
	if (!shared_by)
		return;
	connection = checked(malloc(sizeof(*connection)));
	connection_init(connection, false);
	delta = qps_shared_part(after, &delta, before);
	set_counts(connection, &delta);
	set_profile(report, connection, NULL);
	connection->shared_by = shared_by;
	connection->timeout = common_timeout(after, set);
	report_add_connection(report, connection);
}

void report_from_live(struct report *report, const char *filter, u64 interval)
{
	/* The report points into the QP lists, so they last as long as the process. */
	static struct live live;
	const struct qp_list *before = &live.sampler.earlier, *after = &live.sampler.now;
	struct qp_list deltas = {};
	size_t i, uncounted = 0;

	report->live = true;
	live.report = report;
	live.sampler.filter = filter;
	report->host = host_begin(report, filter, after);
	limits_warn();
	watch_interval(&live, interval);
	views_drop_repeats(&live.sampler.now, before);
	live.by_address = checked(calloc(after->count + 1, sizeof(struct qp_record *)));
	for (i = 0; i < after->count; i++)
		live.by_address[i] = &after->qps[i];
	qsort(live.by_address, after->count, sizeof(struct qp_record *), compare_addresses);

	for_each_qp(qp, after) {
		struct qp_record delta = qp_since(qp, before);

		if (qp_was_closed(&delta, before))
			continue;
		*array_append(deltas.qps, deltas.count) = delta;
		uncounted += delta.reliable && delta.no_wire && !delta.from_driver;
		/* Counts that a QP shares with others are reported once, with the driver's set. */
		delta = qp_part(&delta, SCOPE_QP);
		if (was_active(report, &delta))
			add_qp(&live, &delta);
	}
	array_for_each(set, after->sets, after->set_count)
		add_counter_set(&live, set, *filter);
	report->totals = qps_total(&deltas);
	free(deltas.qps);

	if (!report->connection_count && !uncounted && (after->with_module || after->count))
		lines_add(&report->notes, "No %sQP sent or received anything during the interval.",
			  *filter ? "selected " : "");
	if (uncounted)
		lines_add(&report->notes, "Retransmissions cannot be counted for %s. Run 'rdmafault link show' to see why.",
			  count_text(uncounted, "QP"));
	if (live.events_missed)
		lines_add(&report->notes, "%s arrived too fast to be read. The counts are still exact, but the time lost to each cause is an estimate.",
			  count_text(live.events_missed, "event"));
}
