// SPDX-License-Identifier: GPL-2.0
/* An outage is a silence on a path that is too long for that path's random loss to explain. */
#include "history.h"

/* One connection must lose a request and its retransmissions this often. */
#define LOSSES_MIN 3
/* With a timeout this long, two losses in a row are already a second without a path. */
#define LONG_SILENCE_NS NSEC_PER_SEC
/* Random loss must be expected to make fewer silences of this length than this. */
#define CHANCE_MAX 0.01
#define REPLAY_MAX_NS (20 * NSEC_PER_SEC)
/* A path's outage is compared with this many others, so that the time stays linear. */
#define SHARED_MAX 256

struct outage {
	struct connection **connections;	/* These are all of the path's. */
	size_t connection_count;
	struct silence *silences;
	size_t count;
	struct silence longest;
	u64 unfinished;		/* The capture ends in a silence that began at this time, or 0. */
	size_t failed;		/* This many connections used up their retries in a silence. */
};

static int compare_hosts(const struct connection *a, const struct connection *b)
{
	struct path x = path_key(a), y = path_key(b);

	return COMPARE(a->capture, b->capture) ?: memcmp(x.ends, y.ends, sizeof(x.ends));
}

static int compare_connections(const void *left, const void *right)
{
	const struct connection *a = *(struct connection *const *)left;
	const struct connection *b = *(struct connection *const *)right;

	return compare_hosts(a, b) ?: COMPARE(a->index, b->index);
}

static int compare_silences(const void *left, const void *right)
{
	const struct silence *a = left, *b = right;

	return COMPARE(a->start, b->start);
}

/*
 * The live host reports only retransmissions, so a silence is a time in which stalls overlap. It
 * counts if it includes every requester of the path that is known to have been busy.
 */
static struct path live_path(const struct report *report, const struct outage *outage)
{
	struct silence *all = NULL, *last = NULL;
	size_t count = 0, requesters = 0;
	struct path path = {};

	array_for_each(each, outage->connections, outage->connection_count) {
		const struct connection *connection = *each;
		size_t ended = connection->stall_count;

		if (ended && connection_is_stuck(report, connection) &&
		    connection->stalls[ended - 1].start == connection->stall.start)
			ended--;
		requesters += connection->last_progress && !connection->qp.closed;
		path.requests += connection_counter(connection, RDMAFAULT_C_TX_PACKETS);
		path.timeouts += connection_timeouts(connection);
		array_for_each(stall, connection->stalls, ended) {
			last = array_append(all, count);
			*last = (struct silence){
				.start = stall->start, .end = stall->last.time,
				.lost_until = stall->lost_until, .timeouts = stall->tries,
				.connections = 1, .most_tries = stall->tries,
			};
		}
	}
	if (!count)
		return path;
	qsort(all, count, sizeof(*all), compare_silences);
	array_for_each(next, all, count) {
		if (next > all && next->start < last->lost_until) {
			last->end = min(last->end, next->end);
			last->lost_until = min(last->end, max(last->lost_until, next->lost_until));
			last->timeouts += next->timeouts;
			last->most_tries = max(last->most_tries, next->most_tries);
			last->connections++;
		} else {
			last = array_append(path.silences, path.silence_count);
			*last = *next;
		}
	}
	array_for_each(silence, path.silences, path.silence_count)
		if (silence->connections < requesters)
			silence->timeouts = 0;
	free(all);
	return path;
}

/* @rate is the share of requests that were lost outside the silences that may be outages. */
static bool is_beyond_chance(const struct silence *silence, double requests, double rate)
{
	u64 i;

	for (i = 0; i < silence->timeouts && requests >= CHANCE_MAX; i++)
		requests *= rate;
	return requests < CHANCE_MAX;
}

static bool is_long(const struct silence *silence)
{
	return silence->timeouts >= LOSSES_MIN ||
	       (silence->most_tries > 1 && silence->timeouts &&
		silence->lost_until - silence->start >= LONG_SILENCE_NS);
}

static void find_outages(struct outage *outage, const struct path *path)
{
	u64 losses = path->timeouts, naks = 0, late = 0, in_silences = 0;
	u32 tries_min = 1;

	/* By itself this proves nothing, but after an outage it is most likely the next one. */
	if (is_long(&path->current)) {
		outage->unfinished = path->current.start;
		in_silences = path->current.timeouts;
	}
	array_for_each(silence, path->silences, path->silence_count)
		in_silences += is_long(silence) ? silence->timeouts : 0;
	array_for_each(connection, outage->connections, outage->connection_count) {
		naks += (*connection)->naks[RDMAFAULT_NAK_SEQUENCE].count;
		late += (*connection)->spurious_timeouts.count;
		/* A NIC that resends early makes three tries within a tenth of a second. */
		if ((*connection)->resends_early)
			tries_min = 2;
	}
	/* Requests that were answered twice were delayed, and the path never stopped. */
	if (2 * late >= losses)
		return;
	losses = losses - min(losses, in_silences) + naks;
	/* A full buffer drops the tails of many QPs at once, but it causes NAKs too. */
	if (naks)
		tries_min = 2;
	array_for_each(silence, path->silences, path->silence_count) {
		if (!is_long(silence) || silence->most_tries < tries_min ||
		    !is_beyond_chance(silence, path->requests,
				      (double)losses / max(path->requests, 1)))
			continue;
		*array_append(outage->silences, outage->count) = *silence;
		if (silence->end - silence->start > outage->longest.end - outage->longest.start)
			outage->longest = *silence;
	}
}

/* A QP may retransmit for the last time well after another QP has found the path working. */
static bool is_in_outage(const struct outage *outage, const struct episode *episode)
{
	array_for_each(silence, outage->silences, outage->count)
		if (episode->retransmit.time >= silence->start &&
		    episode->retransmit.time - episode->stall <=
		    silence->end + (silence->end - silence->start) / 4)
			return true;
	return outage->unfinished && episode->retransmit.time >= outage->unfinished;
}

static bool failed_in_outage(const struct outage *outage, const struct connection *connection)
{
	const struct stall *stall = &connection->stall;

	array_for_each(silence, outage->silences, outage->count)
		if (stall->first.time >= silence->start && stall->last.time < silence->end)
			return connection->path;
	return false;
}

/*
 * This returns true if a connection had its worst stall in the outage and came back. Without one,
 * the silence may only be that of a black hole. With no @cause, nothing is claimed.
 */
static bool claim_effects(const struct report *report, struct outage *outage, struct finding *cause)
{
	bool survivor = false;

	outage->failed = 0;
	array_for_each(connection, outage->connections, outage->connection_count) {
		if (connection_is_stuck(report, *connection)) {
			if (!failed_in_outage(outage, *connection))
				continue;
			outage->failed++;
			if (cause)
				finding_explain_connection(cause, *connection, CAUSES_OF_STALL);
			continue;
		}
		/* Another QP's response ends a silence, but this one may never have come back. */
		if ((*connection)->path && !(*connection)->last_progress)
			continue;
		for_each_finding_of(effect, *connection) {
			if (!finding_is_one_of(effect, CAUSES_OF_LOSS) || effect->caused_by ||
			    !effect->episodes || !is_in_outage(outage, effect->episodes))
				continue;
			survivor = true;
			if (cause)
				finding_explain(cause, effect);
		}
	}
	return survivor;
}

static const struct connection *worst_connection(const struct outage *outage)
{
	const struct connection *worst = *outage->connections;

	array_for_each(connection, outage->connections, outage->connection_count)
		if ((*connection)->longest_stall > worst->longest_stall)
			worst = *connection;
	return worst;
}

static void add_rules(struct finding *finding, const struct outage *outage,
		      const struct connection *example, const char *direction)
{
	const struct silence *longest = &outage->longest;
	const struct silence *last = outage->silences + outage->count - 1;
	/* The path came back at some time between the last lost request and the first answer. */
	u64 down = min((longest->lost_until + longest->end) / 2 - longest->start, REPLAY_MAX_NS);
	u64 period = (last->start - outage->silences->start) / max(outage->count - 1, 1);
	/* The replay may have only one QP, which needs three timeouts to show an outage. */
	u64 once = longest->most_tries > 1 ? down :
		   min(5 * (longest->end - longest->start) / 2, REPLAY_MAX_NS);

	if (example->timeout > 0)
		finding_add_rule(finding, "set timeout %d", example->timeout);
	if (period > down && period < REPLAY_MAX_NS)
		finding_add_rule(finding, "%s drop period %llums duty %llu%%", direction,
				 period / NSEC_PER_MSEC + 1, 100 * down / period + 1);
	else
		finding_add_rule(finding, "%s drop for %llums", direction,
				 once / NSEC_PER_MSEC + 1);
}

static const char *outcome_text(const struct outage *outage)
{
	if (outage->failed)
		return temp_format("and %s failed with status 12 before that",
				   count_text(outage->failed, "QP"));
	if (outage->longest.most_tries == 1)
		return "perhaps only briefly, and each QP then waited for its ACK timeout";
	return "and the QPs rode it out by retransmitting";
}

static void advise(struct finding *finding, const struct outage *outage,
		   const struct connection *example)
{
	int retries = connection_retry_cnt(example);
	u64 survives;

	finding_add_advice(finding, "Look in the logs of the switches and of both hosts at that time, for a link that went down, a routing or spanning-tree change, a LAG failover or a PFC watchdog.");
	if (outage->failed)
		finding_add_advice(finding, "Raise the timeout or the retry_cnt of the QPs that failed, so that their retries last longer than %s.",
				   duration_text(finding->duration));
	if (example->timeout <= 0 || outage->failed)
		return;
	survives = rf_nic_time_to_failure(example->qp.nic, example->timeout, retries);
	finding_add_advice(finding, "Keep the QPs' timeout (%d) and retry_cnt (%s%d) at least as high as they are. With them, a QP survives an outage of %s.",
			   example->timeout, example->retry_cnt == NO_CODE ? "assumed to be " : "",
			   retries, duration_text(survives));
}

static struct finding *add_outage(struct report *report, const struct outage *outage)
{
	struct finding finding = finding_init(report, CAUSE_OUTAGE, "outage");
	const struct connection *example = worst_connection(outage);
	const struct silence *longest = &outage->longest;
	bool answered = 2 * longest->answered > longest->timeouts;
	/* Only a retransmission that passed during the outage shows that requests got through. */
	bool responses = connection_lost_only_responses(example) ||
			 (answered && longest->most_tries > 1 && !example->requests_lost);
	bool unsure = answered && !example->compared;
	const char *local = connection_host_text(example, &example->qp.local);
	const char *peer = connection_host_text(example, &example->qp.peer);
	const char *how_long;

	finding.count = outage->count;
	finding.capture = &report->captures[example->capture];
	finding.duration = longest->end - longest->start;
	array_for_each(silence, outage->silences, outage->count)
		finding.time_lost += silence->end - silence->start;
	finding.subject = format_string("between %s and %s", local, peer);
	how_long = temp_format("%s %s", outage->count == 1 ? "for" :
			       temp_format("%zu times, for up to", outage->count),
			       duration_text(finding.duration));
	if (responses)
		finding_set_verdict(&finding, "The responses from %s to %s stopped arriving %s, and then came back. Only the return path was down, %s.",
				    peer, local, how_long, outcome_text(outage));
	else if (unsure)
		finding_set_verdict(&finding, "All traffic %s stopped %s, and then came back. The path between the sniffer and %s was down, and the capture cannot tell whether in both directions or only for the responses.",
				    finding.subject, how_long, local);
	else
		finding_set_verdict(&finding, "All traffic %s stopped %s, and then came back. The path was down, %s.",
				    finding.subject, how_long, outcome_text(outage));
	finding_add_evidence(&finding, "%s began at %s. In it, %s had %s, and no request completed.",
			     outage->count == 1 ? "The outage" : "The longest outage",
			     finding_time_text(&finding, longest->start),
			     count_text(longest->connections, "connection"),
			     count_text(longest->timeouts, "timeout"));
	if (longest->lost_until > longest->start + finding.duration / 8)
		finding_add_evidence(&finding, "The path itself was down for at least %s. For the rest of the time, the QPs may only have waited for their ACK timeouts.",
				     duration_text(longest->lost_until - longest->start));
	finding_add_losses(&finding, example);
	advise(&finding, outage, example);
	/* If the requests were dropped too, such a sniffer would see the replay only by luck. */
	add_rules(&finding, outage, example, responses || unsure ? "dir rx" : "dir both");
	return finding_add(&finding);
}

/* Outages of several paths at one time are one outage, of what those paths share. */
struct shared_outage {
	struct finding *finding;
	struct silence when;
	struct common_hosts hosts;
	size_t paths;
};

static void describe_shared(const struct shared_outage *shared)
{
	const struct rf_addr *common = common_host(&shared->hosts);
	struct finding *finding = shared->finding;
	const char *host;

	if (shared->paths == 1)
		return;
	free(finding->subject);
	finding->subject = format_string("between %zu pairs of hosts", shared->paths);
	if (!common) {
		finding_set_verdict(finding, "All traffic %s stopped for %s at the same time, and then came back. A switch or a link that they share was down.",
				    finding->subject, duration_text(finding->duration));
		return;
	}
	host = connection_host_text(shared->hosts.first, common);
	finding->culprit.address = checked(strdup(host));
	finding_set_verdict(finding, "All traffic between %s and %zu other hosts stopped for %s, and then came back. That host's link, or a switch near it, was down.",
			    host, shared->paths, duration_text(finding->duration));
}

static struct shared_outage *find_shared(struct shared_outage *all, size_t count,
					 const struct outage *outage)
{
	array_for_each(shared, all, min(count, SHARED_MAX))
		if (shared->hosts.first->capture == outage->connections[0]->capture)
			array_for_each(silence, outage->silences, outage->count)
				if (silence->start < shared->when.end &&
				    shared->when.start < silence->end)
					return shared;
	return NULL;
}

static void find_path_outages(const struct report *report, struct outage *outage)
{
	const struct connection *first = *outage->connections;
	const struct path *captured;
	struct path live;

	if (report->live) {
		live = live_path(report, outage);
		find_outages(outage, &live);
		free(live.silences);
		return;
	}
	captured = path_find(&report->captures[first->capture], first);
	if (captured)
		find_outages(outage, captured);
}

void explain_outages(struct report *report)
{
	size_t count = report->connection_count, shared_count = 0, first, end;
	struct connection **sorted = checked(calloc(count + 1, sizeof(struct connection *)));
	struct shared_outage *all = checked(calloc(count + 1, sizeof(*all))), *shared;

	for (first = 0; first < count; first++)
		sorted[first] = report->connections[first];
	qsort(sorted, count, sizeof(struct connection *), compare_connections);
	for (first = 0; first < count; first = end) {
		struct outage outage = { sorted + first };

		for (end = first; end < count && !compare_hosts(sorted[first], sorted[end]); end++)
			outage.connection_count++;
		find_path_outages(report, &outage);
		if (outage.count && claim_effects(report, &outage, NULL)) {
			shared = find_shared(all, shared_count, &outage);
			if (!shared) {
				shared = &all[shared_count++];
				*shared = (struct shared_outage){
					add_outage(report, &outage), outage.longest };
			}
			shared->paths++;
			common_hosts_add(&shared->hosts, sorted[first]);
			claim_effects(report, &outage, shared->finding);
		}
		free(outage.silences);
	}
	array_for_each(each, all, shared_count)
		describe_shared(each);
	free(all);
	free(sorted);
}
