// SPDX-License-Identifier: GPL-2.0
/* Documentation/diagnose.md lists the keys of the JSON report. */
#include "cmd/diagnose/report/input.h"
#include "output.h"

static void add_lines(json_object *parent, const char *key, const struct lines *lines)
{
	json_object *array = json_add_array(parent, key);

	array_for_each(line, lines->line, lines->count)
		json_append_string(array, *line);
}

/* @first is a single counter, or the first of a group. */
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

static void add_captured_connection(json_object *object, const struct connection *connection)
{
	const struct qp_record *qp = &connection->qp;

	json_add_number(object, "capture", connection->capture);
	json_add_string(object, "local", connection_addr_text(connection, &qp->local));
	json_add_known(object, "lqpn", connection->lqpn_known, qp->lqpn);
	json_add_string(object, "peer", connection_addr_text(connection, &qp->peer));
	json_add_known(object, "rqpn", qp->connected, qp->rqpn);
	json_add_string(object, "type", qp->type);
	json_add_known(object, "requests", qp->measured[RDMAFAULT_C_TX_PACKETS],
		       connection_counter(connection, RDMAFAULT_C_TX_PACKETS));
	json_add_known(object, "responses", qp->measured[RDMAFAULT_C_RX_PACKETS],
		       connection_counter(connection, RDMAFAULT_C_RX_PACKETS));
	add_retransmits(object, qp);
	json_add_number(object, "bad_icrcs", connection->bad_icrcs.count);
	json_add_number(object, "ce_marks", connection->ce_marks.count);
	json_add_number(object, "cnps", connection->cnps.count);
	json_add_number(object, "missed_packets", connection->missed_by_sniffer);
	json_add_number(object, "reordered_packets", connection->reordered);
	json_add_known(object, "requests_lost", connection->compared, connection->requests_lost);
	json_add_known(object, "responses_lost", connection->compared, connection->responses_lost);
	json_add_known(object, "timeout", connection->timeout != NO_CODE, connection->timeout);
	json_add_bool(object, "timeout_estimated", connection->timeout_estimated);
	json_add_string(object, "profile", qp->nic ? qp->nic->name : NULL);
	json_add_known(object, "time_to_failure_ns", connection_time_to_failure(connection),
		       connection_time_to_failure(connection));
	json_add_known(object, "rnr_timer", connection->rnr_timer != NO_CODE,
		       connection->rnr_timer);
	json_object_object_add(object, "rtt", rtt_json(&qp->rtt));
}

static void add_shared_counters(json_object *object, const struct connection *connection)
{
	json_add_string(object, "link", connection->qp.link);
	json_add_string(object, "source", qp_source(&connection->qp));
	json_add_string(object, "scope", qp_scope(&connection->qp));
	json_add_number(object, "qps", connection->shared_by);
	qp_add_json(object, &connection->qp, QP_COUNTS);
}

static void add_fabric_counts(json_object *object, const struct capture *capture)
{
	json_add_known(object, "bad_icrcs", capture->icrcs_checked, capture->bad_icrcs);
	json_add_number(object, "ce_marks", capture->ce_marks);
	json_add_number(object, "cnps", capture->cnps);
	json_add_number(object, "pfc_frames", capture->pfc_frames);
}

static void add_files(json_object *array, const struct capture *capture)
{
	array_for_each(file, capture->files, capture->file_count) {
		json_object *object = json_append_object(array);

		json_add_string(object, "file", input_name(file->path));
		json_add_number(object, "first_frame", file->first_frame);
		json_add_number(object, "repeated", file->repeated);
	}
}

/* This returns the sums of the captures' counts. */
static struct capture add_captures(json_object *array, const struct report *report)
{
	struct capture sum = {};

	array_for_each(capture, report->captures, report->capture_count) {
		json_object *object = json_append_object(array);

		json_add_string(object, "file", capture->name);
		add_files(json_add_array(object, "parts"), capture);
		json_add_time(object, capture->start);
		json_add_number(object, "duration_ns", capture->end - capture->start);
		json_add_number(object, "frames", capture->frames);
		json_add_number(object, "packets", capture->packets);
		json_add_number(object, "copies", capture->duplicates);
		json_add_bool(object, "cut_off", capture->error);
		add_fabric_counts(object, capture);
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
	const struct episode *episodes = finding->episodes;
	int i;

	for (i = 0; episodes && i < EXAMPLES_MAX && episodes[i].retransmit.time; i++) {
		struct frame_ref where = episodes[i].retransmit;
		json_object *object = json_append_object(array);

		json_add_known(object, "frame", where.frame, where.frame);
		json_add_time(object, where.time);
		json_add_number(object, "psn", where.psn);
		json_add_number(object, "stall_ns", episodes[i].stall);
	}
}

static void add_culprit(json_object *finding, const struct culprit *culprit)
{
	json_object *object;

	if (!culprit->host && !culprit->address && !culprit->device) {
		json_add_string(finding, "culprit", NULL);
		return;
	}
	object = json_add_object(finding, "culprit");
	json_add_string(object, "host", culprit->host);
	json_add_string(object, "address", culprit->address);
	json_add_string(object, "device", culprit->device);
}

static void add_finding(json_object *object, const struct finding *finding)
{
	static const char *const traits[TRAIT_COUNT] = {
		[TRAIT_SIZE] = "size", [TRAIT_FAMILY] = "family", [TRAIT_VLAN] = "vlan",
		[TRAIT_DSCP] = "dscp", [TRAIT_PEER] = "peer", [TRAIT_SPORT] = "sport",
	};

	json_add_string(object, "cause", finding_causes[finding->cause].name);
	json_add_known(object, "connection", finding->connection,
		       finding->connection ? finding->connection->index : 0);
	json_add_string(object, "subject", finding->subject);
	json_add_string(object, "summary", count_text(finding->count, finding->noun));
	json_add_number(object, "count", finding->count);
	json_add_known(object, "time_lost_ns", finding->time_lost, finding->time_lost);
	json_add_bool(object, "estimated", finding->estimated);
	add_episodes(json_add_array(object, "episodes"), finding);
	add_lines(object, "evidence", &finding->evidence);
	add_lines(object, "advice", &finding->advice);
	add_lines(object, "reproduce", &finding->reproduce);
	json_add_string(object, "verdict", finding->verdict);
	json_add_known(object, "caused_by", finding->caused_by,
		       finding->caused_by ? finding->caused_by->index : 0);
	json_add_bool(object, "fatal", finding->ends_traffic);
	add_culprit(object, &finding->culprit);
	json_add_known(object, "status", finding->status != NO_STATUS, finding->status);
	json_add_known(object, "vendor_err", finding->vendor_err != NO_CODE, finding->vendor_err);
	json_add_known(object, "reason", finding->reason != NO_CODE, finding->reason);
	json_add_string(object, "differs_by", traits[finding->differs_by]);
	json_add_known(object, "duration_ns", finding->duration, finding->duration);
}

void report_print_json(const struct report *report)
{
	json_object *root = json_new_report(), *totals, *array;
	const struct qp_record *all = &report->totals;
	struct capture sum;
	size_t i;

	json_add_string(root, "verdict", report->verdict);
	sum = add_captures(json_add_array(root, "captures"), report);
	json_object_object_add(root, "logs", report->logs_json ?: json_object_new_array());
	if (report->capture_count) {
		json_add_number(root, "packets", sum.packets);
	} else if (!report->live) {
		json_add_string(root, "packets", NULL);
	} else {
		json_add_number(root, "interval_ns", report->end - report->start);
		json_add_known(root, "packets", all->measured[RDMAFAULT_C_TX_PACKETS],
			       all->counters.value[RDMAFAULT_C_TX_PACKETS] +
			       all->counters.value[RDMAFAULT_C_RX_PACKETS]);
	}
	totals = json_add_object(root, "totals");
	add_retransmits(totals, all);
	if (report->capture_count)
		add_fabric_counts(totals, &sum);

	array = json_add_array(root, "connections");
	for (i = 0; i < report->connection_count; i++) {
		const struct connection *connection = report->connections[i];

		if (report->capture_count)
			add_captured_connection(json_append_object(array), connection);
		else if (connection->shared_by)
			add_shared_counters(json_append_object(array), connection);
		else
			json_object_array_add(array, qp_json(&connection->qp));
	}
	array = json_add_array(root, "findings");
	array_for_each(finding, report->findings, report->finding_count)
		add_finding(json_append_object(array), *finding);
	add_lines(root, "notes", &report->notes);
	json_print_line(root);
}
