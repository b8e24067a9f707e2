// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <fnmatch.h>
#include <getopt.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "export/metrics.h"
#include "loop.h"
#include "netlink.h"

struct export {
	char *path;		/* NULL for standard output */
	char *filter;		/* NULL without --per-qp */
	u64 max_qps;
	u64 interval;
};

/* A rename would replace a link and not its target, and would replace a device too. */
static char *replaceable_path(const char *name)
{
	char *path = realpath(name, NULL) ?: checked(strdup(name));
	struct stat status;

	if (!lstat(path, &status) && !S_ISREG(status.st_mode))
		die_usage("'%s' is not a regular file, so it cannot be replaced; name one, such as FOLDER/rdmafault.prom",
			  name);
	if (fnmatch("*.prom", name, 0))
		warning("warning: node_exporter reads only files whose names end in .prom");
	return path;
}

/* The collector must never find half a file, and it runs as a user of its own. */
static void replace(const char *path, const char *text)
{
	char *temporary = format_string("%s.XXXXXX", path);
	int fd = mkostemp(temporary, O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

	if (!file || fchmod(fd, 0644) || fputs(text, file) < 0 || fclose(file) ||
	    rename(temporary, path)) {
		int err = errno;

		if (fd >= 0)
			unlink(temporary);
		die(STATUS_REFUSED, "cannot write %s: %s", path, strerror(err));
	}
	free(temporary);
}

static void export_once(const struct export *export)
{
	char *text;
	size_t len;
	FILE *out = checked(open_memstream(&text, &len));

	metrics_print(out, export->filter, export->max_qps);
	checked(fclose(out) ? NULL : text);
	if (export->path)
		replace(export->path, text);
	else
		fputs(text, stdout);
	free(text);
}

/* Each round in a child: one that fails, as when the module is unloaded, does not end the rest. */
static void export_repeatedly(const struct export *export)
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
	if (export->interval && !strcmp(file, "-"))
		die_usage("--interval needs a file to replace");
	if (per_qp)
		export->filter = filter_from_words(argc - optind, argv + optind);
	if (strcmp(file, "-") != 0)
		export->path = replaceable_path(file);
	export->max_qps = export->max_qps ?: 1000;
}

static int run(int argc, char **argv)
{
	struct export export = {};

	parse_arguments(&export, argc, argv);
	/* Also for one round: a signal then leaves no temporary file. */
	if (export.path)
		loop_begin();
	export_once(&export);
	if (export.interval)
		export_repeatedly(&export);
	free(export.path);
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
