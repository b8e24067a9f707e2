// SPDX-License-Identifier: GPL-2.0
/* The names and labels of the metrics are a contract, which Documentation/monitoring.md states. */
#include <fnmatch.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/backend.h"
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

struct series {
	const struct qp_record *counts;
	char *labels;
};

struct series_list {
	const char *prefix;
	struct series *series;
	size_t count;
};

/* Samples go to this metric. Its HELP and TYPE lines are printed with its first sample. */
static struct {
	char name[96];
	const char *type;
	const char *help;
} metric;

static void metric_begin(const char *type, const char *help, const char *name)
{
	metric.type = type;
	metric.help = help;
	snprintf(metric.name, sizeof(metric.name), "%s", name);
}

/* @format gives what follows the metric's name. */
static __printf(1, 2) void sample(const char *format, ...)
{
	va_list args;

	if (metric.help)
		fprintf(export.file.buffer, "# HELP rdmafault_%s %s.\n# TYPE rdmafault_%s %s\n",
			metric.name, metric.help, metric.name, metric.type);
	metric.help = NULL;
	fprintf(export.file.buffer, "rdmafault_%s", metric.name);
	va_start(args, format);
	vfprintf(export.file.buffer, format, args);
	va_end(args);
	fputc('\n', export.file.buffer);
}

static const char *seconds(u64 ns)
{
	return temp_format("%llu.%09llu", ns / NSEC_PER_SEC, ns % NSEC_PER_SEC);
}

/* The format allows control characters, but a terminal may be reading: they become \xNN. */
static void put_label(FILE *out, const char *name, const char *text)
{
	const u8 *c;

	if (!text)
		return;
	fprintf(out, "%s%s=\"", ftell(out) ? "," : "", name);
	for (c = (u8 *)text; *c; c++)
		if (*c == '"' || *c == '\\' || *c == '\n')
			fprintf(out, "\\%c", *c == '\n' ? 'n' : *c);
		else if (*c == 0xc2 && c[1] < 0xa0)
			fprintf(out, "\\\\x%02x", *++c);
		else if (*c < ' ' || *c == 0x7f)
			fprintf(out, "\\\\x%02x", *c);
		else
			fputc(*c, out);
	fputc('"', out);
}

/* JSON has made the values valid UTF-8. This puts @object. */
static char *labels_from(json_object *object)
{
	char *labels;
	size_t len;
	FILE *out = checked(open_memstream(&labels, &len));

	json_object_object_foreach(object, key, value)
		put_label(out, key, json_object_get_string(value));
	fclose(out);
	json_object_put(object);
	return labels;
}

static char *labels_of(const struct qp_record *qp, enum qp_output output)
{
	return labels_from(qp_add_json(checked(json_object_new_object()), qp, output));
}

static void add_series(struct series_list *list, const struct qp_record *counts, char *labels)
{
	*array_append(list->series, list->count) = (struct series){ counts, labels };
}

static void print_counter(const struct series *series, int counter)
{
	const struct rf_counter_info *info = &rf_counter_info[counter];
	const struct qp_record *qp = series->counts;
	bool of_packets = rf_counter_is_wire(counter);
	u64 value = qp->counters.value[counter];
	char more[128];
	struct rf_text text = rf_text_in(more, sizeof(more));

	/* A QP has no series for the counts that it shares, or for statuses that it never had. */
	if (!qp->measured[counter] ||
	    (qp->id && (qp_figure_scope(qp, counter) != SCOPE_QP ||
			(!of_packets && rf_counter_is_sparse(counter) && !value))))
		return;
	if (of_packets)
		rf_text_add(&text, ",source=\"%s\"", qp->from_driver ? "driver" : "wire");
	if (info->label)
		rf_text_add(&text, ",%s=\"%s\"", info->label, rf_counter_name(counter));
	if (info->is_time)
		sample("{%s%s} %s", series->labels, more, seconds(value));
	else
		sample("{%s%s} %llu", series->labels, more, value);
}

static void print_series(struct series_list *list)
{
	int id, i;

	rf_for_each_counter(id) {
		const struct rf_counter_info *info = &rf_counter_info[id];

		if (id != info->first || info->may_decrease)
			continue;
		metric_begin("counter", info->help,
			     temp_format("%s%s_total", list->prefix, info->metric ?: info->name));
		array_for_each(series, list->series, list->count)
			for (i = 0; i < info->count; i++)
				print_counter(series, id + i);
	}
	for (i = 0; i < DRIVER_COUNTERS; i++) {
		metric_begin("counter", driver_counters[i].meaning,
			     temp_format("%sdriver_%s_total", list->prefix,
					 driver_counters[i].name));
		array_for_each(series, list->series, list->count)
			if (series->counts->driver.measured[i] &&
			    (!series->counts->id ||
			     qp_figure_scope(series->counts, FIRST_DRIVER_FIGURE + i) == SCOPE_QP))
				sample("{%s} %llu", series->labels,
				       series->counts->driver.value[i]);
	}
}

/* There is one bucket for each power of two. The module's last bucket has no upper bound. */
static void print_rtt(const struct link_totals *link, const char *labels)
{
	u64 samples = 0;
	u32 i;

	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++) {
		if (i && !(i % RF_RTT_STEPS))
			sample("_bucket{%s,le=\"%s\"} %llu", labels,
			       seconds(rf_rtt_bucket_start(i)), samples);
		samples += link->rtt_buckets[i];
	}
	sample("_bucket{%s,le=\"+Inf\"} %llu", labels, samples);
	sample("_sum{%s} %s", labels, seconds(link->rtt_sum));
	sample("_count{%s} %llu", labels, samples);
}

static void print_links(bool loaded)
{
	struct series_list list = { .prefix = "" };
	struct qp_list ports = {};
	struct totals_list totals = {};

	driver_list_ports(&ports);
	/* With no port either there is nothing to export, and asking the module says why. */
	if (loaded || !ports.set_count)
		totals = totals_fetch();
	metric_begin("histogram", "Time from a request to its ACK", "ack_rtt_seconds");
	array_for_each(link, totals.links, totals.count) {
		char *labels = labels_of(&link->counts, QP_LINK_LABELS);

		if (link->netns)
			labels = format_string("%s,netns=\"%u\"", temp_text(labels), link->netns);
		add_series(&list, &link->counts, labels);
		if (link->counts.measured[RDMAFAULT_C_RETRANSMITS])
			print_rtt(link, labels);
	}
	array_for_each(set, ports.sets, ports.set_count)
		add_series(&list, set, labels_of(set, QP_PORT_LABELS));
	print_series(&list);
}

static const char *pfc_labels(const struct pfc_record *record)
{
	return temp_text(labels_from(pfc_add_place(checked(json_object_new_object()), record)));
}

static void print_pfc(void)
{
	struct pfc_list list = pfc_fetch(NULL);

	for_each_pfc_counter(id) {
		metric_begin("counter", pfc_counters[id].help, pfc_counters[id].metric);
		for_each_pfc(record, &list)
			sample("{%s} %s", pfc_labels(record), id == RDMAFAULT_PFC_PAUSED_NS ?
			       seconds(record->unreset[id]) :
			       temp_format("%llu", record->unreset[id]));
	}
	metric_begin("gauge", "Whether the netdev obeys a pause of this priority now", "pfc_paused");
	for_each_pfc(record, &list)
		sample("{%s} %d", pfc_labels(record), record->paused);
}

struct link_health {
	const struct qp_record *any;	/* one of the link's QPs */
	char *labels;
	size_t failed;
	size_t stalled;
	u64 longest_stall;
	bool stall_measured;
};

static struct link_health *health_of(struct link_health *links, size_t *count,
				     const struct qp_record *qp)
{
	size_t i;

	for (i = 0; i < *count && strcmp(links[i].any->link, qp->link) != 0; i++)
		;
	if (i == *count)
		links[(*count)++] = (struct link_health){ qp, labels_of(qp, QP_LINK_LABELS) };
	return &links[i];
}

static void print_health(void)
{
	struct qp_list qps = qps_fetch(NULL);
	struct link_health *links = checked(calloc(qps.count + 1, sizeof(*links)));
	size_t count = 0;

	for_each_qp(qp, &qps) {
		struct link_health *link;

		if (qp->closed)
			continue;
		link = health_of(links, &count, qp);
		link->failed += qp->failed;
		link->stalled += qp_is_stalled(qp);
		link->longest_stall = max(link->longest_stall, qp->stalled_ns);
		link->stall_measured |= qp->stall_measured || !qp->no_wire;
	}
	metric_begin("gauge", "QPs that have failed, and are not yet destroyed", "failed_qps");
	array_for_each(link, links, count)
		if (!link->any->in_line)
			sample("{%s} %zu", link->labels, link->failed);
	metric_begin("gauge", "QPs with work outstanding and no progress for a second",
		     "stalled_qps");
	array_for_each(link, links, count)
		if (link->stall_measured)
			sample("{%s} %zu", link->labels, link->stalled);
	metric_begin("gauge", "The longest current wait of any QP for progress", "stall_seconds");
	array_for_each(link, links, count)
		if (link->stall_measured)
			sample("{%s} %s", link->labels, seconds(link->longest_stall));
}

static void print_qps(const char *filter, size_t max_qps)
{
	struct series_list list = { .prefix = "qp_" };
	struct qp_list qps = qps_fetch(filter);
	size_t i;

	metric_begin("gauge", "The identity of a QP; always 1", "qp_info");
	/* Live QPs come first, from the oldest, and then closed QPs, from the newest. */
	for (i = 0; i < 2 * qps.count && list.count < max_qps; i++) {
		bool closed = i >= qps.count;
		const struct qp_record *qp = &qps.qps[closed ? 2 * qps.count - 1 - i : i];

		if (qp->closed != closed)
			continue;
		add_series(&list, qp, labels_of(qp, QP_SERIES_LABELS));
		sample("{%s} 1", temp_text(labels_of(qp, QP_INFO_LABELS)));
	}
	metric_begin("gauge", "QPs that --max-qps left out", "omitted_qps");
	sample(" %zu", qps.count - list.count);
	print_series(&list);
}

static void print_limits(void)
{
	json_object *limits = limits_fetch();

	metric_begin("counter", "Times that a limit of the module was reached", "limit_hits_total");
	for_each_element(limit, i, limits)
		sample("{limit=\"%s\"} %llu", string_member(limit, "name"),
		       number_member(limit, "hits"));
}

/* Nothing is freed here, because each later round runs in a child that then exits. */
static void export_once(void)
{
	bool loaded = module_is_loaded();
	struct rule_list rules;

	metric_begin("gauge", "Whether the module is loaded", "module_loaded");
	sample(" %d", loaded);
	print_links(loaded);
	rules = rules_fetch(0, U32_MAX);
	metric_begin("gauge", "Rules that can still fire, or that still hold something",
		     "active_rules");
	sample(" %zu", rules_count_active(&rules));
	/* Without the module, the library's QPs are listed if any job has it. */
	if (loaded || backend_is_available())
		print_health();
	if (loaded) {
		print_pfc();
		print_limits();
	}
	if (loaded && export.filter)
		print_qps(export.filter, export.max_qps);
	if (!outfile_replace(&export.file))
		exit(STATUS_REFUSED);
}

/* Each round runs in a child, so that a failure, such as an unloaded module, ends only that one. */
static void export_repeatedly(void)
{
	u64 deadline = monotonic_ns() + export.interval;

	module_disconnect();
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
