// SPDX-License-Identifier: GPL-2.0
#include <fnmatch.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/backend.h"
#include "metrics.h"
#include "util/loop.h"
#include "util/options.h"
#include "util/outfile.h"

/* The collector must never find half a file, and it runs as a user of its own. */
static const struct outfile_kind metrics_kind = {
	.name = "a file of rdmafault's metrics",
	.pattern = "^# HELP rdmafault_",
	.mode = 0644,
	.is_polled = true,
};

static struct {
	struct outfile file;
	bool per_qp;
	char *filter;		/* NULL without --per-qp */
	u64 max_qps;
	u64 interval;
} export = { .file.kind = &metrics_kind };

static const struct cli_option options[] = {
	{ "interval", 'i', "TIME", "rewrite FILE at this interval until interrupted",
	  .time = &export.interval, .min = INTERVAL_MIN },
	{ "per-qp", 0, NULL, "add series for each QP, or for the QPs that the selectors choose",
	  .flag = &export.per_qp },
	{ "max-qps", 0, "N", "export at most N QPs, live ones first (default 1000)",
	  .number = &export.max_qps, .min = 1 },
	{}
};

static void export_once(void)
{
	metrics_print(export.file.buffer, export.filter, export.max_qps);
	if (!outfile_replace(&export.file))
		exit(STATUS_REFUSED);
}

/* Each round runs in a child, so that a failure, such as an unloaded module, ends only that one. */
static void export_repeatedly(void)
{
	u64 deadline = monotonic_ns() + export.interval;

	backend_disconnect();
	while (loop_wait(-1, deadline) != WAKE_STOP) {
		pid_t child = fork();

		if (!child) {
			export_once();
			exit(0);
		}
		if (child < 0)
			warning("cannot fork: %s", strerror(errno));
		else
			waitpid(child, NULL, 0);
		deadline = loop_next(deadline, export.interval);
	}
}

static void parse_arguments(int argc, char **argv)
{
	struct arguments rest = options_parse(argc, argv);
	const char *file = "-";

	if (json_output)
		die_usage("export writes Prometheus's format; for JSON use 'rdmafault -j stat show'");
	if (rest.count && !argument_starts_filter(*rest.words)) {
		file = *rest.words++;
		rest.count--;
	}
	if (!export.per_qp && (rest.count || export.max_qps))
		die_usage("export takes one file; it takes selectors and --max-qps only with --per-qp");
	if (export.per_qp)
		export.filter = filter_from_words(rest.count, rest.words);
	export.file.name = strcmp(file, "-") ? file : OUTFILE_STDOUT;
	outfiles_claim(OUTFILES(&export.file), NULL, 0);
	if (export.interval && !export.file.path)
		die_usage("--interval needs a file to replace");
	if (export.file.path && fnmatch("*.prom", file, 0))
		warning("warning: node_exporter reads only files whose names end in .prom");
	export.max_qps = export.max_qps ?: 1000;
}

static int run(int argc, char **argv)
{
	parse_arguments(argc, argv);
	if (export.interval)
		loop_begin();
	export_once();
	if (export.interval)
		export_repeatedly();
	outfile_close(&export.file);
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
"FILE. FILE is replaced atomically, as node_exporter's textfile collector requires.\n"
"The counters do not decrease when a QP closes or after 'stat reset'. The label\n"
"'source' is 'wire' for counts from the packets and 'driver' for the driver's own\n"
"counts; a Soft-RoCE link has both. Without the module, only the driver's counts are\n"
"written. The selectors are those of 'stat show'.\n",
	.options = options,
	.help_end =
"Example:\n"
"  rdmafault export /var/lib/prometheus/node-exporter/rdmafault.prom --interval 15s\n",
};
