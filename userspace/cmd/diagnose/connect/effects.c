// SPDX-License-Identifier: GPL-2.0
/*
 * This file links losses to their causes by their addresses and their time.
 *
 * Hosts limit the rate of their ICMP errors, so most lost packets draw none. An error therefore
 * explains all loss between its two addresses at about its time, whichever QP it quotes.
 */
#include "effects.h"

#define SLACK_NS (2 * NSEC_PER_SEC)
/* A CM message has at most this IP length. */
#define CM_PACKET_LEN 328

static bool overlaps(const struct sightings *seen, u64 start, u64 end)
{
	return seen->first <= end + SLACK_NS && start <= seen->last + SLACK_NS;
}

/*
 * Return: true if one of the longest episodes of @effect coincides with the errors. An effect
 * without episodes has no time. Nor can the time of one from the other capture be compared.
 */
static bool coincides(const struct icmp_record *record, const struct finding *effect, u64 *stall)
{
	const struct sightings *seen = &record->seen;
	u64 offset = seen->first - seen->where.time;
	bool found = !effect->episodes ||
		     effect->connection->capture != seen->where.in_other_capture;

	array_for_each(episode, effect->episodes, effect->episodes ? EXAMPLES_MAX : 0) {
		u64 time = episode->retransmit.time + offset;

		if (episode->retransmit.time &&
		    overlaps(seen, time - min(time, episode->stall), time + episode->stall)) {
			*stall = max(*stall, episode->stall);
			found = true;
		}
	}
	return found;
}

static bool is_effect(const struct icmp_record *record, const struct finding *effect, bool lasting,
		      u64 *stall)
{
	/* rxe answers a READ with an RNR NAK if its host refuses to send so large a response. */
	if (effect->cause == CAUSE_RNR)
		return lasting && !effect->connection->has_sends_or_writes;
	if (!finding_is_one_of(effect, CAUSES_OF_LOSS | CAUSE_BIT(UNANSWERED)))
		return false;
	return coincides(record, effect, stall) || lasting || !effect->connection->last_progress;
}

static void claim_direction(const struct direction *direction, const struct icmp_record *record,
			    bool lasting, struct icmp_effects *effects)
{
	array_for_each(connection, direction->connections, direction->connection_count) {
		bool stuck = connection_ends_stalled(*connection), hit = false;

		for_each_finding_of(effect, *connection) {
			if (!is_effect(record, effect, lasting, &effects->longest_stall))
				continue;
			finding_explain(record->finding, effect);
			hit = true;
		}
		if (hit)
			*(stuck || lasting ? &effects->stuck : &effects->recovered) = true;
	}
}

/* The dropped packets may be the responses to requests that go the other way. */
struct icmp_effects icmp_claim_connections(const struct direction *direction,
					   const struct icmp_record *record, bool lasting)
{
	struct icmp_effects effects = {};

	claim_direction(direction, record, lasting, &effects);
	if (direction->reverse)
		claim_direction(direction->reverse, record, lasting, &effects);
	return effects;
}

static struct finding *find_cause(const struct direction *direction, const struct attempt *attempt)
{
	if (!direction)
		return NULL;
	array_for_each(record, direction->errors, direction->error_count)
		if (record->finding && record->error.mtu < CM_PACKET_LEN &&
		    overlaps(&record->seen, attempt->start, attempt->end))
			return record->finding;
	return NULL;
}

void icmp_claim_attempts(const struct connect_log *log)
{
	array_for_each(each, log->attempts, log->attempt_count) {
		struct attempt *attempt = *each;
		const struct direction *back = direction_find(log, &attempt->server,
							      &attempt->client);

		if (!attempt_was_lost(attempt) && attempt->outcome != OUTCOME_RETRANSMITTED &&
		    attempt->outcome != OUTCOME_PENDING && attempt->outcome != OUTCOME_CANCELLED)
			continue;
		attempt->cause = find_cause(direction_of_attempt(log, attempt), attempt) ?:
				 find_cause(back, attempt);
		if (attempt->cause && !attempt_succeeded(attempt) && !attempt->succeeded_later)
			attempt->cause->fatal = true;
	}
}

static bool stalled_during(const struct connection *connection, const struct attempt *attempt,
			   enum finding_cause cause)
{
	const struct stall *stall = &connection->stall;

	/* The attempts have the first capture's clock. */
	return connection->capture ||
	       (stall->start <= attempt->end + SLACK_NS &&
		(cause == CAUSE_BLACKHOLE || attempt->start <= stall->last.time + SLACK_NS));
}

/* A black hole for large packets lets the CM's messages through. */
static struct finding *find_path_fault(const struct direction *direction,
				       const struct attempt *attempt)
{
	if (!direction)
		return NULL;
	array_for_each(connection, direction->connections, direction->connection_count) {
		for_each_finding_of(effect, *connection) {
			struct finding *root = finding_root(effect);

			if ((root->cause == CAUSE_OUTAGE || root->cause == CAUSE_BLACKHOLE) &&
			    root->differs_by != TRAIT_SIZE &&
			    stalled_during(*connection, attempt, root->cause))
				return root;
		}
	}
	return NULL;
}

static struct finding *path_fault_of(const struct connect_log *log, const struct attempt *attempt)
{
	return find_path_fault(direction_of_attempt(log, attempt), attempt) ?:
	       find_path_fault(direction_find(log, &attempt->server, &attempt->client), attempt);
}

void connect_link_to_paths(struct report *report)
{
	const struct connect_log *log = report->captures[0].connects;

	if (!log)
		return;
	array_for_each(loss, log->losses, log->loss_count) {
		struct finding *cause = path_fault_of(log, loss->first);

		if (cause && cause == path_fault_of(log, loss->last))
			finding_explain(cause, loss->finding);
	}
}
