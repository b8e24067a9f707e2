// SPDX-License-Identifier: GPL-2.0
#include "core/packet/pair.h"
#include "test.h"

#define CANDIDATES 5
#define RESPONDERS 3
#define ROUNDS 300
#define STEPS 400

/* The requesters and responders between two addresses. They are never paired. */
struct hosts {
	struct rnd_state random;
	atomic64_t changes;
	struct rf_retx_tracker trackers[CANDIDATES];
	struct rf_end ends[CANDIDATES];
	u32 request_psns[CANDIDATES];
	u16 request_ports[CANDIDATES];
	struct rf_pair_miss misses[RESPONDERS];
	u32 response_psns[RESPONDERS];
	u16 response_ports[RESPONDERS];
	u32 repeats[2];		/* The index is whether any candidate fitted. */
};

static u32 below(struct hosts *hosts, u32 bound)
{
	return rf_test_below(&hosts->random, bound);
}

/* QPNs are in the same range, so these ports give every score. */
static u16 any_port(struct hosts *hosts)
{
	return 0xc001 + below(hosts, 4);
}

/* Most PSNs are close together. Some are half of the PSN space away, where comparisons turn. */
static u32 first_psn(struct hosts *hosts)
{
	return rf_psn_add(below(hosts, 4) ? 0 : 0x800000, (s32)below(hosts, 40) - 20);
}

static void renew(struct hosts *hosts, u32 i)
{
	struct rf_end_key key = { .qpn = i + 1, .type = RDMAFAULT_QPT_RC };

	memset(&hosts->trackers[i], 0, sizeof(hosts->trackers[i]));
	rf_end_init(&hosts->ends[i], &key, &hosts->trackers[i]);
	hosts->ends[i].changes = &hosts->changes;
	hosts->request_psns[i] = first_psn(hosts);
	hosts->request_ports[i] = any_port(hosts);
}

static u32 next_psn(struct hosts *hosts, u32 *psn)
{
	*psn = rf_psn_add(*psn, below(hosts, 30) ? 1 : -3);
	return *psn;
}

static void request(struct hosts *hosts, u32 i)
{
	struct rf_packet pkt = rf_test_packet(below(hosts, 20) ? OP_SEND : OP_READ,
					      next_psn(hosts, &hosts->request_psns[i]), 1);
	struct rf_episode episode;

	if (!below(hosts, 100))
		hosts->request_ports[i] = any_port(hosts);
	pkt.src_port = hosts->request_ports[i];
	rf_end_sent(&hosts->ends[i], &pkt, 1, &episode);
}

static struct rf_pairing score_some(struct hosts *hosts, const struct rf_packet *pkt, u32 mask)
{
	struct rf_pairing pairing = { .response = pkt, .settled = true };
	u32 i;

	for (i = 0; i < CANDIDATES; i++)
		if (mask & BIT(i))
			rf_pairing_score(&pairing, &hosts->ends[i]);
	return pairing;
}

static void respond(struct kunit *test, struct hosts *hosts, u32 n)
{
	struct rf_packet pkt = rf_test_packet(OP_ACK, next_psn(hosts, &hosts->response_psns[n]),
					      below(hosts, 50) ? 0 : RF_SYNDROME_NAK);
	u64 changes = atomic64_read(&hosts->changes);
	struct rf_pair_miss *miss = &hosts->misses[n];
	struct rf_pairing some, all;
	bool repeats, ambiguous;
	u32 i;

	if (!below(hosts, 100))
		hosts->response_ports[n] = any_port(hosts);
	pkt.src_port = hosts->response_ports[n];
	pkt.dest_qpn = n + 1;
	some = score_some(hosts, &pkt, below(hosts, BIT(CANDIDATES)));
	all = score_some(hosts, &pkt, U32_MAX);
	repeats = rf_pair_miss_covers(miss, &pkt, changes) && rf_pair_miss_repeats(miss, &some);
	hosts->repeats[!!all.best] += repeats;
	if (rf_pairing_best(&all)) {
		KUNIT_ASSERT_FALSE(test, repeats);
		return;
	}
	if (!repeats)
		rf_pair_miss_init(miss, &all, changes);
	for (i = 0; i < CANDIDATES; i++) {
		ambiguous = hosts->trackers[i].requester.ambiguous;
		rf_pairing_note_ambiguous(&all, &hosts->ends[i]);
		if (repeats)
			KUNIT_ASSERT_EQ(test, hosts->trackers[i].requester.ambiguous, ambiguous);
		else
			rf_pair_miss_watch(miss, &pkt, &hosts->ends[i]);
	}
}

static void a_miss_repeats_only_if_all_candidates_would_change_nothing(struct kunit *test)
{
	struct hosts *hosts = kunit_kzalloc(test, sizeof(*hosts), GFP_KERNEL);
	u32 round, i;

	KUNIT_ASSERT_NOT_NULL(test, hosts);
	rf_test_seed(test, &hosts->random);
	for (round = 0; round < ROUNDS; round++) {
		for (i = 0; i < CANDIDATES; i++)
			renew(hosts, i);
		for (i = 0; i < RESPONDERS; i++) {
			hosts->response_psns[i] = first_psn(hosts);
			hosts->response_ports[i] = any_port(hosts);
		}
		for (i = 0; i < STEPS; i++) {
			if (!below(hosts, 100))
				renew(hosts, below(hosts, CANDIDATES));
			else if (below(hosts, CANDIDATES + RESPONDERS) < CANDIDATES)
				request(hosts, below(hosts, CANDIDATES));
			else
				respond(test, hosts, below(hosts, RESPONDERS));
		}
	}
	KUNIT_EXPECT_TRUE(test, hosts->repeats[false] > ROUNDS && hosts->repeats[true] > ROUNDS);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(a_miss_repeats_only_if_all_candidates_would_change_nothing),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_pair", .test_cases = cases };

kunit_test_suite(suite);
