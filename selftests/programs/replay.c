// SPDX-License-Identifier: GPL-2.0
/*
 * replay FILE.pcap
 *
 * Runs the module's parser, ICRC and classifier over an Ethernet capture of one
 * connection, as seen by whoever sends its first request, and prints JSON.
 */
#include <err.h>
#include <pcap/pcap.h>

#include "core/meter.h"
#include "core/names.h"

#define ETH_HLEN 14
#define PATH_MTU 1024

static bool icrc_is_valid(const struct rf_packet *pkt, const u8 *ip)
{
	u32 stored;

	memcpy(&stored, ip + pkt->ip_len - RF_ICRC_LEN, sizeof(stored));
	return le32toh(stored) == rf_packet_icrc(pkt, ip);
}

int main(int argc, char **argv)
{
	char error[PCAP_ERRBUF_SIZE] = "usage: replay FILE.pcap";
	pcap_t *capture = argc == 2 ? pcap_open_offline(argv[1], error) : NULL;
	unsigned int packets = 0, bad_icrcs = 0;
	struct rf_addr requester = {};
	struct pcap_pkthdr *header;
	struct rf_meter meter = {};
	const u8 *frame;
	int cause;

	if (!capture)
		errx(1, "%s", error);
	rf_meter_restart(&meter, PATH_MTU);
	while (pcap_next_ex(capture, &header, &frame) == 1) {
		u64 now = header->ts.tv_sec * NSEC_PER_SEC + header->ts.tv_usec * NSEC_PER_USEC;
		struct rf_episode episode;
		struct rf_packet pkt;

		if (header->caplen < ETH_HLEN ||
		    !rf_packet_parse(&pkt, frame[12] << 8 | frame[13], frame + ETH_HLEN,
				     header->caplen - ETH_HLEN, header->len - ETH_HLEN))
			continue;
		packets++;
		if (header->caplen == header->len)
			bad_icrcs += !icrc_is_valid(&pkt, frame + ETH_HLEN + pkt.ip_offset);
		if (!rf_addr_is_set(&requester) && pkt.flags & RF_PKT_REQUEST)
			requester = pkt.src;
		if (rf_addr_equal(&pkt.src, &requester))
			rf_meter_sent(&meter, &pkt, now, &episode);
		else
			rf_meter_received(&meter, &pkt, now);
	}
	pcap_close(capture);

	printf("{\"packets\": %u, \"bad_icrcs\": %u, \"resent\": %llu", packets, bad_icrcs,
	       meter.counters[RDMAFAULT_C_RETRANSMITTED_PACKETS]);
	for (cause = 0; cause < __RDMAFAULT_CAUSE_COUNT; cause++)
		printf(", \"%s\": %llu", rf_cause_name(cause),
		       meter.counters[RDMAFAULT_C_RETRANSMITS + cause]);
	puts("}");
	return 0;
}
