// SPDX-License-Identifier: GPL-2.0
#include <fnmatch.h>
#include <getopt.h>
#include <sys/wait.h>
#include <unistd.h>

#include "metrics.h"
#include "util/loop.h"
#include "backend/netlink.h"
#include "util/outfile.h"

struct export {
	struct outfile file;
	char *filter;		/* NULL without --per-qp */
	u64 max_qps;
	u64 interval;
};

/* The collector must never find half a file, and it runs as a user of its own. */
static const struct outfile_kind metrics_kind = {
	.name = "a file of rdmafault's metrics",
	.pattern = "^# HELP rdmafault_",
	.mode = 0644,
	.is_polled = true,
};

static void export_once(struct export *export)
{
	metrics_print(export->file.buffer, export->filter, export->max_qps);
	if (!outfile_replace(&export->file))
		exit(STATUS_REFUSED);
}

/* Each round in a child: one that fails, as when the module is unloaded, does not end the rest. */
static void export_repeatedly(struct export *export)
{
	u64 deadline = monotonic_ns() + export->interval;

	netlink_disconnect();
	while (loop_wait(-1, deadline) != WAKE_STOP) {
		pid_t child = fork();

		if (!child) {
			export_once(export);
			exit(0);
		}
		if (child < 0)
			warning("cannot fork: %s", strerror(errno));
		else
			waitpid(child, NULL, 0);
		deadline = loop_next(deadline, export->interval);
	}
}

static void parse_arguments(struct export *export, int argc, char **argv)
{
	static const struct option options[] = {
		{ "per-qp", no_argument, NULL, 'q' },
		{ "max-qps", required_argument, NULL, 'm' },
		{ "interval", required_argument, NULL, 'i' },
		{}
	};
	const char *file = "-";
	bool per_qp = false;
	int option;

	while ((option = getopt_long(argc, argv, ":i:", options, NULL)) != -1)
		if (option == 'q')
			per_qp = true;
		else if (option == 'm')
			export->max_qps = parse_count_argument("--max-qps", optarg, 1);
		else if (option == 'i')
			export->interval = parse_interval(optarg);
		else
			die_bad_option(option, argv);
	if (json_output)
		die_usage("export writes Prometheus's format; for JSON use 'rdmafault -j stat show'");
	if (optind < argc && !starts_filter(argv[optind]))
		file = argv[optind++];
	if (!per_qp && (optind < argc || export->max_qps))
		die_usage("export takes one file, and selectors and --max-qps only with --per-qp");
	if (per_qp)
		export->filter = filter_from_words(argc - optind, argv + optind);
	export->file.name = strcmp(file, "-") ? file : OUTFILE_STDOUT;
	outfiles_claim(OUTFILES(&export->file), NULL, 0);
	if (export->interval && !export->file.path)
		die_usage("--interval needs a file to replace");
	if (export->file.path && fnmatch("*.prom", file, 0))
		warning("warning: node_exporter reads only files whose names end in .prom");
	export->max_qps = export->max_qps ?: 1000;
}

static int run(int argc, char **argv)
{
	struct export export = { .file.kind = &metrics_kind };

	parse_arguments(&export, argc, argv);
	if (export.interval)
		loop_begin();
	export_once(&export);
	if (export.interval)
		export_repeatedly(&export);
	outfile_close(&export.file);
	free(export.filter);
	return 0;
}

const struct command command_export = {
	.name = "export",
	.run = run,
	.summary = "write the counters for Prometheus",
	.help =
"Usage: rdmafault export [FILE] [--interval TIME] [--per-qp [SELECTOR...] [--max-qps N]]\n"
"\n"
"Writes each link's counters in Prometheus's text format, to standard output or to\n"
"FILE, which is replaced in one step, as node_exporter's textfile collector needs.\n"
"They do not go down when a QP closes or 'stat reset' is run. The label 'source' is\n"
"'wire' for counts from the packets and 'driver' for the driver's own; a Soft-RoCE\n"
"link has both. Without the module, only the driver's are written.\n"
"\n"
"  -i, --interval TIME   write it again and again, until interrupted\n"
"  --per-qp              add series for each QP, or for those that the selectors of\n"
"                        'stat show' choose\n"
"  --max-qps N           for no more than N of them, live ones first (default 1000)\n"
"\n"
"Example:\n"
"  rdmafault export /var/lib/prometheus/node-exporter/rdmafault.prom --interval 15s\n",
};
