// SPDX-License-Identifier: GPL-2.0
/* How fast core/ does, on this machine's own CPU, what it does for each packet in line. */
#include <err.h>
#include <stdlib.h>
#include <time.h>

#include "core/packet/pair.h"
#include "core/rule/rule.h"
#include "core/packet/psn.h"

#define ROUNDS 20000000
#define CONNECTIONS 1024
#define HEADERS_LEN (RF_IPV4_LEN + RF_UDP_LEN + RF_BTH_LEN)
#define PACKET_LEN (HEADERS_LEN + RF_AETH_LEN + RF_ICRC_LEN)
#define OPCODE_SEND_ONLY 4

struct connection {
	struct rf_end ends[2];		/* the requester, the responder */
	struct rf_retx_tracker meters[2];
	struct rf_trigger_state states[2];
	struct rf_psn_state stream;
};

static const char rule_text[] = "netdev eth0 drop prob 0% seed 1";
static struct connection connections[CONNECTIONS];
static struct rf_trigger_shared shared;
static struct rf_rule rule;

/* A SEND of four bytes from side 0, or its ACK from side 1. */
static void forward(struct connection *connection, int side, u32 psn, u64 now)
{
	static const struct rf_qp_info subject = { .type = RDMAFAULT_QPT_RC, .in_line = true };
	static u8 ip[PACKET_LEN] = {
		0x45, [3] = PACKET_LEN, [9] = IPPROTO_UDP, [22] = RF_ROCE_PORT >> 8,
		RF_ROCE_PORT & 0xff, 0, PACKET_LEN - RF_IPV4_LEN
	};
	u32 last_word = htonl(1U << 31 | psn);
	struct rf_episode episode;
	struct rf_packet pkt;
	struct rf_item item = { .packet = &pkt, .dir = RDMAFAULT_DIR_RX };

	ip[HEADERS_LEN - RF_BTH_LEN] = side ? RF_OPCODE_ACK : OPCODE_SEND_ONLY;
	memcpy(ip + HEADERS_LEN - sizeof(last_word), &last_word, sizeof(last_word));
	if (!rf_packet_parse(&pkt, RF_ETH_IPV4, ip, sizeof(ip), sizeof(ip)) ||
	    rf_end_sent(&connection->ends[side], &pkt, now, &episode))
		errx(1, "the packet was misread");
	item.kinds = pkt.kinds;
	item.round = rf_psn_track(&connection->stream, &pkt, RF_MTU_MAX);
	if (!rf_rule_matches(&rule, &subject, RF_AT_PACKET, &item) ||
	    !rf_trigger_armed_for(&rule.triggers, &shared, now) ||
	    rf_trigger_fires(&rule.triggers, &shared, &connection->states[side]))
		errx(1, "the rule must match, and not fire");
	if (!side)
		rf_psn_forwarded(&connection->stream, &pkt, RF_MTU_MAX);
	rf_end_delivered(&connection->ends[side], &pkt, now);
}

int main(void)
{
	const struct rf_end_key key = {};
	struct connection *each;
	struct rf_error error;
	clock_t began;
	u32 round;
	int side;

	if (!rf_rule_parse(&rule, rule_text, strlen(rule_text), &error))
		errx(1, "%s", error.text);
	for (each = connections; each < connections + CONNECTIONS; each++) {
		for (side = 0; side < 2; side++)
			rf_end_init(&each->ends[side], &key, &each->meters[side]);
		rf_ends_pair(&each->ends[0], &each->ends[1], NULL);
	}

	began = clock();
	for (round = 0; round < ROUNDS; round++)
		for (side = 0; side < 2; side++)
			forward(&connections[round % CONNECTIONS], side, round / CONNECTIONS,
				round + 1);
	printf("Natively, core/ parses, counts and matches %.0f million packets a second on one CPU.\n",
	       2.0 * ROUNDS * CLOCKS_PER_SEC / (double)(clock() - began) / 1e6);
	return 0;
}
