// SPDX-License-Identifier: GPL-2.0
/*
 * Nothing here depends on the link's speed, which a capture does not give. Distances are counted
 * in packets or in pause frames, and times are only compared with each other.
 */
#include "record.h"

#define PAUSE_SOURCES_MAX 256
/* A quantum lasts this long at 100 Mbit/s, and no link that has PFC is slower. */
#define QUANTUM_MAX_NS 5120
/* A mirror repeats a frame within this time. The longest pause at 800 Gbit/s lasts 42 us. */
#define PAUSE_COPY_NS (10 * NSEC_PER_USEC)

/* A silence is this many times a burst's spacing, and is too long to be a timestamp's rounding. */
#define SILENCE_SPACINGS 32
#define SILENCE_MIN_NS (20 * NSEC_PER_USEC)
/* Gaps are one cluster if at most this many packets to the receiver lie between them. */
#define CLUSTER_DISTANCE 32
/* A dense cluster lacks at least this many packets, and at least one for this many that came. */
#define CLUSTER_DENSITY 8
/* Even the smallest buffer passes this many packets of a burst before it is full. */
#define BUFFER_PACKETS_MIN 8

static struct fabric_log *log_of(struct capture *capture)
{
	if (!capture->fabric)
		capture->fabric = checked(calloc(1, sizeof(*capture->fabric)));
	return capture->fabric;
}

static int compare_tallies(const void *left, const void *right)
{
	return COMPARE(((const struct tally *)left)->key, ((const struct tally *)right)->key);
}

static struct tally *station_get(struct fabric_log *log, const u8 *mac)
{
	struct tally key = {};

	memcpy(&key.key, mac, ETH_ALEN);
	return tree_get(&log->stations, &key, sizeof(key), compare_tallies);
}

/* Only a cooked capture is sure to show both directions of a link under one number. */
static struct tally *interface_get(struct fabric_log *log, const struct frame *frame)
{
	struct tally key = { frame->cooked ? frame->interface / 2 : 0 };

	return tree_get(&log->interfaces, &key, sizeof(key), compare_tallies);
}

/*
 * A bridge pauses from an address to which no packet goes, so the paused direction is not known.
 * But a pause in either direction soon ends all responses: it stops them, or their requests.
 */
static u64 traffic_tally(const struct pauser *pauser, int priority)
{
	return pauser->station->packets[priority] ?: pauser->interface->packets[priority];
}

static void add_paused_priority(struct pauser *pauser, int priority, const struct frame *frame)
{
	struct paused_priority *paused = &pauser->priorities[priority];
	u64 quanta = frame->pause.pfc.quanta[priority], tally = traffic_tally(pauser, priority);
	struct hold *hold = &paused->current;
	u64 since_last = frame->time - hold->last_time;
	bool holds = hold->frames && since_last <= paused->quanta * QUANTUM_MAX_NS;

	if (holds && quanta && since_last < PAUSE_COPY_NS)
		return;
	/* The packets that were on their way when the pause began do not count. */
	if (holds && hold->frames == 1)
		paused->tally_before = tally;
	holds &= (tally - paused->tally_before) * FRAMES_PER_PACKET <= hold->frames;
	if (holds) {
		if (!quanta || hold->frames > 1)
			paused->paused_ns += hold->frames == 2 ? frame->time - hold->first.time :
								 since_last;
		hold->last_time = frame->time;
		hold->frames++;
		if (hold_duration(hold) > hold_duration(&paused->longest))
			paused->longest = *hold;
	} else {
		*hold = (struct hold){ { frame->number, frame->time }, frame->time, 1 };
	}
	if (!quanta)
		hold->frames = 0;
	paused->quanta = quanta;
}

void fabric_add_pause(struct capture *capture, const struct frame *frame)
{
	const struct pause *pause = &frame->pause;
	struct fabric_log *log = log_of(capture);
	struct pause_source *source;
	size_t i = 0;
	int priority;

	capture->pfc_frames++;
	while (i < log->pauser_count && !mac_equal(capture->pause_sources[i].mac, pause->mac))
		i++;
	if (i == log->pauser_count) {
		if (!pause->quanta || i == PAUSE_SOURCES_MAX)
			return;
		source = array_append(capture->pause_sources, capture->pause_source_count);
		*source = (struct pause_source){};
		memcpy(source->mac, pause->mac, sizeof(pause->mac));
		*array_append(log->pausers, log->pauser_count) =
			(struct pauser){ station_get(log, pause->mac), interface_get(log, frame) };
	}
	source = &capture->pause_sources[i];
	event_count_add(&source->frames, (struct frame_ref){ frame->number, frame->time });
	source->priorities |= pause->priorities;
	source->whole_link |= pause->quanta && pause->whole_link;
	source->quanta += pause->quanta;
	for (priority = 0; priority < PRIORITIES; priority++)
		if (pause->pfc.priorities & BIT(priority))
			add_paused_priority(&log->pausers[i], priority, frame);
}

static int compare_receivers(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct rf_addr));
}

static void receiver_add_packet(struct receiver *receiver, u64 time)
{
	u64 spacing = time - receiver->last_time;

	receiver->last_time = time;
	if (!receiver->packets++) {
		receiver->first_time = time;
	} else if (receiver->packets == 2) {
		receiver->spacing = spacing * SILENCE_SPACINGS;
	} else if (spacing > max(receiver->spacing, SILENCE_MIN_NS)) {
		receiver->idle += spacing;
		receiver->burst_start = receiver->packets - 1;
	} else {
		receiver->spacing += spacing - receiver->spacing / SILENCE_SPACINGS;
	}
}

/*
 * A full buffer drops many packets of several senders, while it goes on delivering the rest.
 * A dirty link drops single packets, and an outage shows its gaps straight after a silence.
 */
static void add_gap(struct direction *direction, u32 missing, const struct frame *frame)
{
	struct receiver *receiver = direction->receiver;
	struct gap_cluster *cluster = &receiver->cluster;

	if (!cluster->number || receiver->packets - cluster->last_packet > CLUSTER_DISTANCE ||
	    cluster->last_packet <= receiver->burst_start)
		*cluster = (struct gap_cluster){
			cluster->number + 1, receiver->packets, .first_sender = frame->pkt.src,
			.follows_silence = receiver->packets - receiver->burst_start <=
					   BUFFER_PACKETS_MIN,
		};
	cluster->last_packet = receiver->packets;
	cluster->missing += missing;
	cluster->several_senders |= !rf_addr_equal(&frame->pkt.src, &cluster->first_sender);
	if (cluster->several_senders && !cluster->follows_silence &&
	    cluster->missing >= CLUSTER_DENSITY &&
	    cluster->missing * CLUSTER_DENSITY >= cluster->last_packet - cluster->first_packet)
		receiver->last_overflow = cluster->number;
	if (!direction->gaps++)
		direction->first_gap = frame_to_ref(frame);
	direction->gap_cluster = cluster->number;
	direction->gap_psn = direction->next_psn;
}

/* Only a retransmission shows that it was the network that lost a packet, and not the sniffer. */
static void add_retransmit(struct direction *direction, u32 psn)
{
	if (direction->gap_cluster && rf_psn_diff(psn, direction->gap_psn) <= 0 &&
	    direction->receiver->last_overflow >= direction->gap_cluster)
		direction->overflows++;
	direction->gap_cluster = 0;
}

static void add_to_rate(struct direction *direction, u64 time)
{
	if (direction->packets % RATE_WINDOW)
		return;
	if (direction->packets) {
		direction->last_window = time - direction->window_start;
		direction->fastest_window = min(direction->fastest_window ?: U64_MAX,
						direction->last_window);
	}
	direction->window_start = time;
}

static void add_data(struct fabric_log *log, struct connection *connection, int which,
		     const struct frame *frame)
{
	struct direction *direction = &connection->fabric->directions[which];
	const struct rf_packet *pkt = &frame->pkt;
	s32 skipped = rf_psn_diff(pkt->psn, direction->next_psn);
	bool marked = rf_packet_has_ce(pkt);

	if (!direction->receiver) {
		struct receiver key = { pkt->dst };

		direction->receiver = tree_get(&log->receivers, &key, sizeof(key),
					       compare_receivers);
		skipped = 0;
	}
	receiver_add_packet(direction->receiver, frame->time);
	/* If data goes both ways, the two directions use each other's PSNs. */
	if (skipped > 0 && !connection->fabric->directions[!which].receiver)
		add_gap(direction, skipped, frame);
	else if (skipped < 0)
		add_retransmit(direction, pkt->psn);
	direction->next_psn = rf_psn_add(pkt->psn, 1);
	add_to_rate(direction, frame->time);
	direction->packets++;
	direction->bytes += pkt->payload_len;
	direction->marks += marked;
	direction->unbroken_marks = marked ? direction->unbroken_marks + 1 : 0;
}

/* A CNP goes against the data that it slows down. */
static void add_cnp(struct connection *connection, const struct frame *frame)
{
	int which = rf_addr_equal(&frame->pkt.dst, &connection->qp.local) ? REQUESTS : RESPONSES;
	struct direction *direction = &connection->fabric->directions[which];

	if (!direction->cnps.count)
		direction->packets_before_cnps = direction->packets;
	event_count_add(&direction->cnps, frame_to_ref(frame));
}

void fabric_add_packet(struct capture *capture, struct connection *connection,
		       const struct frame *frame)
{
	const struct rf_packet *pkt = &frame->pkt;
	int which = pkt->flags & RF_PKT_REQUEST ? REQUESTS : RESPONSES;
	struct fabric_log *log = log_of(capture);
	u32 priority = rf_packet_priority(pkt);
	struct direction *direction;

	if (!connection->fabric)
		connection->fabric = checked(calloc(1, sizeof(*connection->fabric)));
	if (pkt->kinds & RF_KIND(CNP)) {
		add_cnp(connection, frame);
		return;
	}
	direction = &connection->fabric->directions[which];
	if (!direction->station) {
		direction->station = station_get(log, frame->dst_mac);
		direction->interface = interface_get(log, frame);
		memcpy(direction->src_mac, frame->src_mac, ETH_ALEN);
		memcpy(direction->dst_mac, frame->dst_mac, ETH_ALEN);
		direction->hop_limit = frame->hop_limit;
		direction->priority = priority;
	}
	direction->station->packets[priority]++;
	direction->interface->packets[priority] += which == RESPONSES;
	direction->last_time = frame->time;
	if (pkt->payload_len && connection->qp.reliable && !frame->icrc_bad)
		add_data(log, connection, which, frame);
}
