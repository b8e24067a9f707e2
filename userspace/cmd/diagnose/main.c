// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <unistd.h>

#include "backend/backend.h"
#include "report.h"
#include "util/loop.h"

#define DEFAULT_INTERVAL_NS (10 * NSEC_PER_SEC)
#define DEFAULT_FINDINGS 10

struct request {
	char **paths;
	size_t path_count;
	char *filter;
	u64 interval;
	size_t findings_max;
	int timeout;
};

static int parse_timeout(const char *text)
{
	u64 code = parse_count_argument("--timeout", text, 0);

	if (code > TIMEOUT_MAX)
		die_usage("--timeout is the QPs' attribute, a code from 0 to 31: 14 stands for 67ms");
	return (int)code;
}

static const struct option options[] = {
	{ "html", required_argument, NULL, 'H' },
	{ "all", no_argument, NULL, 'a' },
	{ "timeout", required_argument, NULL, 't' },
	{ "interval", required_argument, NULL, 'i' },
	{}
};

/* This pass over the arguments ignores mistakes, so that no earlier page outlasts one. */
static void claim_page(struct outfile *page, int argc, char **argv)
{
	char **inputs = checked(calloc(argc, sizeof(*inputs)));
	const char *suffix;
	size_t count = 0;
	int option;

	while ((option = getopt_long(argc, argv, "-:ai:", options, NULL)) != -1)
		if (option == 'H')
			page->name = optarg;
		else if (option == 1)
			inputs[count++] = optarg;
	while (optind < argc)
		inputs[count++] = argv[optind++];
	optind = 0;
	suffix = page->name ? strrchr(page->name, '.') : NULL;
	if (suffix && !strncasecmp(suffix, ".pcap", strlen(".pcap")))
		die_usage("--html names the page to write, and %s looks like a capture",
			  page->name);
	outfiles_claim(OUTFILES(page), inputs, count);
	free(inputs);
}

static struct request parse_request(int argc, char **argv)
{
	struct request request = { .findings_max = DEFAULT_FINDINGS, .timeout = NO_CODE };
	int option;

	while ((option = getopt_long(argc, argv, ":ai:", options, NULL)) != -1) {
		if (option == 'a')
			request.findings_max = SIZE_MAX;
		else if (option == 't')
			request.timeout = parse_timeout(optarg);
		else if (option == 'i')
			request.interval = parse_interval(optarg);
		else if (option != 'H')
			die_bad_option(option, argv);
	}
	if (optind == argc || (starts_filter(argv[optind]) && access(argv[optind], F_OK))) {
		if (request.timeout != NO_CODE)
			die_usage("--timeout is for a capture; live QPs tell their own");
		request.filter = filter_from_words(argc - optind, argv + optind);
		return request;
	}
	request.paths = argv + optind;
	request.path_count = argc - optind;
	if (request.interval)
		die_usage("--interval is for the live machine, not for a capture");
	return request;
}

static int run(int argc, char **argv)
{
	/* It lasts as long as the process. */
	static struct report report;
	struct outfile page = { &page_kind };
	struct request request;
	bool written = true;

	claim_page(&page, argc, argv);
	request = parse_request(argc, argv);
	report.wants_plots = page.name;
	report.assumed_timeout = request.timeout;
	if (request.path_count)
		captures_read(&report, request.paths, request.path_count);
	else
		live_observe(&report, request.filter, request.interval ?: DEFAULT_INTERVAL_NS);
	free(request.filter);

	findings_make(&report);
	if (json_output)
		diagnosis_print_json(&report);
	else
		diagnosis_print(&report, request.findings_max);
	if (page.name) {
		report_write_html(&report, page.buffer);
		written = outfile_replace(&page);
	}
	outfile_close(&page);
	return written ? 0 : STATUS_REFUSED;
}

const struct command command_diagnose = {
	.name = "diagnose",
	.run = run,
	.summary = "say why traffic stalls, from a capture or on this machine",
	.help =
"Usage: rdmafault [-j] diagnose FILE... [--timeout CODE] [--html PAGE] [--all]\n"
"       rdmafault [-j] diagnose [SELECTOR...] [--interval TIME] [--html PAGE] [--all]\n"
"\n"
"Finds each retransmission's cause, and prints findings ranked by time lost, each with\n"
"its evidence and what to check or change.\n"
"\n"
"FILE is pcap or pcapng, gzipped or not, of RoCE or InfiniBand; - is standard input.\n"
"It needs no module and no root. Give any number of files, in any order: the parts\n"
"of a rotated capture are read as one. With a capture from each end, it also says\n"
"which direction lost the packets. With no file, it watches this machine's QPs, or\n"
"those that the selectors choose, as for 'stat show'.\n"
"\n"
"  --html PAGE              also write a page with a plot of each connection; it\n"
"                           replaces only an empty file or an earlier page\n"
"  -a, --all                print every finding, not the worst 10\n"
"  --timeout CODE           the QPs' ACK timeout (14 is 67ms), if the capture lacks the\n"
"                           CM's messages; without it, the stalls give an estimate\n"
"  -i, --interval TIME      watch this long (default 10s); Ctrl-C ends it early\n"
"\n"
"Examples:\n"
"  tcpdump -i eth0 -s 128 -w stall.pcap udp port 4791\n"
"  rdmafault diagnose stall.pcap --html stall.html\n"
"  rdmafault diagnose client.pcap* server.pcap*\n"
"  rdmafault diagnose owner nvme_rdma --interval 1m\n"
"\n"
"The exit status is 0 whatever it finds; 1 if FILE is no capture, or holds no RDMA.\n",
};
