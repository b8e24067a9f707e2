// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>

#include "backend/backend.h"
#include "util/loop.h"
#include "watch.h"

#define NUMBER_MAX 1e9

struct watch {
	char *filter;
	struct limits limits;
	u64 interval;
	u64 settle;
	bool once;
	struct alarm alarm;

	struct interval lists;
	struct history **histories;	/* of the latest QPs and then sets; NULL until needed */
	u64 sampled_at;
	size_t breaches;
	size_t judged[THRESHOLDS];	/* QPs and sets, in the last interval */
	size_t unjudged[THRESHOLDS];	/* those that cannot measure it */
	bool warned[THRESHOLDS];
};

static json_object *report_json(const struct watch *watch, const struct qp_record *qp,
				enum threshold threshold, const struct measure *measure)
{
	json_object *report = checked(json_object_new_object());

	json_add_string(report, "event", measure->verdict == OVER ? "breach" : "recovered");
	json_add_time(report, realtime_ns());
	json_add_string(report, "threshold", threshold_names[threshold]);
	json_add_decimal(report, "value", measure->value);
	json_add_decimal(report, "limit", watch->limits.most[threshold]);
	json_add_known(report, "p99_ns", measure->p99, measure->p99);
	json_add_known(report, "baseline_ns", measure->baseline, measure->baseline);
	json_add_known(report, "id", qp->id, qp->id);
	json_add_string(report, "link", qp->link);
	json_add_known(report, "lqpn", qp->lqpn, qp->lqpn);
	json_add_known(report, "pid", qp->pid, qp->pid);
	json_add_string(report, "comm", qp->comm);
	json_add_string(report, "owner", qp->owner);
	json_add_string(report, "source", qp_source(qp));
	json_add_string(report, "scope", qp_scope(qp));
	return report;
}

static void print_report(json_object *report, const struct qp_record *qp, enum threshold threshold,
			 const struct measure *measure)
{
	static const char *const counted[] = {
		[RETRANSMIT_RATE] = "retransmissions", [RNR_RATE] = "RNR retries",
		[RNR_SENT_RATE] = "RNR NAKs sent",
	};
	const char *snapshot = string_member(report, "snapshot");
	double limit = json_object_get_double(member(report, "limit"));
	char *link = escaped(qp->link), *lqpn = qp_lqpn_text(qp), *owner = qp_owner_text(qp);
	char *p99 = format_duration(measure->p99), *baseline = format_duration(measure->baseline);

	printf("%.8s %s %s ", clock_text(realtime_ns()), string_member(report, "event"), link);
	if (qp->id)
		printf("lqpn %s %s: ", lqpn, owner);
	else
		printf("(the driver's count for a %s): ", qp_scope(qp));
	if (threshold == RTT_RISE)
		printf("P99 of the RTT %s, %+.0f%% on %s; the limit is +%g%%", p99, measure->value,
		       baseline, limit);
	else if (threshold == STALLED)
		printf("no progress for %.1fs with work outstanding; the limit is %gs",
		       measure->value, limit);
	else if (threshold == QP_ERROR)
		printf("the QP %s", measure->value ? "has failed" : "works again");
	else
		printf("%.*f %s a second; the limit is %g", measure->value < 1 ? 3 : 1,
		       measure->value, counted[threshold], limit);
	printf("%s%s\n", snapshot ? "; saved " : "", snapshot ?: "");
	free(link);
	free(lqpn);
	free(owner);
	free(p99);
	free(baseline);
}

static void report(struct watch *watch, const struct qp_record *qp, enum threshold threshold,
		   const struct measure *measure)
{
	json_object *object = report_json(watch, qp, threshold, measure);

	if (measure->verdict == OVER) {
		watch->breaches++;
		alarm_raise(&watch->alarm, object, qp, &watch->lists);
	}
	if (json_output)
		json_print_line(json_object_get(object));
	else
		print_report(object, qp, threshold, measure);
	json_object_put(object);
}

/* A count that QPs share is judged once, as their set. */
static bool applies(enum threshold threshold, const struct qp_record *qp)
{
	if (threshold_is_of_state(threshold))
		return qp->id;
	return !qp->id || (qp->reliable && qp->scope == SCOPE_QP);
}

/* A breach is reported when it begins, and ends once the limit has been kept for a while. */
static void examine(struct watch *watch, const struct qp_record *qp, struct history *history,
		    bool last_chance)
{
	struct qp_record since = qp_since(qp, &watch->lists.earlier);
	int i;

	for (i = 0; i < THRESHOLDS; i++) {
		struct measure measure;
		bool over;

		if (!watch->limits.set[i] || !applies(i, qp))
			continue;
		measure = judge(&watch->limits, i, &since, watch->lists.seconds, history,
				last_chance || qp->closed);
		watch->unjudged[i] += measure.verdict == UNMEASURED;
		watch->judged[i] += measure.verdict >= WITHIN;
		if (measure.verdict < WITHIN)
			continue;
		over = measure.verdict == OVER;
		if (over)
			history->last_over[i] = watch->sampled_at;
		if (over == history->breached[i] ||
		    (!over && watch->sampled_at - history->last_over[i] < watch->settle))
			continue;
		report(watch, qp, i, &measure);
		history->breached[i] = over;
	}
}

static struct history **history_of(struct history **histories, const struct qp_list *list,
				   const struct qp_record *qp)
{
	return &histories[qp->id ? (size_t)(qp - list->qps) : list->count + (qp - list->sets)];
}

/* Takes over what is known of @before, or begins with the round trips that it has seen. */
static struct history *inherit(struct watch *watch, const struct qp_record *before)
{
	struct history **old = before && watch->histories ?
			       history_of(watch->histories, &watch->lists.earlier, before) : NULL;
	struct history *history = old ? *old : NULL;

	if (history) {
		*old = NULL;
		return history;
	}
	history = checked(calloc(1, sizeof(*history)));
	if (before) {
		history->baseline = before->rtt;
		history->failures = before->progress[RDMAFAULT_P_FAILURES];
	}
	return history;
}

static void free_histories(struct history **histories, const struct qp_list *list)
{
	size_t i;

	for (i = 0; histories && i < list->count + list->set_count; i++)
		free(histories[i]);
	free(histories);
}

/* A port that is new has counts from the past. */
static bool is_judged(const struct interval *lists, const struct qp_record *qp)
{
	if (qp->id)
		return !qp_was_closed(qp, &lists->earlier);
	return qps_sharing(&lists->now, qp, &lists->earlier) &&
	       (qp->scope != SCOPE_PORT || qps_set_of(&lists->earlier, qp));
}

static void examine_all(struct watch *watch, bool last_chance)
{
	const struct qp_list *now = &watch->lists.now, *earlier = &watch->lists.earlier;
	struct history **histories = checked(calloc(now->count + now->set_count + 1,
						    sizeof(*histories)));
	size_t i;

	memset(watch->judged, 0, sizeof(watch->judged));
	memset(watch->unjudged, 0, sizeof(watch->unjudged));
	for (i = 0; i < now->count + now->set_count; i++) {
		const struct qp_record *qp = i < now->count ? &now->qps[i] :
							      &now->sets[i - now->count];

		if (!is_judged(&watch->lists, qp))
			continue;
		histories[i] = inherit(watch, qp->id ? qps_find(earlier, qp->id) :
						       qps_set_of(earlier, qp));
		examine(watch, qp, histories[i], last_chance);
	}
	free_histories(watch->histories, earlier);
	watch->histories = histories;
}

/* Silence must not pass for health. */
static void warn_of_blind_spots(struct watch *watch)
{
	int i;

	for (i = 0; i < THRESHOLDS; i++) {
		if (!watch->limits.set[i] || watch->warned[i])
			continue;
		if (watch->unjudged[i])
			warning("warning: some of the QPs cannot be judged by %s; 'rdmafault -j stat show' gives the reason",
				threshold_names[i]);
		else if (watch->once && !watch->judged[i] && !threshold_is_of_state(i))
			warning("warning: no QP had %s to judge by %s",
				i == RTT_RISE ? "enough round trips" : "any counts",
				threshold_names[i]);
		watch->warned[i] = watch->unjudged[i];
	}
}

static void sample(struct watch *watch)
{
	u64 now = monotonic_ns();

	qps_free(&watch->lists.earlier);
	watch->lists.earlier = watch->lists.now;
	watch->lists.now = qps_fetch(watch->filter);
	/* An interval that a signal cut short must not make a high rate of one event. */
	watch->lists.seconds = (double)max(now - watch->sampled_at, watch->interval) / NSEC_PER_SEC;
	watch->sampled_at = now;
}

static void keep_watch(struct watch *watch)
{
	struct event_stream events;
	bool last = false;
	u64 deadline;

	loop_begin();
	events_open(&events, MODULE_OPTIONAL, alarm_keep_event, &watch->alarm);
	sample(watch);
	if (!watch->once)
		warning("watching; Ctrl-C ends it");
	for (deadline = watch->sampled_at; !last && !fflush(stdout);) {
		enum wake wake;

		deadline = loop_next(deadline, watch->interval);
		while ((wake = loop_wait(events.fd, deadline)) == WAKE_INPUT)
			events_receive(&events);
		last = watch->once || wake == WAKE_STOP;
		sample(watch);
		events_catch_up(&events);
		alarm_reap(&watch->alarm, false);
		examine_all(watch, last);
		warn_of_blind_spots(watch);
	}
	events_close(&events);
	loop_end();
}

static void set_limit(struct limits *limits, enum threshold threshold, const char *option)
{
	const char *unit = threshold == RTT_RISE ? "%" : "/s";
	char *end;
	double number = strtod(optarg, &end);

	if (!isdigit((u8)*optarg) || !(number <= NUMBER_MAX) || (*end && strcasecmp(end, unit)))
		die_usage("--%s takes a number such as %s%s, not '%s'", option,
			  threshold == RTT_RISE ? "50" : "0.5", unit, optarg);
	limits->set[threshold] = true;
	limits->most[threshold] = number;
}

static void set_state_limit(struct limits *limits, enum threshold threshold, u64 ns)
{
	limits->set[threshold] = true;
	limits->most[threshold] = (double)ns / NSEC_PER_SEC;
}

static void parse_arguments(struct watch *watch, int argc, char **argv)
{
	static const struct option options[] = {
		[RETRANSMIT_RATE] = { "retransmit-rate", required_argument, NULL, 't' },
		[RNR_RATE] = { "rnr-rate", required_argument, NULL, 't' },
		[RNR_SENT_RATE] = { "rnr-sent-rate", required_argument, NULL, 't' },
		[RTT_RISE] = { "rtt-rise", required_argument, NULL, 't' },
		{ "stalled", required_argument, NULL, 'l' },
		{ "qp-error", no_argument, NULL, 'q' },
		{ "rtt-baseline", required_argument, NULL, 'b' },
		{ "interval", required_argument, NULL, 'i' },
		{ "settle", required_argument, NULL, 's' },
		{ "snapshots", required_argument, NULL, 'd' },
		{ "max-snapshots", required_argument, NULL, 'm' },
		{ "exec", required_argument, NULL, 'e' },
		{ "once", no_argument, NULL, 'o' },
		{}
	};
	struct limits *limits = &watch->limits;
	int option, index;

	while ((option = getopt_long(argc, argv, ":i:", options, &index)) != -1)
		if (option == 't')
			set_limit(limits, index, options[index].name);
		else if (option == 'l')
			set_state_limit(limits, STALLED, parse_time_argument("--stalled", optarg));
		else if (option == 'q')
			set_state_limit(limits, QP_ERROR, 0);
		else if (option == 'b')
			limits->rtt_baseline = parse_time_argument("--rtt-baseline", optarg);
		else if (option == 'i')
			watch->interval = parse_interval(optarg);
		else if (option == 's')
			watch->settle = parse_time_argument("--settle", optarg);
		else if (option == 'd')
			watch->alarm.folder = optarg;
		else if (option == 'm')
			watch->alarm.snapshots_left = parse_count_argument("--max-snapshots",
									   optarg, 0);
		else if (option == 'e')
			watch->alarm.command = optarg;
		else if (option == 'o')
			watch->once = true;
		else
			die_bad_option(option, argv);
	if (limits->rtt_baseline && !limits->set[RTT_RISE])
		die_usage("--rtt-baseline needs --rtt-rise");
	if (!memchr(limits->set, 1, sizeof(limits->set))) {
		limits->set[RETRANSMIT_RATE] = true;
		limits->most[RETRANSMIT_RATE] = 1;
		set_state_limit(limits, STALLED, STALLED_AFTER);
		set_state_limit(limits, QP_ERROR, 0);
	}
	watch->filter = filter_from_words(argc - optind, argv + optind);
}

static int run(int argc, char **argv)
{
	struct watch watch = {
		.interval = NSEC_PER_SEC,
		.settle = 30 * NSEC_PER_SEC,
		.alarm = { .folder = ".", .snapshots_left = 100 },
	};

	parse_arguments(&watch, argc, argv);
	qps_ignore_resets = true;
	limits_warn();
	alarm_check_folder(&watch.alarm);
	keep_watch(&watch);
	if (watch.once && !watch.breaches && !json_output)
		puts("no threshold was breached");
	fflush(stdout);
	alarm_reap(&watch.alarm, true);

	alarm_free(&watch.alarm);
	free_histories(watch.histories, &watch.lists.now);
	qps_free(&watch.lists.now);
	qps_free(&watch.lists.earlier);
	free(watch.filter);
	return watch.once && watch.breaches ? STATUS_UNMET : 0;
}

const struct command command_watch = {
	.name = "watch",
	.run = run,
	.summary = "report QPs that pass a threshold, and save what led up to it",
	.help =
"Usage: rdmafault [-j] watch [SELECTOR...] [THRESHOLD...] [OPTION...]\n"
"\n"
"Judges each QP once an interval. When one passes a threshold, it prints a line and\n"
"saves the QP's attributes, counters, rules and last events as a JSON file. The\n"
"selectors are those of 'stat show'. With no threshold given, it checks\n"
"--stalled 1s, --qp-error and --retransmit-rate 1.\n"
"\n"
"  --stalled TIME        work has been outstanding this long with no progress\n"
"  --qp-error            a QP has failed; an orderly disconnect does not count\n"
"  --retransmit-rate N   more than N retransmissions a second, of any cause\n"
"  --rnr-rate N          more than N a second that an RNR NAK caused\n"
"  --rnr-sent-rate N     more than N RNR NAKs sent a second: its own receives run out\n"
"  --rtt-rise P%         P99 of the ACK round-trip time more than P% over its baseline\n"
"  --rtt-baseline TIME   that baseline (default: the QP's own P99 outside breaches)\n"
"\n"
"  -i, --interval TIME   over which rates are taken (default 1s)\n"
"  --settle TIME         a breach ends when the limit has held this long (default 30s)\n"
"  --snapshots FOLDER    where to save them (default: the current one)\n"
"  --max-snapshots N     save no more than N (default 100)\n"
"  --exec COMMAND        run it with sh at each breach; $BREACH_SNAPSHOT, $BREACH_LINK,\n"
"                        $BREACH_LQPN and so on hold the keys that -j prints\n"
"  --once                judge one interval, and exit 3 if a threshold was passed\n"
"\n"
"Examples:\n"
"  rdmafault watch owner nvme_rdma --rnr-rate 10 --rtt-rise 50% --snapshots /var/tmp\n"
"  rdmafault watch --once --interval 5s --retransmit-rate 0 --max-snapshots 0\n",
};
