// SPDX-License-Identifier: GPL-2.0
/*
 * This file decides how each attempt ended. A missing message proves nothing, because the sniffer
 * may have missed it or may see only one direction. What counts is how the two ends behaved: an
 * end that retransmits, or gives up, has not had its answer.
 */
#include "cmd/diagnose/findings/reject.h"
#include "log.h"

/* A client that withdraws its REQ sooner than this has not waited for an answer. */
#define WAIT_MIN_NS (400 * NSEC_PER_MSEC)
/* The two REQs of a simultaneous connect start at most this far apart. */
#define SIMULTANEOUS_NS NSEC_PER_SEC
/* Two messages that are closer than this may have crossed on the way. */
#define CROSSING_NS (50 * NSEC_PER_MSEC)

struct history_key {
	struct rf_addr client, server;
	u64 service;
	u64 path;
};

/* These are the attempts with one key. The key of all attempts between two hosts ends in zeros. */
struct history {
	struct history_key key;
	u64 first_success, last_success;
	const struct attempt *latest;
};

/* The fields of a message that was not seen are 0. */
#define first_time(attempt, name) ((attempt)->messages[MESSAGE_##name].first)
#define last_time(attempt, name) ((attempt)->messages[MESSAGE_##name].last)
#define times_sent(attempt, name) ((attempt)->messages[MESSAGE_##name].count)

/* Return: true if the QP with this number, at the other end, answered requests of @src. */
static bool was_answered(const struct connect_log *log, const struct rf_addr *src,
			 const struct rf_addr *dst, u32 qpn)
{
	const struct connection *connection = connection_find(log, src, dst, qpn);

	return connection && connection->last_progress;
}

/* Return: true if the server stopped repeating its REP because the connection was established. */
static bool rep_was_answered(const struct connect_log *log, const struct attempt *attempt)
{
	u64 reps = times_sent(attempt, REP), timeout = attempt_timeout_ns(attempt);
	u64 next_rep = last_time(attempt, REP) + timeout * 3 / 2;
	u64 closed = first_time(attempt, DREQ) ?: first_time(attempt, REJ);

	if (reps > attempt->retries)
		return false;
	/* The server's NIC acknowledges data even while its application waits for the RTU. */
	if (min(attempt->capture_end, closed ?: U64_MAX) > next_rep ||
	    was_answered(log, &attempt->server, &attempt->client, attempt->request.qpn))
		return true;
	/* The capture ends too soon to show whether the last RTU arrived. One loss is chance. */
	return reps <= 2 && !closed && last_time(attempt, RTU) >= last_time(attempt, REP);
}

static enum outcome judge_established(const struct attempt *attempt)
{
	if (times_sent(attempt, REP) > 1)
		return OUTCOME_RETRANSMITTED;
	if (times_sent(attempt, MRA) && attempt->end > attempt->start + attempt_timeout_ns(attempt))
		return OUTCOME_ACCEPTED_LATE;
	return times_sent(attempt, REQ) > 1 ? OUTCOME_RETRANSMITTED : OUTCOME_ESTABLISHED;
}

/* The client sent a REJ before any RTU. */
static enum outcome judge_withdrawn(const struct attempt *attempt)
{
	u64 withdrawn = first_time(attempt, CLIENT_REJ), rep = first_time(attempt, REP);

	if (attempt->client_rejection.reason != REJECT_TIMEOUT)
		return OUTCOME_REP_REJECTED;
	if (withdrawn < attempt->start + WAIT_MIN_NS)
		return OUTCOME_CANCELLED;
	if (rep && rep + CROSSING_NS < withdrawn)
		return OUTCOME_REP_LOST;
	return rep || times_sent(attempt, MRA) ? OUTCOME_NOT_ACCEPTED : OUTCOME_UNANSWERED;
}

static enum outcome judge_replied(const struct connect_log *log, const struct attempt *attempt)
{
	bool req_repeated = last_time(attempt, REQ) > first_time(attempt, REP) + CROSSING_NS;

	if (!times_sent(attempt, RTU) && req_repeated && !times_sent(attempt, DREQ) &&
	    !was_answered(log, &attempt->client, &attempt->server, attempt->answer.qpn))
		return OUTCOME_REP_LOST;
	if (times_sent(attempt, REP) > 1 && !rep_was_answered(log, attempt))
		return OUTCOME_NO_RTU;
	return judge_established(attempt);
}

static enum outcome judge(const struct connect_log *log, const struct attempt *attempt)
{
	u64 rejected = first_time(attempt, REJ), withdrawn = first_time(attempt, CLIENT_REJ);

	/* A server that closes after it has repeated its REP has given up on the RTU. */
	if (rejected > last_time(attempt, REP) && times_sent(attempt, REP) < 2 &&
	    !times_sent(attempt, RTU) && (!withdrawn || rejected < withdrawn))
		return OUTCOME_REJECTED;
	if (withdrawn && !times_sent(attempt, RTU))
		return judge_withdrawn(attempt);
	if (times_sent(attempt, REP))
		return judge_replied(log, attempt);
	if (times_sent(attempt, RTU) || times_sent(attempt, DREQ))
		return judge_established(attempt);
	if (times_sent(attempt, MRA))
		return attempt->capture_end > attempt->start + attempt_timeout_ns(attempt) ?
		       OUTCOME_NOT_ACCEPTED : OUTCOME_PENDING;
	return times_sent(attempt, REQ) > 1 ? OUTCOME_UNANSWERED : OUTCOME_PENDING;
}

/* What follows the end of a connect, such as the answer to a withdrawn REQ, costs no time. */
static void set_outcome(const struct connect_log *log, struct attempt *attempt)
{
	int message;

	attempt->start = U64_MAX;
	for (message = 0; message < MESSAGE_DREQ; message++) {
		if (!attempt_has(attempt, message))
			continue;
		attempt->start = min(attempt->start, attempt->messages[message].first);
		if (message != MESSAGE_REJ || !attempt->end)
			attempt->end = max(attempt->end, attempt->messages[message].last);
	}
	attempt->outcome = judge(log, attempt);
	if (times_sent(attempt, CLIENT_REJ) && !times_sent(attempt, RTU))
		attempt->end = first_time(attempt, CLIENT_REJ);
	else if (attempt->outcome == OUTCOME_NOT_ACCEPTED)
		attempt->end = attempt->capture_end;
}

static int compare_histories(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct history_key));
}

static struct history *history_of_hosts(void **tree, const struct rf_addr *client,
					const struct rf_addr *server)
{
	const struct history key = { { *client, *server } };

	return tree_get(tree, &key, sizeof(key), compare_histories);
}

/* An attempt repeats another if it has the same service, and looks the same to the network. */
static struct history *history_of_kind(void **tree, const struct attempt *attempt)
{
	const struct request *request = &attempt->request;
	const struct history key = { {
		attempt->client, attempt->server, request->service,
		(u64)request->vlan << 32 | request->dscp << 8 | request->protocol,
	} };

	return tree_get(tree, &key, sizeof(key), compare_histories);
}

static void history_add(struct history *history, const struct attempt *attempt)
{
	if (!attempt_succeeded(attempt))
		return;
	history->first_success = history->first_success ?: attempt->start;
	history->last_success = attempt->start;
}

static int compare_starts(const void *left, const void *right)
{
	const struct attempt *a = *(struct attempt *const *)left;
	const struct attempt *b = *(struct attempt *const *)right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->index, b->index);
}

/*
 * If two hosts connect to each other at once, one of them rejects the other's REQ. Some refuse
 * every REQ from one side, and connect back instead. @other is the attempt of the other host.
 */
static void mark_simultaneous(void **tree, struct attempt *attempt, const struct attempt *other)
{
	u64 success;

	if (attempt->outcome != OUTCOME_REJECTED ||
	    attempt->rejection.reason != REJECT_CONSUMER_DEFINED)
		return;
	success = max(history_of_hosts(tree, &attempt->client, &attempt->server)->last_success,
		      history_of_hosts(tree, &other->client, &other->server)->last_success);
	if (max(attempt->start, other->start) - min(attempt->start, other->start) <=
	    SIMULTANEOUS_NS && success >= min(attempt->start, other->start))
		attempt->expected = true;
}

/* A client may start before its server. Some other rejections ask the client to try again. */
static bool is_expected_retry(const struct attempt *attempt)
{
	if (attempt->outcome == OUTCOME_REP_REJECTED)
		return attempt->succeeded_later &&
		       attempt->client_rejection.reason == REJECT_STALE_CONNECTION;
	if (attempt->outcome != OUTCOME_REJECTED || !attempt->succeeded_later)
		return false;
	switch (attempt->rejection.reason) {
	case REJECT_INVALID_SERVICE_ID:
		return !attempt->succeeded_earlier;
	case REJECT_STALE_CONNECTION:
	case REJECT_CM_REDIRECT:
	case REJECT_PORT_REDIRECT:
		return true;
	default:
		return false;
	}
}

/* This also sorts the attempts by their start. */
void attempts_judge(struct connect_log *log)
{
	void *tree = NULL;

	if (!log->attempt_count)
		return;
	array_for_each(attempt, log->attempts, log->attempt_count)
		set_outcome(log, *attempt);
	qsort(log->attempts, log->attempt_count, sizeof(*log->attempts), compare_starts);
	array_for_each(each, log->attempts, log->attempt_count) {
		(*each)->index = each - log->attempts;
		history_add(history_of_hosts(&tree, &(*each)->client, &(*each)->server), *each);
		history_add(history_of_kind(&tree, *each), *each);
	}
	array_for_each(each, log->attempts, log->attempt_count) {
		struct attempt *attempt = *each;
		struct history *hosts = history_of_hosts(&tree, &attempt->client, &attempt->server);
		const struct history *kind = attempt_has(attempt, MESSAGE_REQ) ?
					     history_of_kind(&tree, attempt) : hosts;
		const struct attempt *other = history_of_hosts(&tree, &attempt->server,
							       &attempt->client)->latest;

		attempt->succeeded_later = kind->last_success > attempt->end;
		attempt->succeeded_earlier = kind->first_success &&
					     kind->first_success < attempt->start;
		attempt->expected = is_expected_retry(attempt);
		if (other && !rf_addr_equal(&attempt->client, &attempt->server)) {
			mark_simultaneous(&tree, attempt, other);
			mark_simultaneous(&tree, log->attempts[other->index], attempt);
		}
		hosts->latest = attempt;
	}
	tdestroy(tree, free);
}
