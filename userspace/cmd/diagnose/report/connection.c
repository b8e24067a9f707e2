// SPDX-License-Identifier: GPL-2.0
#include "report.h"

#define SERIES_MAX 1024

void connection_init(struct connection *connection, bool wants_plot)
{
	*connection = (struct connection){
		.timeout = NO_CODE, .retry_cnt = NO_CODE, .rnr_retry = NO_CODE,
		.rnr_timer = NO_CODE, .wants_plot = wants_plot,
	};
}

static void series_add(struct series *series, struct point point)
{
	size_t i;

	if (series->offered++ & (BIT(series->halvings) - 1))
		return;
	if (series->count == SERIES_MAX) {
		series->count /= 2;
		series->halvings++;
		for (i = 0; i < series->count; i++)
			series->points[i] = series->points[2 * i];
	}
	*array_append(series->points, series->count) = point;
}

void connection_plot(struct connection *connection, enum trace trace, struct frame_ref where,
		     u64 stall)
{
	s64 *psn = &connection->last_plotted_psn;

	if (!connection->wants_plot)
		return;
	*psn += rf_psn_diff(where.psn, connection->first_psn + *psn);
	series_add(&connection->plot[trace],
		   (struct point){ where.time, *psn, stall, where.frame });
}

/* Only the episodes with the longest stalls are kept, in falling order. */
void connection_add_episode(struct connection *connection, const struct episode *episode)
{
	struct episode *longest = connection->longest[episode->cause];
	int i = EXAMPLES_MAX;

	connection->last_cause = episode->cause;
	connection_plot(connection, TRACE_EPISODES + episode->cause, episode->retransmit,
			episode->stall);
	while (i && (!longest[i - 1].retransmit.time || longest[i - 1].stall < episode->stall))
		i--;
	if (i == EXAMPLES_MAX)
		return;
	memmove(longest + i + 1, longest + i, (EXAMPLES_MAX - 1 - i) * sizeof(*longest));
	longest[i] = *episode;
}

void report_add_connection(struct report *report, struct connection *connection)
{
	connection->index = report->connection_count;
	*array_append(report->connections, report->connection_count) = connection;
}
