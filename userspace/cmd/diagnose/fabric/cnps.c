// SPDX-License-Identifier: GPL-2.0
/*
 * Congestion control is a chain: a switch marks, the receiver sends CNPs, the fabric delivers them,
 * and the sender slows down. This file finds the link of that chain that is broken.
 */
#include "internal.h"

/* Fewer marks or CNPs than this are too short an episode to judge. */
#define SIGNALS_MIN 50
#define MARKED_PERCENT_MIN 1
/* DCQCN empties a queue within a few hundred packets of a flow, so the marks have breaks. */
#define UNBROKEN_MARKS_MIN 512
#define UNBROKEN_PERCENT_MIN 90
/* Live counters show no breaks, and under DCQCN the lab still marks 85% of the packets. */
#define LIVE_MARKED_PERCENT_MIN 99
/* With one CNP in this many packets, a sender has no time to recover between them. */
#define PACKETS_PER_CNP_MAX 64
#define PACKETS_PER_CNP_DENSE 4
#define KEPT_RATE_PERCENT 90
#define SLOWED_FACTOR 4

enum breakage {
	CNPS_WORK,
	CNPS_NOT_SENT,
	CNPS_LOST,
	MARKS_PERSIST,
	RATE_KEPT,
};

/* These are the sums over the streams to one receiver that have the same breakage. */
struct ignored {
	enum breakage breakage;
	const struct stream *example;
	struct names senders;
	u64 packets, marks, cnps_sent, cnps_received;
};

/* Neither of these counts the CNPs that come with NAKs. */
static u64 cnps_sent(const struct stream *stream)
{
	const struct connection *receiver = stream->receiver;
	u64 cnps = stream->seen ? stream->seen->cnps.count :
		   receiver ? connection_counter(receiver, RDMAFAULT_C_CNPS_SENT) : 0;

	return stream->seen && !stream->marks ? min(cnps, connection_congestion_cnps(receiver)) :
						cnps;
}

static u64 cnps_received(const struct stream *stream)
{
	return stream->sender && !stream->seen ? stream->sender->cnps.count : 0;
}

static bool is_marked(const struct stream *stream)
{
	return stream->marks >= SIGNALS_MIN &&
	       100 * stream->marks >= MARKED_PERCENT_MIN * stream->packets;
}

static enum breakage judge_live(const struct stream *stream)
{
	const struct connection *sender = stream->sender, *receiver = stream->receiver;

	if (!is_marked(stream) || !receiver->qp.measured[RDMAFAULT_C_CNPS_SENT])
		return CNPS_WORK;
	if (!cnps_sent(stream) && !cnps_received(stream))
		return CNPS_NOT_SENT;
	if (sender && sender->qp.measured[RDMAFAULT_C_CNPS_RECEIVED] &&
	    cnps_sent(stream) >= SIGNALS_MIN && 10 * cnps_received(stream) < cnps_sent(stream))
		return CNPS_LOST;
	if (stream->packets >= 2 * UNBROKEN_MARKS_MIN &&
	    100 * stream->marks >= LIVE_MARKED_PERCENT_MIN * stream->packets)
		return MARKS_PERSIST;
	return CNPS_WORK;
}

/* Return: the mean time of RATE_WINDOW packets since the first CNP, or 0 if it is not known. */
static u64 window_since_cnps(const struct direction *seen)
{
	u64 packets = seen->packets - seen->packets_before_cnps;

	if (packets < 4 * RATE_WINDOW)
		return 0;
	return (u64)((double)(seen->last_time - seen->cnps.first.time) / packets * RATE_WINDOW);
}

/* A sender that has slowed down before the capture began also keeps its rate. */
static bool keeps_rate(const struct direction *seen, u64 cnps)
{
	u64 packets = seen->packets - seen->packets_before_cnps;
	u64 packets_per_cnp = seen->packets_before_cnps >= 2 * RATE_WINDOW ? PACKETS_PER_CNP_MAX :
									     PACKETS_PER_CNP_DENSE;

	return cnps * packets_per_cnp >= packets &&
	       seen->fastest_window >= window_since_cnps(seen) / 100 * KEPT_RATE_PERCENT;
}

static enum breakage judge_captured(const struct report *report, const struct stream *stream)
{
	const struct capture *capture = &report->captures[stream->sender->capture];
	const struct direction *seen = stream->seen;

	if (is_marked(stream) && !capture->cnps && !stream->sender->one_way &&
	    stream->sender->qp.measured[RDMAFAULT_C_TX_PACKETS])
		return CNPS_NOT_SENT;
	if (cnps_sent(stream) < SIGNALS_MIN || !window_since_cnps(seen))
		return CNPS_WORK;
	/* Beyond the congested port, packets come at that port's rate, whatever the sender does. */
	if (!stream->marks)
		return keeps_rate(seen, cnps_sent(stream)) ? RATE_KEPT : CNPS_WORK;
	if (seen->unbroken_marks >= UNBROKEN_MARKS_MIN &&
	    100 * seen->unbroken_marks >= UNBROKEN_PERCENT_MIN * seen->packets &&
	    seen->last_window / SLOWED_FACTOR < window_since_cnps(seen))
		return MARKS_PERSIST;
	return CNPS_WORK;
}

static enum breakage judge(const struct report *report, const struct stream *stream)
{
	return stream->seen ? judge_captured(report, stream) : judge_live(stream);
}

static void describe(struct finding *finding, const struct ignored *ignored, const char *receiver)
{
	const char *senders = names_text(&ignored->senders);

	switch (ignored->breakage) {
	case CNPS_NOT_SENT:
		finding_set_verdict(finding, "A switch marks the packets to %s as congested, but no CNP comes back, so nothing tells %s to slow down. Congestion control is off on the receiver, or its CNPs are lost.",
				    receiver, senders);
		finding_add_advice(finding, "Check that the receiver's count of sent CNPs rises: 'rdma statistic show | grep -o \"[a-z_]*cnp[a-z_]* [0-9]*\"'. If it does not, enable congestion control for this priority. Soft-RoCE sends CNPs only with a profile.");
		stream_blame(finding, ignored->example, false);
		break;
	case CNPS_LOST:
		finding_set_verdict(finding, "%s answered a switch's congestion marks with %s, but %llu of them reached %s. The fabric loses the CNPs, so the senders do not slow down.",
				    receiver, count_text(ignored->cnps_sent, "CNP"),
				    ignored->cnps_received, senders);
		break;
	case RATE_KEPT:
		finding_set_verdict(finding, "%s sent %s, but %s went on sending at full speed. Congestion control is off on the sender, or the CNPs are lost between the sniffer and it.",
				    receiver, count_text(ignored->cnps_sent, "CNP"), senders);
		if (ignored->senders.count == 1)
			stream_blame(finding, ignored->example, true);
		break;
	default:
		finding_set_verdict(finding, "The queue before %s never drains: a switch marks nearly every packet, although the receiver sent %s. They do not slow %s down, so they are lost on the way or ignored.",
				    receiver, count_text(ignored->cnps_sent, "CNP"), senders);
	}
	if (ignored->breakage == RATE_KEPT || ignored->breakage == MARKS_PERSIST)
		finding_add_advice(finding, "On a sender, read the counts of CNPs: 'rdma statistic show | grep -o \"[a-z_]*cnp[a-z_]* [0-9]*\"'. If mlx5's rp_cnp_ignored rises, enable congestion control for this priority. If no count rises, the CNPs are lost.");
	finding_add_advice(finding, "CNPs have their own DSCP, which is 48 on mlx5. Check that every switch forwards that DSCP, from a queue with strict priority.");
}

static void add_rules_that_lose_cnps(struct finding *finding)
{
	finding_add_rule(finding, "netdev s1-h1,s1-h2 dir tx opcode cnp drop");
	finding_add_rule(finding, LAB_PORT "rate 5mbit buffer 256kb ecn 6%% pfc 50%%");
}

static struct finding *add_ignored(struct report *report, const struct ignored *ignored)
{
	struct finding finding = finding_init(report, CAUSE_CNPS_IGNORED,
					      ignored->marks ? "CE mark" : "CNP");
	char *receiver = checked(strdup(stream_end_text(ignored->example, false)));

	finding.count = ignored->marks ?: ignored->cnps_sent;
	finding.subject = format_string("%s -> %s", names_text(&ignored->senders), receiver);
	describe(&finding, ignored, receiver);
	finding_add_evidence(&finding, "The traffic has %s, %s and %s.",
			     count_text(ignored->packets, "packet"),
			     count_text(ignored->marks, "CE mark"),
			     count_text(ignored->cnps_sent, "CNP"));
	if (ignored->breakage == CNPS_NOT_SENT) {
		finding_add_rule(&finding, "dir both opcode cnp drop");
		finding_add_rule(&finding, "not opcode cnp ecn every 2");
	} else {
		add_rules_that_lose_cnps(&finding);
	}
	free(receiver);
	return finding_add(&finding);
}

static void add_stream(struct ignored *ignored, const struct stream *stream, enum breakage breakage)
{
	if (!ignored->example) {
		ignored->example = stream;
		ignored->breakage = breakage;
	}
	if (breakage != ignored->breakage)
		return;
	names_add(&ignored->senders, stream_end_text(stream, true));
	ignored->packets += stream->packets;
	ignored->marks += stream->marks;
	ignored->cnps_sent += cnps_sent(stream);
	ignored->cnps_received += cnps_received(stream);
}

static void explain_ignoring_port(struct report *report, const struct qp_record *port)
{
	struct finding finding = finding_init(report, CAUSE_CNPS_IGNORED, "ignored CNP");

	finding.count = port->driver.value[DRIVER_CNPS_IGNORED];
	if (finding.count < SIGNALS_MIN)
		return;
	finding.port = port;
	finding.subject = escaped(port->link);
	finding.culprit.device = finding.subject;
	finding_set_verdict(&finding, "%s received %s and ignored them, so it does not slow down when the path is congested. Its congestion control is most likely off for this priority.",
			    finding.subject, count_text(finding.count, "CNP"));
	finding_add_evidence(&finding, "%s, as counted by the driver: %llu.",
			     driver_counters[DRIVER_CNPS_IGNORED].meaning, finding.count);
	finding_add_advice(&finding, "Enable congestion control on this NIC for the traffic's priority. With NVIDIA's own driver, write 1 to /sys/class/net/INTERFACE/ecn/roce_rp/enable/PRIORITY.");
	add_rules_that_lose_cnps(&finding);
	fabric_explain_port(finding_add(&finding), QUEUE_EFFECTS);
}

/* The pauses and long queues follow from the senders' rate. Losses may have another cause. */
void explain_ignored_cnps(struct report *report, const struct streams *streams)
{
	const struct stream *first, *end;
	struct finding *worst = NULL;
	u8 priorities = 0;

	array_for_each(port, report->ports, report->port_count)
		explain_ignoring_port(report, port);
	for (first = streams->all; first < streams->all + streams->count; first = end) {
		struct ignored ignored = {};
		struct finding *finding;

		end = streams_next_receiver(streams, first);
		array_for_each(stream, first, end - first) {
			enum breakage breakage = judge(report, stream);

			if (breakage != CNPS_WORK)
				add_stream(&ignored, stream, breakage);
		}
		if (!ignored.example)
			continue;
		finding = add_ignored(report, &ignored);
		array_for_each(stream, first, end - first) {
			stream_explain(finding, stream, QUEUE_EFFECTS);
			priorities |= stream->seen ? BIT(stream->seen->priority) : 0;
		}
		worst = worst && worst->count >= finding->count ? worst : finding;
		names_free(&ignored.senders);
	}
	if (worst)
		fabric_explain_pauses(worst, priorities);
}
