// SPDX-License-Identifier: GPL-2.0
/* This file finds a switch buffer that several senders overflow, in bursts or all the time. */
#include "internal.h"

/* Before the buffer, its drops cannot be seen. Then the loss must be worse than a bad link's. */
#define UNSEEN_SENDERS_MIN 3
#define PACKETS_PER_EPISODE_MAX 50
#define LOST_PERCENT_MIN 10
/* Below this share of the time, the traffic is bursts. */
#define BUSY_PERCENT_MAX 50

/* This counts the distinct sources among streams that come in the order of their sources. */
struct senders {
	u64 count;
	const struct rf_addr *last;
};

/* These are the sums over the streams to one receiver. */
struct losses {
	struct senders losing, with_naks, overflowing;
	struct names names;
	u64 episodes, naks, new_packets;
	u64 gaps, overflows;
	const struct stream *earliest;		/* This stream has the first gap. */
	struct frame_ref first_gap;
	u64 sent, arrived;	/* These cover the live streams whose two ends are both known. */
	u64 first_time, last_time, busiest;
};

static void senders_add(struct senders *senders, const struct stream *stream, u64 events)
{
	if (!events || (senders->last && rf_addr_equal(senders->last, &stream->src)))
		return;
	senders->last = &stream->src;
	senders->count++;
}

/* A responder sends the data of a READ, and the requester retransmits for it. */
static const struct connection *requester_of(const struct stream *stream)
{
	const struct connection *receiver = stream->receiver;

	if (receiver && !stream->seen &&
	    connection_counter(receiver, RDMAFAULT_C_RETRANSMITS + RDMAFAULT_CAUSE_IMPLIED))
		return receiver;
	return stream->sender;
}

static void add_times(struct losses *losses, const struct connection *connection)
{
	int cause;

	for_each_cause(cause) {
		array_for_all(episode, connection->longest[cause]) {
			u64 time = episode->retransmit.time;

			if (!time)
				continue;
			losses->first_time = min(losses->first_time ?: time, time - episode->stall);
			losses->last_time = max(losses->last_time, time);
		}
	}
	/* One request is timed at a time, so the round trips add up to the time without loss. */
	losses->busiest = max(losses->busiest, connection->qp.rtt.sum +
			      connection_counter(connection, RDMAFAULT_C_RECOVERY_NS));
}

static void add_stream(struct losses *losses, const struct stream *stream)
{
	const struct connection *requester = requester_of(stream);
	const struct direction *seen = stream->seen;
	const u64 *counters, *causes;
	u64 episodes, naks;

	/* These have other reasons for their NAKs. */
	if (!requester || requester->bad_icrcs.count || requester->reordered ||
	    requester->naks[RDMAFAULT_NAK_RNR].count)
		return;
	if (!unexplained_finding(requester, CAUSES_OF_LOSS)) {
		losses->new_packets += stream->packets;
		return;
	}
	counters = requester->qp.counters.value;
	causes = counters + RDMAFAULT_C_RETRANSMITS;
	naks = requester->naks[RDMAFAULT_NAK_SEQUENCE].count + causes[RDMAFAULT_CAUSE_IMPLIED];
	episodes = causes[RDMAFAULT_CAUSE_TIMEOUT] + causes[RDMAFAULT_CAUSE_SEQUENCE] +
		   causes[RDMAFAULT_CAUSE_IMPLIED] + causes[RDMAFAULT_CAUSE_UNKNOWN];
	senders_add(&losses->losing, stream, episodes);
	senders_add(&losses->with_naks, stream, naks);
	if (episodes)
		names_add(&losses->names, stream_end_text(stream, true));
	losses->episodes += episodes;
	losses->naks += naks;
	losses->new_packets += stream->packets -
			       min(stream->packets, counters[RDMAFAULT_C_RETRANSMITTED_PACKETS]);
	add_times(losses, requester);
	if (seen) {
		senders_add(&losses->overflowing, stream, seen->overflows);
		losses->gaps += seen->gaps;
		losses->overflows += seen->overflows;
		if (seen->overflows &&
		    (!losses->earliest || seen->first_gap.time < losses->first_gap.time)) {
			losses->earliest = stream;
			losses->first_gap = seen->first_gap;
		}
	} else if (stream->sender && stream->receiver) {
		losses->sent += stream->packets;
		losses->arrived += min(stream->packets, connection_counter(stream->receiver,
									   RDMAFAULT_C_RX_PACKETS));
	}
}

static bool drops_are_seen(const struct losses *losses)
{
	return losses->overflowing.count >= 2 && 2 * losses->overflows >= losses->naks;
}

/* A NAK shows that later packets did get through, which they do not in an outage. */
static bool drops_are_likely(const struct losses *losses)
{
	return 2 * losses->gaps < losses->naks && losses->with_naks.count >= 2 &&
	       losses->losing.count >= UNSEEN_SENDERS_MIN &&
	       losses->episodes * PACKETS_PER_EPISODE_MAX >= losses->new_packets &&
	       100 * (losses->sent - losses->arrived) >= LOST_PERCENT_MIN * losses->sent;
}

/* Return: the percentage of the time in which the receiver had traffic, or 100 if not known. */
static u64 busy_percent(const struct losses *losses, const struct stream *stream)
{
	const struct receiver *receiver = stream->seen ? stream->seen->receiver : NULL;
	u64 span = losses->last_time - losses->first_time, busy = losses->busiest;

	if (receiver) {
		span = receiver->last_time - receiver->first_time;
		busy = span - receiver->idle;
	}
	return busy < span ? (u64)(100.0 * busy / span) : 100;
}

static void add_evidence(struct finding *finding, const struct losses *losses)
{
	finding_add_evidence(finding, "%s lost packets on the way to this receiver.",
			     names_text(&losses->names));
	if (drops_are_seen(losses)) {
		finding->capture = &finding->report->captures[losses->earliest->sender->capture];
		finding_add_evidence(finding, "Many packets of several senders are missing at the same moments, while the rest arrive without a break. A bad link would lose single packets. The first gap is before %s.",
				     finding_frame_text(finding, losses->first_gap));
		return;
	}
	if (losses->sent)
		finding_add_evidence(finding, "Of %s, %llu arrived.",
				     count_text(losses->sent, "packet"), losses->arrived);
	finding_add_evidence(finding, "There was one retransmission for every %s. The drops themselves cannot be seen from here, but a bad link rarely loses that much.",
			     count_text(max(losses->new_packets / losses->episodes, 1),
					"new packet"));
}

static struct finding *add_overflow(struct report *report, const struct losses *losses,
				    const struct stream *stream)
{
	u64 busy = busy_percent(losses, stream);
	bool bursts = busy < BUSY_PERCENT_MAX;
	struct finding finding = finding_init(report, bursts ? CAUSE_MICROBURST : CAUSE_INCAST,
					      "retransmission");
	const char *likely = drops_are_seen(losses) ? "" : "most likely ";

	finding.count = losses->episodes;
	finding.subject = format_string("%s -> %s", count_text(losses->losing.count, "sender"),
					stream_end_text(stream, false));
	stream_blame(&finding, stream, false);
	add_evidence(&finding, losses);
	finding_add_advice(&finding, "On the switch, read the discard counter and the buffer's high watermark of the port that leads to %s. If it has discarded nothing, try the hops before it, and look for CRC errors.",
			   finding.culprit.address);
	if (bursts) {
		finding_set_verdict(&finding, "%llu senders send bursts to %s at the same moment, which %soverflow the buffer of the switch port before it. That port is busy for only %llu%% of the time, so no graph of its average load shows this.",
				    losses->losing.count, finding.culprit.address, likely,
				    max(busy, 1));
		finding_add_advice(&finding, "Give that port a buffer that holds one burst of all senders, or enable PFC, or let the senders start at different times. ECN acts too late for so short a burst.");
		finding_add_rule(&finding, LAB_PORT "rate 5mbit buffer 32kb");
	} else {
		finding_set_verdict(&finding, "%llu senders together send more to %s than its link carries, and the switch port before it %sdrops the excess (incast). Each loss makes a sender repeat all that followed it, which adds to the load.",
				    losses->losing.count, finding.culprit.address, likely);
		finding_add_advice(&finding, CHECK_PFC);
		finding_add_advice(&finding, CHECK_ECN);
		finding_add_rule(&finding, LAB_PORT "rate 5mbit buffer 128kb");
	}
	return finding_add(&finding);
}

void explain_overflows(struct report *report, const struct streams *streams)
{
	const struct stream *first, *end;

	for (first = streams->all; first < streams->all + streams->count; first = end) {
		struct losses losses = {};

		end = streams_next_receiver(streams, first);
		array_for_each(stream, first, end - first)
			add_stream(&losses, stream);
		if (losses.episodes && (drops_are_seen(&losses) || drops_are_likely(&losses))) {
			struct finding *finding = add_overflow(report, &losses, first);

			array_for_each(stream, first, end - first)
				stream_explain(finding, stream, CAUSES_OF_STALL | CAUSE_BIT(ECN));
		}
		names_free(&losses.names);
	}
}
