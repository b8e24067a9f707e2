// SPDX-License-Identifier: GPL-2.0
/* This file finds storms and deadlocks in a capture, and says what other pauses have cost. */
#include "internal.h"

/*
 * A port that merely drains its buffer lets go after a few renewals in the lab, and after a few
 * milliseconds on hardware.
 */
#define STUCK_FRAMES 12
#define STUCK_NS (20 * NSEC_PER_MSEC)
#define QUANTUM_BITS 512
/* A pause may take this long to reach a link from where the storm began. */
#define SPREAD_NS NSEC_PER_SEC

/* A leg is one direction of one connection. */
struct leg {
	const struct connection *connection;
	const struct direction *seen;
	const struct rf_addr *src, *dst;
};

struct legs {
	struct leg *all;
	size_t count;
};

/* This is what the packets say about the owner of a MAC address that sends pause frames. */
struct identity {
	const struct leg *leg;	/* If it is set, the owner is a NIC at one end of this leg. */
	bool is_proven;		/* The NIC has sent packets of its own. */
};

struct suspect {
	const struct capture *capture;
	const struct pause_source *source;
	const struct paused_priority *paused;
	int priority;
	struct identity identity;
};

static struct legs legs_collect(const struct report *report, const struct capture *capture)
{
	struct legs legs = {};
	int which;

	array_for_each(each, report->connections, report->connection_count) {
		const struct connection *connection = *each;
		const struct rf_addr *ends[] = { &connection->qp.local, &connection->qp.peer };

		if (!connection->fabric || &report->captures[connection->capture] != capture)
			continue;
		for (which = REQUESTS; which < DIRECTIONS; which++)
			if (connection->fabric->directions[which].station)
				*array_append(legs.all, legs.count) = (struct leg){
					connection, &connection->fabric->directions[which],
					ends[which], ends[!which],
				};
	}
	return legs;
}

/* Programs start the TTL at one of these values, and each router lowers it. */
static bool was_routed(const struct leg *leg)
{
	u8 ttl = leg->seen->hop_limit;

	return ttl > 1 && ttl != 64 && ttl != 128 && ttl != 255;
}

/*
 * A NIC's own packets have not been routed. If it has sent none, it is still the likely owner when
 * a router has sent it packets for one address only, and nothing has come back through it.
 */
static struct identity identify(const struct legs *legs, const u8 *mac)
{
	const struct leg *from = NULL, *to = NULL;
	bool one_destination = true;

	array_for_each(leg, legs->all, legs->count) {
		if (mac_equal(leg->seen->src_mac, mac)) {
			if (was_routed(leg) || (from && rf_addr_equal(leg->dst, from->src)))
				return (struct identity){};
			from = leg;
		} else if (mac_equal(leg->seen->dst_mac, mac)) {
			one_destination &= was_routed(leg) &&
					   (!to || rf_addr_equal(leg->dst, to->dst));
			to = leg;
		}
	}
	return (struct identity){ from ?: one_destination ? to : NULL, from };
}

static const char *identity_text(const struct identity *identity)
{
	const struct leg *leg = identity->leg;

	return end_text(leg->connection, identity->is_proven ? leg->src : leg->dst);
}

static int compare_hops(const struct leg *a, const struct leg *b)
{
	return memcmp(a->seen->src_mac, b->seen->src_mac, ETH_ALEN) ?:
	       memcmp(a->seen->dst_mac, b->seen->dst_mac, ETH_ALEN);
}

static int compare_legs(const void *left, const void *right)
{
	const struct leg *a = left, *b = right;

	return compare_hops(a, b) ?: memcmp(a->src, b->src, sizeof(*a->src));
}

/*
 * If packets from a host and packets to it cross a link in the same direction, the host lies both
 * behind and ahead of that link, so the routes form a cycle. Return: a leg to such a host, or NULL.
 */
static const struct leg *find_route_cycle(struct legs *legs, int priority)
{
	const struct leg *found = NULL;

	if (legs->count)
		qsort(legs->all, legs->count, sizeof(*legs->all), compare_legs);
	array_for_each(leg, legs->all, legs->count) {
		const struct direction *both = leg->connection->fabric->directions;
		struct leg key = { .seen = leg->seen, .src = leg->dst };

		/* Such a capture lacks the MAC addresses, or has rewritten them. */
		if (both[REQUESTS].station && both[RESPONSES].station &&
		    mac_equal(both[REQUESTS].src_mac, both[RESPONSES].src_mac))
			return NULL;
		if (leg->seen->priority == priority && was_routed(leg) &&
		    bsearch(&key, legs->all, legs->count, sizeof(key), compare_legs))
			found = found ?: leg;
	}
	return found;
}

/* Return: whether @a and @b are the two ends of one link. */
static bool face_each_other(const struct legs *legs, const u8 *a, const u8 *b)
{
	array_for_each(leg, legs->all, legs->count)
		if ((mac_equal(leg->seen->src_mac, a) && mac_equal(leg->seen->dst_mac, b)) ||
		    (mac_equal(leg->seen->src_mac, b) && mac_equal(leg->seen->dst_mac, a)))
			return true;
	return false;
}

static bool is_stuck(const struct hold *hold)
{
	return hold->frames >= STUCK_FRAMES && hold_duration(hold) >= STUCK_NS;
}

/*
 * Return: the other end of the suspect's link, if it pauses the suspect for most of the same time.
 * A storm that has spread also reaches the stuck NIC, so a NIC and a switch are not a deadlock.
 */
static const struct pause_source *find_opponent(const struct suspect *suspect,
						const struct legs *legs)
{
	const struct capture *capture = suspect->capture;
	const struct hold *ours = &suspect->paused->longest;

	array_for_each(source, capture->pause_sources, capture->pause_source_count) {
		const struct pauser *pauser =
			&capture->fabric->pausers[source - capture->pause_sources];
		const struct hold *theirs = &pauser->priorities[suspect->priority].longest;

		if (source != suspect->source && is_stuck(theirs) &&
		    min(ours->last_time, theirs->last_time) >=
		    max(ours->first.time, theirs->first.time) + hold_duration(ours) / 2 &&
		    face_each_other(legs, source->mac, suspect->source->mac) &&
		    identify(legs, source->mac).is_proven == suspect->identity.is_proven)
			return source;
	}
	return NULL;
}

/* A NIC is where a storm begins, so it goes before a switch. */
static bool is_worse(const struct suspect *a, const struct suspect *b)
{
	return !b->source || (COMPARE(a->identity.is_proven, b->identity.is_proven) ?:
			      COMPARE(!!a->identity.leg, !!b->identity.leg) ?:
			      COMPARE(hold_duration(&a->paused->longest),
				      hold_duration(&b->paused->longest))) > 0;
}

/* Return: a bit for each priority that is stuck. */
static u8 find_suspect(struct suspect *worst, const struct capture *capture,
		       const struct legs *legs)
{
	struct suspect suspect = { capture };
	u8 stuck = 0;

	array_for_each(source, capture->pause_sources, capture->pause_source_count) {
		const struct pauser *pauser =
			&capture->fabric->pausers[source - capture->pause_sources];

		suspect.source = source;
		suspect.identity = identify(legs, source->mac);
		for (suspect.priority = 0; suspect.priority < PRIORITIES; suspect.priority++) {
			suspect.paused = &pauser->priorities[suspect.priority];
			if (!is_stuck(&suspect.paused->longest))
				continue;
			stuck |= BIT(suspect.priority);
			if (is_worse(&suspect, worst))
				*worst = suspect;
		}
	}
	return stuck;
}

static u64 renewal_ns(const struct hold *hold)
{
	return hold_duration(hold) / (hold->frames - 1);
}

static struct finding storm_in_capture(struct report *report, const struct suspect *suspect,
				       const struct stuck_pause *pause)
{
	const struct identity *identity = &suspect->identity;
	struct finding finding = storm_init(report, pause);
	const char *mac = mac_text(suspect->source->mac);

	if (!identity->leg) {
		storm_blame_unknown(&finding, pause, temp_format("The port %s", mac));
		return finding;
	}
	finding.culprit.address = checked(strdup(identity_text(identity)));
	storm_blame_nic(&finding, pause, temp_format("of %s", finding.culprit.address));
	if (identity->is_proven)
		return finding;
	finding_set_verdict(&finding, "The port %s paused %s without a break for %s: a PFC storm. All packets to that port are for %s, so it is most likely that host's NIC, and has stopped taking packets.",
			    mac, pause->priority, stuck_time_text(pause), finding.culprit.address);
	finding_add_evidence(&finding, "The port has sent no RDMA packet. If 'ip link' on %s does not show its address, it is a switch on the way there.",
			     finding.culprit.address);
	return finding;
}

static struct finding judge(struct report *report, const struct suspect *suspect,
			    struct legs *legs, const struct stuck_pause *pause)
{
	const struct pause_source *opponent = find_opponent(suspect, legs);
	const struct leg *cycle;

	if (opponent)
		return deadlock_init(report, pause, temp_format("the two ends of one link, %s and %s, pause each other",
			mac_text(suspect->source->mac), mac_text(opponent->mac)));
	/* The search sorts the legs, to which an identity points. */
	cycle = suspect->identity.leg ? NULL : find_route_cycle(legs, suspect->priority);
	if (cycle)
		return deadlock_init(report, pause, temp_format("the routes form a cycle, because packets from %s and packets to it cross one link in the same direction",
			end_text(cycle->connection, cycle->dst)));
	return storm_in_capture(report, suspect, pause);
}

static void explain_victims(struct finding *finding, const struct suspect *suspect,
			    const struct legs *legs, u8 priorities)
{
	struct names victims = {};

	array_for_each(leg, legs->all, legs->count) {
		const struct connection *connection = leg->connection;
		const char *local = end_text(connection, &connection->qp.local);
		const char *peer = end_text(connection, &connection->qp.peer);

		if (!(priorities & BIT(leg->seen->priority)) ||
		    leg->seen->last_time + SPREAD_NS < suspect->paused->longest.first.time)
			continue;
		stuck_explain_connection(finding, connection);
		if (finding->capture == &finding->report->captures[connection->capture])
			names_add(&victims, temp_format("%s -> %s", local, peer));
	}
	if (victims.count)
		finding_add_evidence(finding, "It stopped the connections %s.",
				     names_text(&victims));
	names_free(&victims);
}

static void add_stuck(struct report *report, const struct suspect *suspect, struct legs *legs,
		      u8 priorities)
{
	const struct capture *capture = suspect->capture;
	const struct hold *hold = &suspect->paused->longest, *current = &suspect->paused->current;
	char priority[32];
	struct stuck_pause pause = {
		suspect->source->whole_link ? "the whole link" : priority,
		hold_duration(hold), hold->frames,
		current->frames && current->first.frame == hold->first.frame &&
		capture->end - hold->last_time <= 2 * renewal_ns(hold),
	};
	struct finding finding, *added;
	size_t i;

	snprintf(priority, sizeof(priority), "priority %d", suspect->priority);
	finding = judge(report, suspect, &legs[capture - report->captures], &pause);
	finding.capture = capture;
	finding.subject = format_string("from %s", mac_text(suspect->source->mac));
	finding_add_evidence(&finding, "The pause began with %s, and was renewed every %s. No frame ended it meanwhile, and next to no packet passed.",
			     finding_frame_text(&finding, hold->first),
			     duration_text(renewal_ns(hold)));
	if (!capture->packets)
		finding_add_evidence(&finding, "The capture has no packets that could confirm this. On a link that is faster than %llu Mbit/s, each pause ran out before it was renewed.",
				     RF_PFC_QUANTA_MAX * QUANTUM_BITS * NSEC_PER_USEC /
				     renewal_ns(hold));
	added = finding_add(&finding);
	for (i = 0; i < report->capture_count; i++)
		explain_victims(added, suspect, &legs[i], priorities);
	fabric_explain_pauses(added, priorities);
}

/* This completes a finding about pauses that do end. They explain delays that they can cover. */
static void describe_pauses(struct finding *finding, const struct legs *legs)
{
	const struct capture *capture = finding->capture;
	const struct pause_source *source = finding->pause_source;
	const struct pauser *pauser = &capture->fabric->pausers[source - capture->pause_sources];
	struct identity identity = identify(legs, source->mac);
	u64 paused_ns = 0;

	array_for_all(paused, pauser->priorities)
		paused_ns = max(paused_ns, paused->paused_ns);
	if (paused_ns)
		finding_add_evidence(finding, "Until a frame ended or renewed them, the pauses lasted %s in all, which is %llu%% of the capture.",
				     duration_text(paused_ns),
				     (u64)(100.0 * paused_ns / (capture->end - capture->start)));
	if (identity.is_proven) {
		finding->culprit.address = checked(strdup(identity_text(&identity)));
		finding_set_verdict(finding, "The NIC of %s cannot deliver packets to its host as fast as they arrive, and sent %s to slow them down. Its PCIe link or the host's memory is the likely bottleneck.",
				    finding->culprit.address,
				    count_text(source->frames.count, "pause frame"));
	}
	array_for_each(leg, legs->all, legs->count) {
		const struct connection *connection = leg->connection;

		if (pauser->priorities[leg->seen->priority].paused_ns >=
		    connection->slow_rtt_sum / 4)
			finding_explain_connection(finding, connection, CAUSE_BIT(SLOW));
	}
}

bool explain_captured_pauses(struct report *report)
{
	struct legs legs[CAPTURES_MAX] = {};
	struct suspect worst = {};
	u8 stuck = 0;
	size_t i;

	for (i = 0; i < report->capture_count; i++) {
		if (!report->captures[i].pause_source_count)
			continue;
		legs[i] = legs_collect(report, &report->captures[i]);
		stuck |= find_suspect(&worst, &report->captures[i], &legs[i]);
	}
	if (stuck)
		add_stuck(report, &worst, legs, stuck);
	array_for_each(each, report->findings, report->finding_count)
		if ((*each)->pause_source && !(*each)->caused_by)
			describe_pauses(*each, &legs[(*each)->capture - report->captures]);
	array_for_all(each, legs)
		free(each->all);
	return stuck;
}
