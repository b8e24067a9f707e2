// SPDX-License-Identifier: GPL-2.0
/* Stalls in a capture that end in no resend, as on a lossless fabric. */
#include "findings.h"

/* Times the fastest round trip. Less may just be a long path. */
#define SLOW_FACTOR 10
#define UNANSWERED_NS (5 * NSEC_PER_SEC)

static void find_slow_answers(struct report *report, const struct connection *connection)
{
	const struct tally *slow = &connection->slow;
	struct finding *finding;

	if (!slow->count || connection->slow_sum / slow->count / SLOW_FACTOR <
			    connection->fastest_rtt)
		return;
	finding = finding_add(report, connection, "slow", slow->count, "slow round trip");
	finding->lost = connection->slow_sum - slow->count * connection->fastest_rtt;
	lines_add(&finding->evidence, "With no resend, an answer took %s on average, where the fastest took %s%s.",
		  duration(connection->slow_sum / slow->count), duration(connection->fastest_rtt),
		  first_text(report, connection, slow));
	lines_add(&finding->advice, "Find what holds packets up without losing them: pauses or a lack of credits, long queues, or a stalled responder.");
}

static void find_unanswered(struct report *report, const struct connection *connection)
{
	const struct moment *awaited = &connection->awaited;
	u64 wait = report->captures[connection->capture].end - awaited->time;
	struct finding *finding;
	int kind;

	if (!awaited->time || wait < UNANSWERED_NS)
		return;
	/* A QP that has failed awaits nothing. */
	for (kind = RDMAFAULT_NAK_INVALID; kind <= RDMAFAULT_NAK_OPERATION; kind++)
		if (connection->naks[kind].count)
			return;
	finding = finding_add(report, connection, "unanswered", 1, "unanswered request");
	lines_add(&finding->evidence, "PSN %u (%s) is neither answered nor sent again in the %s until the capture ends.",
		  awaited->psn, moment_text(report, connection->capture, *awaited), duration(wait));
	lines_add(&finding->advice, "If the program hung, check that the QP's timeout is not 0 or very long, and that the port is not paused. If not, the QP was closed or the sniffer missed the answer.");
}

void latency_find(struct report *report, const struct connection *connection)
{
	find_slow_answers(report, connection);
	find_unanswered(report, connection);
}
