// SPDX-License-Identifier: GPL-2.0
/* This file finds light traffic that waits in a lossless queue behind other hosts' bulk data. */
#include "internal.h"

/* Where pause frames show a full queue, a round trip of this length counts as slow. */
#define PAUSED_SLOW_RTT_NS NSEC_PER_MSEC
#define SLOW_RTTS_MIN 3
#define SLOW_FACTOR 10
#define PAUSED_SLOW_FACTOR 100
/* A light connection sends at most this many packets in a round trip. */
#define LIGHT_PACKETS_MAX 16
/* A bulk stream has this many times the bytes of a light connection, and this many packets. */
#define BULK_FACTOR 8
#define BULK_PACKETS_MIN 128
/* Two connections that wait in one queue have round trips within this factor of each other. */
#define SAME_QUEUE_FACTOR 4

/* A queue is one priority of the link to a host, or of the link from it. */
struct queue {
	struct rf_addr host;
	bool outbound;
	u8 priority;		/* It is 0 in a live report, which does not know a QP's priority. */
	const struct stream *heaviest;
	u64 bytes;
	struct names senders;
	const struct connection *victim;	/* Of all victims, this has waited longest. */
	u64 delayed;
	struct finding *finding;
};

struct search {
	struct report *report;
	void *queues;
	u8 paused;		/* A capture has pause frames for each of these priorities. */
};

static int compare_queues(const void *left, const void *right)
{
	const struct queue *a = left, *b = right;

	return memcmp(&a->host, &b->host, sizeof(a->host)) ?: COMPARE(a->outbound, b->outbound) ?:
	       COMPARE(a->priority, b->priority);
}

static void queue_free(void *queue)
{
	names_free(&((struct queue *)queue)->senders);
	free(queue);
}

static struct queue *queue_get(struct search *search, const struct rf_addr *host, bool outbound,
			       u8 priority)
{
	struct queue key = { *host, outbound, priority };

	return tree_get(&search->queues, &key, sizeof(key), compare_queues);
}

static void queue_add(struct queue *queue, const struct stream *stream)
{
	if (!queue->heaviest || stream->bytes > queue->heaviest->bytes)
		queue->heaviest = stream;
	queue->bytes += stream->bytes;
	names_add(&queue->senders, stream_end_text(stream, true));
}

/* Return: a bit for each priority in which pause frames show that @stream fills a queue. */
static u8 paused_priorities(const struct search *search, const struct stream *stream)
{
	if (stream->seen)
		return search->paused & BIT(stream->seen->priority);
	return stream->sender ? live_paused_priorities(search->report, stream->sender->qp.link) : 0;
}

static void add_bulk(struct search *search, const struct stream *stream)
{
	u8 priority = stream->seen ? stream->seen->priority : 0;
	bool paused;

	if (stream->packets < BULK_PACKETS_MIN)
		return;
	paused = paused_priorities(search, stream);
	/* The receiver's link has no pause frames, but a capture there shows the priorities. */
	if (paused || stream->seen)
		queue_add(queue_get(search, &stream->dst, false, priority), stream);
	if (paused)
		queue_add(queue_get(search, &stream->src, true, priority), stream);
}

static u64 bytes_of(const struct connection *connection)
{
	const struct fabric_flow *flow = connection->fabric;

	return flow ? flow->directions[REQUESTS].bytes + flow->directions[RESPONSES].bytes :
		      connection_counter(connection, RDMAFAULT_C_TX_BYTES);
}

static bool is_light(const struct connection *connection)
{
	u64 packets = connection_counter(connection, RDMAFAULT_C_TX_PACKETS);
	u64 samples = rtt_samples(&connection->qp.rtt);

	return samples >= SLOW_RTTS_MIN && samples * LIGHT_PACKETS_MAX >= packets;
}

/* Return: how many round trips of @connection the bulk data in @queue has delayed. */
static u64 count_delayed(const struct search *search, const struct connection *connection,
			 const struct queue *queue)
{
	const struct rf_addr *local = &connection->qp.local, *peer = &connection->qp.peer;
	const struct rf_rtt *rtt = &connection->qp.rtt;
	const struct stream *bulk = queue->heaviest;
	u64 slow = SLOW_RTT_NS;

	/* Between the same two hosts, it is most likely one application's control and data. */
	if (!bulk || bulk->bytes / BULK_FACTOR < bytes_of(connection) ||
	    (rf_addr_equal(&bulk->src, local) && rf_addr_equal(&bulk->dst, peer)) ||
	    (rf_addr_equal(&bulk->src, peer) && rf_addr_equal(&bulk->dst, local)))
		return 0;
	if (!bulk->seen)
		slow = max(slow, rtt_percentile(&bulk->sender->qp.rtt, 50) / SAME_QUEUE_FACTOR);
	else if (paused_priorities(search, bulk))
		slow = min(slow, max(PAUSED_SLOW_RTT_NS,
				     connection->fastest_rtt * PAUSED_SLOW_FACTOR));
	else
		slow = max(slow, connection->fastest_rtt * SLOW_FACTOR);
	return rtt_samples_above(rtt, slow);
}

static struct finding *add_finding(const struct search *search, const struct queue *queue)
{
	const struct connection *victim = queue->victim;
	struct finding finding = finding_init(search->report, CAUSE_SHARED_PRIORITY,
					      "slow round trip");
	const struct stream *bulk = queue->heaviest;
	u8 paused = paused_priorities(search, bulk);
	int priority = bulk->seen ? bulk->seen->priority : __builtin_ctz(paused);
	struct finding *added;

	finding.count = queue->delayed;
	finding.subject = format_string("priority %d %s %s", priority,
					queue->outbound ? "from" : "to",
					stream_end_text(bulk, queue->outbound));
	stream_blame(&finding, bulk, queue->outbound);
	finding_set_verdict(&finding, "The light traffic between %s and %s waits behind bulk data from %s, in the queue of %s. Its round trips take up to %s, and it needs a priority of its own.",
			    end_text(victim, &victim->qp.local),
			    end_text(victim, &victim->qp.peer),
			    names_text(&queue->senders), finding.subject,
			    duration_text(rtt_percentile(&victim->qp.rtt, 100)));
	finding_add_evidence(&finding, "%s sent %llu KiB, and the bulk flows %llu KiB.%s",
			     connection_name(victim), (bytes_of(victim) + 1023) / 1024,
			     queue->bytes / 1024,
			     paused ? " Pause frames keep the queue full, instead of dropping." : "");
	if (!bulk->seen)
		finding_add_evidence(&finding, "The counters do not give a QP's priority, but its round trips are about as slow as those of the bulk data. A capture would show its DSCP.");
	finding_add_advice(&finding, "Give the light traffic a DSCP that the switches map to another lossless priority. NVMe-oF takes 'nvme connect --tos', and other users of the RDMA CM take rdma_set_option() or 'cma_roce_tos'.");
	finding_add_advice(&finding, "Or keep the queue short: let the switch mark with ECN well before it pauses.");
	finding_add_rule(&finding, LAB_PORT "rate 4mbit buffer 256kb pfc 50%%");
	added = finding_add(&finding);
	fabric_explain_pauses(added, BIT(priority));
	return added;
}

/* Return: the queue in which the requests of @connection wait, or their responses; or NULL. */
static struct queue *find_queue(struct search *search, const struct connection *connection)
{
	const struct rf_addr *ends[] = { &connection->qp.local, &connection->qp.peer };
	const struct fabric_flow *flow = connection->fabric;
	int which;

	if (!is_light(connection))
		return NULL;
	for (which = REQUESTS; which < DIRECTIONS; which++) {
		u8 priority = flow ? flow->directions[which].priority : 0;
		struct queue *queues[] = { queue_get(search, ends[!which], false, priority),
					   queue_get(search, ends[which], true, priority) };

		array_for_all(queue, queues)
			if (count_delayed(search, connection, *queue) >= SLOW_RTTS_MIN)
				return *queue;
	}
	return NULL;
}

static void add_victim(const struct search *search, struct queue *queue,
		       const struct connection *victim)
{
	queue->delayed += count_delayed(search, victim, queue);
	if (!queue->victim || victim->qp.rtt.sum > queue->victim->qp.rtt.sum)
		queue->victim = victim;
}

void explain_shared_priorities(struct report *report, const struct streams *streams)
{
	struct search search = { report };

	array_for_each(each, report->findings, report->finding_count)
		if ((*each)->pause_source)
			search.paused |= (*each)->pause_source->priorities;
	array_for_each(stream, streams->all, streams->count)
		add_bulk(&search, stream);
	array_for_each(connection, report->connections, report->connection_count) {
		struct queue *queue = find_queue(&search, *connection);

		if (queue)
			add_victim(&search, queue, *connection);
	}
	array_for_each(connection, report->connections, report->connection_count) {
		struct queue *queue = find_queue(&search, *connection);

		if (!queue)
			continue;
		queue->finding = queue->finding ?: add_finding(&search, queue);
		finding_explain_connection(queue->finding, *connection, QUEUE_EFFECTS);
	}
	/* The bulk flows' own marks and delays come from the same queue. */
	array_for_each(stream, streams->all, streams->count) {
		const struct queue *queue = queue_get(&search, &stream->dst, false,
						      stream->seen ? stream->seen->priority : 0);

		if (queue->finding)
			stream_explain(queue->finding, stream, QUEUE_EFFECTS);
	}
	tdestroy(search.queues, queue_free);
}
