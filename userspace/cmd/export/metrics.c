// SPDX-License-Identifier: GPL-2.0
/* The metrics. Their names and labels are a contract: Documentation/monitoring.md. */
#include "backend/backend.h"
#include "core/counters.h"
#include "metrics.h"

/* Counts, and the labels that say whose they are. */
struct series {
	const struct qp_record *counts;
	char *labels;
};

struct series_list {
	const char *prefix;
	struct series *series;
	size_t count;
};

/* A metric's heading waits for its first sample. */
struct metric {
	FILE *out;
	char name[96];
	const char *type;
	const char *help;
};

static __printf(4, 5) struct metric metric_named(FILE *out, const char *type, const char *help,
						 const char *format, ...)
{
	struct metric metric = { .out = out, .type = type, .help = help };
	struct rf_text name = rf_text_in(metric.name, sizeof(metric.name));
	va_list args;

	va_start(args, format);
	rf_text_add(&name, "rdmafault_");
	rf_text_vadd(&name, format, args);
	va_end(args);
	return metric;
}

/* @format gives what follows the name. */
static __printf(2, 3) void sample(struct metric *metric, const char *format, ...)
{
	va_list args;

	if (metric->help)
		fprintf(metric->out, "# HELP %s %s.\n# TYPE %s %s\n", metric->name, metric->help,
			metric->name, metric->type);
	metric->help = NULL;
	fputs(metric->name, metric->out);
	va_start(args, format);
	vfprintf(metric->out, format, args);
	va_end(args);
	fputc('\n', metric->out);
}

/* Valid until the next call. */
static const char *seconds(u64 ns)
{
	static char text[32];

	snprintf(text, sizeof(text), "%llu.%09llu", ns / NSEC_PER_SEC, ns % NSEC_PER_SEC);
	return text;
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

/* From the QP's JSON, which is valid UTF-8. NULL ends the keys. The caller frees the result. */
static char *labels_of(const struct qp_record *qp, const char *const *keys)
{
	json_object *object = qp_json(qp);
	char *labels;
	size_t len;
	FILE *out = checked(open_memstream(&labels, &len));

	for (; *keys; keys++)
		put_label(out, *keys, string_member(object, *keys));
	fclose(out);
	json_object_put(object);
	return labels;
}

/* Takes over @labels. */
static void add_series(struct series_list *list, const struct qp_record *counts, char *labels)
{
	list->series = grown(list->series, list->count, sizeof(*list->series));
	list->series[list->count++] = (struct series){ counts, labels };
}

static void print_counter(struct metric *metric, const struct series *series, int counter)
{
	const struct rf_counter_info *info = &rf_counter_info[counter];
	const struct qp_record *qp = series->counts;
	bool of_packets = rf_counter_is_wire(counter);
	u64 value = qp->counters.value[counter];
	char more[128];
	struct rf_text text = rf_text_in(more, sizeof(more));

	/* A QP does not repeat what it shares, nor list the statuses that it never had. */
	if (!qp->measured[counter] ||
	    (qp->id && ((of_packets && qp->scope != SCOPE_QP) ||
			(!of_packets && rf_counter_is_sparse(counter) && !value))))
		return;
	if (of_packets)
		rf_text_add(&text, ",source=\"%s\"", qp->from_driver ? "driver" : "wire");
	if (info->label)
		rf_text_add(&text, ",%s=\"%s\"", info->label, rf_counter_name(counter));
	if (info->is_time)
		sample(metric, "{%s%s} %s", series->labels, more, seconds(value));
	else
		sample(metric, "{%s%s} %llu", series->labels, more, value);
}

/* Frees the list too. */
static void print_series(FILE *out, struct series_list *list)
{
	const struct series *series, *end = list->series + list->count;
	struct metric metric;
	int id, i;

	rf_for_each_counter(id) {
		const struct rf_counter_info *info = &rf_counter_info[id];

		if (id != info->first || info->may_decrease)
			continue;
		metric = metric_named(out, "counter", info->help, "%s%s_total", list->prefix,
				      info->metric ?: info->name);
		for (series = list->series; series < end; series++)
			for (i = 0; i < info->count; i++)
				print_counter(&metric, series, id + i);
	}
	for (i = 0; i < DRIVER_COUNTERS; i++) {
		metric = metric_named(out, "counter", driver_counters[i].meaning,
				      "%sdriver_%s_total", list->prefix, driver_counters[i].name);
		for (series = list->series; series < end; series++)
			if (series->counts->driver.measured[i] &&
			    (!series->counts->id || series->counts->scope == SCOPE_QP))
				sample(&metric, "{%s} %llu", series->labels,
				       series->counts->driver.value[i]);
	}
	for (series = list->series; series < end; series++)
		free(series->labels);
	free(list->series);
}

/* With a bucket for each power of two. The last of the module's has no upper end. */
static void print_rtt(struct metric *metric, const struct link_totals *link, const char *labels)
{
	u64 samples = 0;
	u32 i;

	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++) {
		if (i && !(i % RF_RTT_STEPS))
			sample(metric, "_bucket{%s,le=\"%s\"} %llu", labels,
			       seconds(rf_rtt_bucket_start(i)), samples);
		samples += link->rtt_buckets[i];
	}
	sample(metric, "_bucket{%s,le=\"+Inf\"} %llu", labels, samples);
	sample(metric, "_sum{%s} %s", labels, seconds(link->rtt_sum));
	sample(metric, "_count{%s} %llu", labels, samples);
}

static void print_links(FILE *out, bool loaded)
{
	struct metric rtt = metric_named(out, "histogram", "Time from a request to its ACK",
					 "ack_rtt_seconds");
	struct series_list list = { .prefix = "" };
	struct qp_list ports = ports_fetch();
	struct totals_list totals = {};
	size_t i;

	/* With no port either there is nothing to export, and asking the module says why. */
	if (loaded || !ports.set_count)
		totals = totals_fetch();
	for (i = 0; i < totals.count; i++) {
		const struct link_totals *link = &totals.links[i];
		char *name = labels_of(&link->counts, (const char *[]){ "link", NULL });
		char *labels = link->netns ? format_string("%s,netns=\"%u\"", name, link->netns) :
					     format_string("%s", name);

		add_series(&list, &link->counts, labels);
		if (link->counts.measured[RDMAFAULT_C_RETRANSMITS])
			print_rtt(&rtt, link, labels);
		free(name);
	}
	for (i = 0; i < ports.set_count; i++)
		add_series(&list, &ports.sets[i],
			   labels_of(&ports.sets[i], (const char *[]){ "link", "scope", NULL }));
	print_series(out, &list);
	qps_free(&ports);
	totals_free(&totals);
}

struct link_health {
	const struct qp_record *any;	/* of its QPs */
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
		links[(*count)++].any = qp;
	return &links[i];
}

static void print_health(FILE *out)
{
	struct metric failed = metric_named(out, "gauge",
		"QPs that have failed, and are not yet destroyed", "failed_qps");
	struct metric stalled = metric_named(out, "gauge",
		"QPs with work outstanding and no progress for a second", "stalled_qps");
	struct metric longest = metric_named(out, "gauge",
		"The longest that a QP has now been waiting for progress", "stall_seconds");
	struct qp_list qps = qps_fetch(NULL);
	struct link_health *links = checked(calloc(qps.count + 1, sizeof(*links))), *link;
	size_t count = 0, i;

	for (i = 0; i < qps.count; i++) {
		const struct qp_record *qp = &qps.qps[i];

		if (qp->closed)
			continue;
		link = health_of(links, &count, qp);
		link->failed += qp->failed;
		link->stalled += qp_is_stalled(qp);
		link->longest_stall = max(link->longest_stall, qp->stalled_ns);
		link->stall_measured |= qp->stall_measured || !qp->no_wire;
	}
	for (link = links; link < links + count; link++)
		link->labels = labels_of(link->any, (const char *[]){ "link", NULL });
	for (link = links; link < links + count; link++)
		if (!link->any->in_line)
			sample(&failed, "{%s} %zu", link->labels, link->failed);
	for (link = links; link < links + count; link++)
		if (link->stall_measured)
			sample(&stalled, "{%s} %zu", link->labels, link->stalled);
	for (link = links; link < links + count; link++) {
		if (link->stall_measured)
			sample(&longest, "{%s} %s", link->labels, seconds(link->longest_stall));
		free(link->labels);
	}
	free(links);
	qps_free(&qps);
}

static void print_qps(FILE *out, const char *filter, size_t max_qps)
{
	/* With "resets", a QP that is zeroed begins new series, and its old ones do not fall. */
	static const char *const keys[] = {
		"id", "link", "lqpn", "pid", "comm", "owner", "resets", NULL
	};
	static const char *const info_keys[] = {
		"id", "link", "lqpn", "rqpn", "type", "state", "closed", "local", "peer", "pid",
		"comm", "cgroup", "owner", "source", "scope", NULL
	};
	struct metric metric = metric_named(out, "gauge", "What a QP is; always 1", "qp_info");
	struct series_list list = { .prefix = "qp_" };
	struct qp_list qps = qps_fetch(filter);
	size_t i;

	/* The live ones, oldest first, and then the closed, newest first. */
	for (i = 0; i < 2 * qps.count && list.count < max_qps; i++) {
		bool closed = i >= qps.count;
		const struct qp_record *qp = &qps.qps[closed ? 2 * qps.count - 1 - i : i];
		char *labels;

		if (qp->closed != closed)
			continue;
		add_series(&list, qp, labels_of(qp, keys));
		labels = labels_of(qp, info_keys);
		sample(&metric, "{%s} 1", labels);
		free(labels);
	}
	metric = metric_named(out, "gauge", "QPs that --max-qps left out", "omitted_qps");
	sample(&metric, " %zu", qps.count - list.count);
	print_series(out, &list);
	qps_free(&qps);
}

static void print_limit(const struct limit_record *limit, void *metric)
{
	sample(metric, "{limit=\"%s\"} %llu", limit->name, limit->hits);
}

static void print_rules(FILE *out)
{
	struct metric metric = metric_named(out, "gauge",
					    "Rules that can still fire, or that still hold something",
					    "active_rules");
	struct rule_list rules = rules_fetch(0, U32_MAX);
	size_t active = 0, i;

	for (i = 0; i < rules.count; i++)
		active += !rules.rules[i].expired;
	sample(&metric, " %zu", active);
	rules_free(&rules);
}

static void print_limits(FILE *out)
{
	struct metric metric = metric_named(out, "counter",
					    "Times that a limit of the module's was reached",
					    "limit_hits_total");

	limits_for_each(print_limit, &metric);
}

void metrics_print(FILE *out, const char *filter, size_t max_qps)
{
	struct metric metric = metric_named(out, "gauge", "Whether the module is loaded",
					    "module_loaded");
	bool loaded = backend_module_is_loaded();

	sample(&metric, " %d", loaded);
	print_links(out, loaded);
	print_rules(out);
	/* Without the module, the library's QPs are listed if any job has it. */
	if (loaded || backend_is_available())
		print_health(out);
	if (!loaded)
		return;
	print_limits(out);
	if (filter)
		print_qps(out, filter, max_qps);
}
