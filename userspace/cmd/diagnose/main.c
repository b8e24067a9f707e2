// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "backend/backend.h"
#include "live/live.h"
#include "model/profile.h"
#include "output/output.h"
#include "replay/replay.h"
#include "source.h"
#include "util/loop.h"
#include "util/options.h"

#define DEFAULT_INTERVAL_NS (10 * NSEC_PER_SEC)

static struct outfile page = { &report_html_kind }, scenario = { &replay_scenario_kind };
static struct {
	u64 interval, timeout;
	const char *profile;
	bool has_timeout, all;
} args;

static const struct cli_option options[] = {
	{ "html", 0, "PAGE", "also write an HTML page with a plot of each connection; PAGE must be new, empty or an earlier page",
	  .text = &page.name },
	{ "scenario", 0, "FILE", "also write a scenario that replays the first finding; FILE must be new, empty or an earlier such scenario",
	  .text = &scenario.name },
	{ "all", 'a', NULL, "print every finding, not only the worst 10", .flag = &args.all },
	{ "timeout", 0, "CODE", "the QPs' timeout attribute, from 0 to 31 (14 is 67ms), for a capture without CM messages; by default it is estimated from the stalls",
	  .flag = &args.has_timeout, .number = &args.timeout, .max = TIMEOUT_MAX },
	{ "profile", 0, "NAME", "the hosts' NIC, such as connectx6, whose timers differ from the nominal ones; a live QP that has a profile keeps its own",
	  .text = &args.profile },
	{ "interval", 'i', "TIME", "watch this host for TIME (default 10s); Ctrl-C ends it early",
	  .time = &args.interval, .min = INTERVAL_MIN },
	{}
};

static void refuse_capture_name(const char *option, const char *what, const char *name)
{
	const char *suffix = name ? strrchr(name, '.') : NULL;

	if (suffix && !strncasecmp(suffix, ".pcap", strlen(".pcap")))
		die_usage("%s takes the name of the %s to write, but %s looks like a capture",
			  option, what, name);
}

/* The files are claimed before the options are checked, so that no old one survives an error. */
static void claim_outputs(int argc, char **argv)
{
	struct arguments inputs = options_peek(argc, argv);

	refuse_capture_name("--html", "page", page.name);
	refuse_capture_name("--scenario", "scenario", scenario.name);
	outfiles_claim(OUTFILES(&page, &scenario), inputs.words, inputs.count);
	free(inputs.words);
}

static void fill_report(struct report *report, struct arguments rest)
{
	report->wants_plots = page.name;
	report->assumed_timeout = args.has_timeout ? (int)args.timeout : NO_CODE;
	report->assumed_nic = profile_from_argument("--profile", args.profile ?: "none");
	if (rest.count && !(argument_starts_filter(*rest.words) && access(*rest.words, F_OK))) {
		if (args.interval)
			die_usage("--interval applies only to the live host, not to a capture or a log");
		report_from_files(report, rest.words, rest.count);
		return;
	}
	if (args.has_timeout)
		die_usage("--timeout applies only to a capture; the timeout of a live QP is read from the QP");
	backend_allow_host_alone();
	report_from_live(report, filter_from_words(rest.count, rest.words),
			 args.interval ?: DEFAULT_INTERVAL_NS);
}

static int run(int argc, char **argv)
{
	/* The report is never freed, because the process ends with this command. */
	static struct report report;

	claim_outputs(argc, argv);
	fill_report(&report, options_parse(argc, argv));
	report_add_overview(&report);
	report_explain(&report);
	if (json_output)
		report_print_json(&report);
	else
		report_print_text(&report, args.all);
	if (page.name)
		report_write_html(&report, page.buffer);
	if (page.name && !outfile_replace(&page))
		return STATUS_REFUSED;
	return replay_write(&report, &scenario);
}

const struct command command_diagnose = {
	.name = "diagnose",
	.run = run,
	.summary = "find why RDMA fails or stalls, from logs, captures or this host",
	.options = options,
	.print_more_help = findings_print_help,
	.help =
"Usage: rdmafault [-j] diagnose FILE... [--timeout CODE] [OPTION...]\n"
"       rdmafault [-j] diagnose [SELECTOR...] [--interval TIME] [OPTION...]\n"
"\n"
"Names the root cause of failed or stalled RDMA traffic. The verdict comes first.\n"
"Each finding has its evidence, says what to check or change, and has rules that\n"
"reproduce it. Where the evidence singles out a host or a NIC, that is the culprit.\n"
"Findings that are only effects are listed under their cause.\n"
"\n"
"FILE is a log, a capture, or a directory of them, and may be gzipped. '-' is\n"
"standard input. Give any number, in any order. Reading files needs neither the\n"
"module nor root.\n"
"\n"
"A log is the output of NCCL, UCX, Open MPI, libfabric, Mooncake, SPDK or perftest,\n"
"or a kernel's log or trace (NVMe-oF, NFS, iSER, SRP, mlx5). Give the logs of all\n"
"hosts together. If a line names no host, its file's or directory's name does.\n"
"\n"
"A capture holds RoCE or InfiniBand, in pcap or pcapng format. The files of a\n"
"rotated capture are read as one. With a capture from each end, it also says which\n"
"direction lost packets.\n"
"\n"
"Without FILE, it watches the QPs and ports of this host, and checks its set-up.\n"
"Selectors choose among the QPs, as they do for 'stat show'.\n",
	.help_end =
"Examples:\n"
"  rdmafault diagnose slurm-123.out\n"
"  dmesg | rdmafault diagnose -\n"
"  rdmafault diagnose logs/ --scenario incident.scenario\n"
"  tcpdump -i eth0 -s 128 -w stall.pcap udp port 4791\n"
"  rdmafault diagnose stall.pcap --html stall.html\n"
"  rdmafault diagnose client.pcap* server.pcap*\n"
"  rdmafault diagnose owner nvme_rdma --interval 1m\n"
"\n"
"The exit status is 0 with or without findings. It is 1 if FILE is neither a log\n"
"nor a capture of RDMA traffic, and 3 if --scenario has nothing to replay.\n",
};
