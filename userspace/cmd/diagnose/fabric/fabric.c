// SPDX-License-Identifier: GPL-2.0
#include "internal.h"

/* @cause explains the findings about pause frames that name one of @priorities, or no priority. */
void fabric_explain_pauses(struct finding *cause, u8 priorities)
{
	array_for_each(each, cause->report->findings, cause->report->finding_count) {
		const struct pause_source *source = (*each)->pause_source;

		if ((*each)->cause == CAUSE_PFC &&
		    (!source || source->whole_link || source->priorities & priorities))
			finding_explain(cause, *each);
	}
}

/* @cause explains the pauses that its port has counted, and @effects of that port's QPs. */
void fabric_explain_port(struct finding *cause, u64 effects)
{
	const struct report *report = cause->report;

	array_for_each(each, report->findings, report->finding_count)
		if ((*each)->cause == CAUSE_PFC && (*each)->port == cause->port)
			finding_explain(cause, *each);
	array_for_each(connection, report->connections, report->connection_count)
		if (set_covers(cause->port, &(*connection)->qp))
			finding_explain_connection(cause, *connection, effects);
}

/* With a congestion signal for each slow round trip, the packets have waited in a queue. */
static void explain_slow_by_marks(const struct connection *connection)
{
	struct finding *congestion = connection_finding(connection, CAUSE_BIT(ECN));

	if (congestion && congestion->count >= connection->slow_rtts.count)
		finding_explain_connection(congestion, connection, CAUSE_BIT(SLOW));
}

void fabric_explain(struct report *report)
{
	struct streams streams = streams_collect(report);
	bool stuck = report->live ? explain_live_pauses(report, &streams) :
				    explain_captured_pauses(report);

	/* Behind a pause that does not end, every queue is full, and no sender can do better. */
	if (!stuck) {
		explain_ignored_cnps(report, &streams);
		explain_overflows(report, &streams);
		explain_shared_priorities(report, &streams);
	}
	array_for_each(connection, report->connections, report->connection_count)
		explain_slow_by_marks(*connection);
	free(streams.all);
}
