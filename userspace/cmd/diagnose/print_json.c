// SPDX-License-Identifier: GPL-2.0
/* A report as JSON. Documentation/diagnose.md lists its keys. */
#include "report.h"

static void add_lines(json_object *parent, const char *key, const struct lines *lines)
{
	json_object *array = json_add_array(parent, key);
	size_t i;

	for (i = 0; i < lines->count; i++)
		json_append_string(array, lines->line[i]);
}

/* Adds one counter, or a whole group. */
static void add_counters(json_object *object, const struct qp_record *qp, int first)
{
	int i;

	if (rf_counter_group(first))
		object = json_add_object(object, rf_counter_group(first));
	for (i = first; i < first + rf_counter_info[first].count; i++)
		json_add_known(object, rf_counter_name(i), qp->measured[i], qp->counters.value[i]);
}

static void add_retransmits(json_object *object, const struct qp_record *qp)
{
	add_counters(object, qp, RDMAFAULT_C_RETRANSMITS);
	add_counters(object, qp, RDMAFAULT_C_RETRANSMITTED_PACKETS);
	add_counters(object, qp, RDMAFAULT_C_RECOVERY_NS);
	add_counters(object, qp, RDMAFAULT_C_NAKS_RECEIVED);
}

static json_object *captured_json(const struct connection *connection)
{
	json_object *object = checked(json_object_new_object());
	const struct qp_record *qp = &connection->qp;

	json_add_number(object, "capture", connection->capture);
	json_add_string(object, "local", addr_text(connection, &qp->local));
	json_add_known(object, "lqpn", connection->lqpn_known, qp->lqpn);
	json_add_string(object, "peer", addr_text(connection, &qp->peer));
	json_add_known(object, "rqpn", qp->connected, qp->rqpn);
	json_add_string(object, "type", qp->type);
	json_add_known(object, "requests", qp->measured[RDMAFAULT_C_TX_PACKETS],
		       counter_of(connection, RDMAFAULT_C_TX_PACKETS));
	json_add_known(object, "responses", qp->measured[RDMAFAULT_C_RX_PACKETS],
		       counter_of(connection, RDMAFAULT_C_RX_PACKETS));
	add_retransmits(object, qp);
	json_add_number(object, "bad_icrcs", connection->bad_icrcs.count);
	json_add_number(object, "ce_marks", connection->ce_marks.count);
	json_add_number(object, "cnps", connection->cnps.count);
	json_add_number(object, "missed_packets", connection->missed);
	json_add_number(object, "reordered_packets", connection->reordered);
	json_add_known(object, "requests_lost", connection->compared, connection->requests_lost);
	json_add_known(object, "responses_lost", connection->compared, connection->responses_lost);
	json_add_known(object, "timeout", connection->timeout != NO_CODE, connection->timeout);
	json_add_bool(object, "timeout_estimated", connection->timeout_estimated);
	json_add_known(object, "rnr_timer", connection->rnr_timer != NO_CODE,
		       connection->rnr_timer);
	json_object_object_add(object, "rtt", rtt_json(&qp->rtt));
	return object;
}

static json_object *live_json(const struct connection *connection)
{
	json_object *object;

	if (!connection->sharing)
		return qp_json(&connection->qp);
	object = checked(json_object_new_object());
	json_add_string(object, "link", connection->qp.link);
	json_add_string(object, "source", qp_source(&connection->qp));
	json_add_string(object, "scope", qp_scope(&connection->qp));
	json_add_number(object, "qps", connection->sharing);
	counters_add_json(object, &connection->qp);
	return object;
}

static void add_signals(json_object *object, const struct capture *capture)
{
	json_add_known(object, "bad_icrcs", capture->icrcs_checked, capture->bad_icrcs);
	json_add_number(object, "ce_marks", capture->ce_marks);
	json_add_number(object, "cnps", capture->cnps);
	json_add_number(object, "pfc_frames", capture->pfc_frames);
}

static void add_parts(json_object *array, const struct capture *capture)
{
	size_t i;

	for (i = 0; i < capture->part_count; i++) {
		json_object *object = json_append_object(array);

		json_add_string(object, "file", part_name(&capture->parts[i]));
		json_add_number(object, "first_frame", capture->parts[i].first_frame);
		json_add_number(object, "repeated", capture->parts[i].repeated);
	}
}

/* Return: their sum. */
static struct capture add_captures(json_object *array, const struct report *report)
{
	struct capture sum = {};
	size_t i;

	for (i = 0; i < report->capture_count; i++) {
		const struct capture *capture = &report->captures[i];
		json_object *object = json_append_object(array);

		json_add_string(object, "file", capture->name);
		add_parts(json_add_array(object, "parts"), capture);
		json_add_time(object, capture->start);
		json_add_number(object, "duration_ns", capture->end - capture->start);
		json_add_number(object, "frames", capture->frames);
		json_add_number(object, "packets", capture->packets);
		json_add_number(object, "copies", capture->copies);
		json_add_bool(object, "cut_off", capture->cut_off);
		add_signals(object, capture);
		sum.packets += capture->packets;
		sum.icrcs_checked += capture->icrcs_checked;
		sum.bad_icrcs += capture->bad_icrcs;
		sum.ce_marks += capture->ce_marks;
		sum.cnps += capture->cnps;
		sum.pfc_frames += capture->pfc_frames;
	}
	return sum;
}

static void add_episodes(json_object *array, const struct finding *finding)
{
	const struct episode *episode = finding->episodes;
	int i;

	for (i = 0; episode && i < EXAMPLES_MAX && episode->resend.time; i++, episode++) {
		json_object *object = json_append_object(array);

		json_add_known(object, "frame", episode->resend.frame, episode->resend.frame);
		json_add_time(object, episode->resend.time);
		json_add_number(object, "psn", episode->resend.psn);
		json_add_number(object, "stall_ns", episode->stall);
	}
}

static json_object *finding_json(const struct finding *finding)
{
	json_object *object = checked(json_object_new_object());

	json_add_string(object, "cause", finding->cause);
	json_add_known(object, "connection", finding->connection,
		       finding->connection ? finding->connection->index : 0);
	json_add_string(object, "subject", finding->subject);
	json_add_string(object, "summary", finding->summary);
	json_add_number(object, "count", finding->count);
	json_add_known(object, "time_lost_ns", finding->lost, finding->lost);
	json_add_bool(object, "estimated", finding->estimated);
	add_episodes(json_add_array(object, "episodes"), finding);
	add_lines(object, "evidence", &finding->evidence);
	add_lines(object, "advice", &finding->advice);
	return object;
}

void diagnosis_print_json(const struct report *report)
{
	json_object *root = checked(json_object_new_object()), *totals, *array;
	const struct qp_record *all = &report->totals;
	struct capture sum;
	size_t i;

	json_add_host(root);
	json_add_time(root, realtime_ns());
	sum = add_captures(json_add_array(root, "captures"), report);
	if (report->capture_count) {
		json_add_number(root, "packets", sum.packets);
	} else {
		json_add_number(root, "interval_ns", report->end - report->start);
		json_add_known(root, "packets", all->measured[RDMAFAULT_C_TX_PACKETS],
			       all->counters.value[RDMAFAULT_C_TX_PACKETS] +
			       all->counters.value[RDMAFAULT_C_RX_PACKETS]);
	}
	totals = json_add_object(root, "totals");
	add_retransmits(totals, all);
	if (report->capture_count)
		add_signals(totals, &sum);

	array = json_add_array(root, "connections");
	for (i = 0; i < report->connection_count; i++) {
		const struct connection *connection = report->connections[i];

		json_object_array_add(array, report->capture_count ? captured_json(connection) :
								     live_json(connection));
	}
	array = json_add_array(root, "findings");
	for (i = 0; i < report->finding_count; i++)
		json_object_array_add(array, finding_json(&report->findings[i]));
	add_lines(root, "notes", &report->notes);
	json_print_line(root);
}
