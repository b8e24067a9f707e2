// SPDX-License-Identifier: GPL-2.0
#include "util/loop.h"
#include "util/options.h"
#include "alarm.h"
#include "breach.h"

#define NUMBER_MAX 1e9
/* The 99th percentile of fewer samples is meaningless. */
#define BASELINE_SAMPLES_MIN 100
#define WINDOW_SAMPLES_MIN 10
/* In a short window the percentile is the one worst sample, and any host has a slow one. */
#define SLOW_SAMPLES_MIN 3

struct breach_state {
	bool breached;
	u64 last_over;
};

/* This is kept for each priority of a netdev, until the end. */
struct pfc_history {
	struct pfc_record key;	/* It is first, so that pfc_compare() takes a history. */
	struct breach_state states[THRESHOLDS];
};

/* This is kept for each QP, and each driver's set, from one interval to the next. */
struct history {
	struct rf_rtt baseline;
	u64 failures;			/* how often the QP had failed by the last interval */
	struct rf_rtt window;		/* samples that are still too few to check */
	struct breach_state states[THRESHOLDS];
};

static struct {
	bool set[THRESHOLDS];
	double limit[THRESHOLDS];	/* per second, in percent, or in seconds of a stall */
	u64 rtt_baseline;		/* If 0, each QP's baseline is learned. */
	u64 interval;
	u64 settle;
	bool once;
	struct alarm alarm;

	struct qp_sampler qps;
	double seconds;			/* the length of the last interval */
	struct history **histories;	/* for the latest QPs, then sets; NULL until needed */
	void *pfc_histories;		/* a tsearch() tree */
	size_t breaches;
	size_t checked_count[THRESHOLDS];	/* QPs and sets, in the last interval */
	size_t unmeasured_count[THRESHOLDS];
	bool warned[THRESHOLDS];
} watch = {
	.interval = NSEC_PER_SEC,
	.settle = 30 * NSEC_PER_SEC,
	.alarm = { .directory = ".", .snapshots_left = 100 },
};

/* Such a threshold is about the QP itself, even if its counts are those of a whole port. */
static bool threshold_is_of_state(enum threshold threshold)
{
	return threshold == STALLED || threshold == QP_ERROR;
}

/* Such a threshold is about a priority of a netdev, and not about a QP. */
static bool threshold_is_of_pfc(enum threshold threshold)
{
	return threshold == PAUSE_RATE || threshold == PAUSED || threshold == PFC_DROPS;
}

/* Return: whether the count is measured. */
static bool threshold_count(enum threshold threshold, const struct qp_record *since, u64 *count)
{
	int counter = threshold == RNR_RATE ? RDMAFAULT_C_RETRANSMITS + RDMAFAULT_CAUSE_RNR :
					      RDMAFAULT_C_NAKS_SENT + RDMAFAULT_NAK_RNR;

	if (threshold == RETRANSMIT_RATE)
		return qp_retransmits(since, count);
	if (threshold == RNR_SENT_RATE && !since->measured[counter]) {
		*count = since->driver.value[DRIVER_OUT_OF_BUFFER];
		return since->driver.measured[DRIVER_OUT_OF_BUFFER];
	}
	*count = since->counters.value[counter];
	return since->measured[counter];
}

/* The learned baseline is made of all the samples that the QP had outside breaches. */
static struct result check_rtt(const struct qp_record *since, struct history *history, bool is_last)
{
	struct result result = { .verdict = UNDECIDED, .baseline = watch.rtt_baseline };
	struct rf_rtt *window = &history->window;
	u64 samples, slow;

	if (since->no_wire || since->from_driver)
		return (struct result){ UNMEASURED };
	if (!result.baseline && rtt_samples(&history->baseline) < BASELINE_SAMPLES_MIN) {
		rtt_merge(&history->baseline, &since->rtt);
		return result;
	}
	rtt_merge(window, &since->rtt);
	samples = rtt_samples(window);
	if (samples < (is_last ? SLOW_SAMPLES_MIN : WINDOW_SAMPLES_MIN))
		return result;

	result.baseline = result.baseline ?: rtt_percentile(&history->baseline, 99);
	result.p99 = rtt_percentile(window, 99);
	result.value = 100 * ((double)result.p99 / (double)result.baseline - 1);
	slow = rtt_samples_above(window, (u64)((double)result.baseline *
					       (1 + watch.limit[RTT_RISE] / 100)));
	result.verdict = slow >= SLOW_SAMPLES_MIN && slow * 100 > samples ? OVER : WITHIN;
	if (result.verdict == WITHIN && !history->states[RTT_RISE].breached)
		rtt_merge(&history->baseline, window);
	*window = (struct rf_rtt){};
	return result;
}

static struct result check_stall(const struct qp_record *qp)
{
	bool could_stall = qp->reliable && qp_may_have_traffic(qp);
	double seconds = (double)qp->stalled_ns / NSEC_PER_SEC;

	if (!qp->stall_measured)
		return (struct result){ could_stall ? UNMEASURED : UNDECIDED };
	return (struct result){ seconds >= watch.limit[STALLED] ? OVER : WITHIN, seconds };
}

/* A QP may fail and be destroyed, or be connected again, within one interval. */
static struct result check_error(const struct qp_record *qp, struct history *history)
{
	bool failed = qp->progress[RDMAFAULT_P_FAILURES] > history->failures ||
		      (qp->failed && !qp->closed);

	history->failures = qp->progress[RDMAFAULT_P_FAILURES];
	return (struct result){ qp->in_line ? UNDECIDED : failed ? OVER : WITHIN, failed };
}

/* With @is_last, no later interval will add to the samples. */
static struct result threshold_check(enum threshold threshold, const struct qp_record *since,
				     struct history *history, bool is_last)
{
	double rate;
	u64 count;

	if (threshold == RTT_RISE)
		return check_rtt(since, history, is_last);
	if (threshold == STALLED)
		return check_stall(since);
	if (threshold == QP_ERROR)
		return check_error(since, history);
	if (!threshold_count(threshold, since, &count))
		return (struct result){ UNMEASURED };
	rate = (double)count / watch.seconds;
	return (struct result){ rate > watch.limit[threshold] ? OVER : WITHIN, rate };
}

static struct result check_pfc(enum threshold threshold, const struct pfc_record *since)
{
	const u64 *count = since->value;
	u64 frames = count[RDMAFAULT_PFC_PAUSES_SENT] + count[RDMAFAULT_PFC_PAUSES_RECEIVED];
	u64 drops = count[RDMAFAULT_PFC_HEADROOM_DROPS] + count[RDMAFAULT_PFC_WATCHDOG_DROPS];
	double paused = (double)count[RDMAFAULT_PFC_PAUSED_NS] / NSEC_PER_SEC;
	double value = threshold == PAUSE_RATE ? (double)frames / watch.seconds :
		       threshold == PAUSED ? min(100 * paused / watch.seconds, 100) : (double)drops;
	bool over = value > watch.limit[threshold];

	return (struct result){ over ? OVER : WITHIN, value, .pfc = since };
}

static void report(const struct qp_record *qp, enum threshold threshold,
		   const struct result *result)
{
	json_object *object = breach_json(qp, threshold, watch.limit[threshold], result);

	if (result->verdict == OVER) {
		watch.breaches++;
		alarm_raise(&watch.alarm, object, qp, &watch.qps, watch.seconds);
	}
	if (json_output)
		json_write_line(object, stdout);
	else
		breach_print(object, qp, threshold, result);
	json_object_put(object);
}

/* A breach is reported when it begins, and ends after --settle within the limit. */
static void report_change(const struct qp_record *qp, enum threshold threshold,
			  const struct result *result, struct breach_state *state)
{
	bool over = result->verdict == OVER;

	if (over)
		state->last_over = watch.qps.time;
	if (over == state->breached || (!over && watch.qps.time - state->last_over < watch.settle))
		return;
	report(qp, threshold, result);
	state->breached = over;
}

static bool applies_to(enum threshold threshold, const struct qp_record *qp)
{
	if (threshold_is_of_pfc(threshold))
		return false;
	return threshold_is_of_state(threshold) ? qp->id : !qp->id || qp->reliable;
}

/* A count that QPs share is checked once, for their set. */
static bool is_left_to_set(enum threshold threshold, const struct qp_record *qp)
{
	return qp->id && !threshold_is_of_state(threshold) && qp->scope != SCOPE_QP;
}

static void check_qp(const struct qp_record *qp, struct history *history, bool is_last)
{
	struct qp_record since = qp_since(qp, &watch.qps.earlier);
	int i;

	for (i = 0; i < THRESHOLDS; i++) {
		struct result result;

		if (!watch.set[i] || !applies_to(i, qp))
			continue;
		result = threshold_check(i, &since, history, is_last || qp->closed);
		/* What one of a QP's sets lacks, another may have. */
		watch.unmeasured_count[i] += qp->id && result.verdict == UNMEASURED;
		if (result.verdict < WITHIN || is_left_to_set(i, qp))
			continue;
		watch.checked_count[i]++;
		report_change(qp, i, &result, &history->states[i]);
	}
}

/* In a report, the netdev stands where a driver's set for a port would. */
static void check_priority(const struct pfc_record *record)
{
	const struct pfc_history first = { *record };
	struct pfc_history *history = tree_get(&watch.pfc_histories, &first, sizeof(first),
					       pfc_compare);
	struct qp_record port = { .link = checked(strdup(pfc_link(record))), .scope = SCOPE_PORT };
	struct pfc_record since = pfc_since(record, &watch.qps.earlier_pfc);
	int i;

	for (i = 0; i < THRESHOLDS; i++) {
		struct result result;

		if (!watch.set[i] || !threshold_is_of_pfc(i))
			continue;
		result = check_pfc(i, &since);
		report_change(&port, i, &result, &history->states[i]);
	}
	free(port.link);
}

/* Return: the history of @before. A new history starts with the round trips that it has seen. */
static struct history *history_carry_over(const struct qp_record *before)
{
	const struct qp_list *list = &watch.qps.earlier;
	struct history **old = NULL, *history;

	if (before && watch.histories)
		old = before->id ? watch.histories + (before - list->qps) :
				   watch.histories + list->count + (before - list->sets);
	history = old ? *old : NULL;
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

/* The first interval of a port or device is skipped, because its counts include the past. */
static bool is_checked(const struct qp_record *qp)
{
	if (qp->id)
		return !qp_was_closed(qp, &watch.qps.earlier);
	return qps_sharing(&watch.qps.now, qp, &watch.qps.earlier) &&
	       (qp->scope < SCOPE_PORT || qps_find_set(&watch.qps.earlier, qp));
}

static void check_all(bool is_last)
{
	const struct qp_list *now = &watch.qps.now, *earlier = &watch.qps.earlier;
	struct history **histories = checked(calloc(now->count + now->set_count + 1,
						    sizeof(*histories)));
	size_t i;

	memset(watch.checked_count, 0, sizeof(watch.checked_count));
	memset(watch.unmeasured_count, 0, sizeof(watch.unmeasured_count));
	for (i = 0; i < now->count + now->set_count; i++) {
		const struct qp_record *qp = i < now->count ? &now->qps[i] :
							      &now->sets[i - now->count];
		struct qp_record shared;

		if (!is_checked(qp))
			continue;
		histories[i] = history_carry_over(qp->id ? qps_find(earlier, qp->id) :
							   qps_find_set(earlier, qp));
		if (!qp->id) {
			shared = qps_shared_part(now, qp, earlier);
			qp = &shared;
		}
		check_qp(qp, histories[i], is_last);
	}
	for (i = 0; watch.histories && i < earlier->count + earlier->set_count; i++)
		free(watch.histories[i]);
	free(watch.histories);
	watch.histories = histories;
	for_each_pfc(record, &watch.qps.pfc)
		check_priority(record);
}

/* Without these warnings, a QP that cannot be measured would look healthy. */
static void warn_of_unmeasured(void)
{
	int i;

	for (i = 0; i < THRESHOLDS; i++) {
		if (!watch.set[i] || watch.warned[i])
			continue;
		if (threshold_is_of_pfc(i)) {
			if (!watch.qps.pfc.measured)
				warning("warning: %s cannot be checked: %s", threshold_names[i],
					PFC_NEEDS_MODULE);
			watch.warned[i] = true;
			continue;
		}
		if (watch.unmeasured_count[i])
			warning("warning: %s cannot be checked for some QPs; 'rdmafault -j stat show' gives the reason",
				threshold_names[i]);
		else if (watch.once && !watch.checked_count[i] && !threshold_is_of_state(i))
			warning("warning: no QP had %s to check %s",
				i == RTT_RISE ? "enough round trips" : "any counts",
				threshold_names[i]);
		watch.warned[i] = watch.unmeasured_count[i];
	}
}

static void watch_loop(void)
{
	struct event_stream events;
	bool last = false;
	u64 deadline;

	loop_begin();
	events_open(&events, MODULE_OPTIONAL, alarm_keep_event, &watch.alarm);
	sampler_take(&watch.qps);
	if (!watch.once)
		warning("watching; Ctrl-C ends it");
	for (deadline = watch.qps.time; !last && !fflush(stdout);) {
		enum wake wake;

		deadline = loop_next(deadline, watch.interval);
		while ((wake = loop_wait(events.fd, deadline)) == WAKE_INPUT)
			events_receive(&events);
		last = watch.once || wake == WAKE_STOP;
		sampler_take(&watch.qps);
		/* If a signal cuts the interval short, one event must not become a high rate. */
		watch.seconds = (double)max(watch.qps.elapsed_ns, watch.interval) / NSEC_PER_SEC;
		events_catch_up(&events);
		alarm_reap(&watch.alarm, false);
		check_all(last);
		warn_of_unmeasured();
	}
	loop_end();
}

/* The option's flag, which is a member of watch.set[], says which threshold it sets. */
static void parse_limit(const struct cli_option *option, char *value)
{
	enum threshold threshold = option->flag - watch.set;
	bool is_share = threshold == RTT_RISE || threshold == PAUSED;
	const char *unit = is_share ? "%" : "/s";
	char *end;
	double number = strtod(value, &end);

	if (!isdigit((u8)*value) || !(number <= NUMBER_MAX) || (*end && strcasecmp(end, unit)))
		die_usage("--%s takes a number such as %s%s, not '%s'", option->name,
			  is_share ? "50" : "0.5", unit, value);
	if (threshold == PAUSED && number >= 100)
		die_usage("--paused must be below 100%%, or nothing could exceed it");
	watch.limit[threshold] = number;
}

static u64 stalled_ns = STALLED_AFTER;

static const struct cli_option options[] = {
	{ "stalled", 0, "TIME", "work has been outstanding this long with no progress",
	  .flag = &watch.set[STALLED], .time = &stalled_ns, .heading = "Thresholds" },
	{ "qp-error", 0, NULL, "a QP has failed; an orderly disconnect does not count",
	  .flag = &watch.set[QP_ERROR] },
	{ "retransmit-rate", 0, "N", "more than N retransmits per second, of any cause",
	  .flag = &watch.set[RETRANSMIT_RATE], .parse = parse_limit },
	{ "rnr-rate", 0, "N", "more than N retransmits per second caused by RNR NAKs",
	  .flag = &watch.set[RNR_RATE], .parse = parse_limit },
	{ "rnr-sent-rate", 0, "N",
	  "more than N RNR NAKs sent per second, which means that the QP runs out of receives",
	  .flag = &watch.set[RNR_SENT_RATE], .parse = parse_limit, .yields_prefix = true },
	{ "rtt-rise", 0, "P%", "the P99 of the ACK round-trip time is more than P% above its baseline",
	  .flag = &watch.set[RTT_RISE], .parse = parse_limit },
	{ "rtt-baseline", 0, "TIME", "that baseline (default: the QP's own P99 outside breaches)",
	  .time = &watch.rtt_baseline },
	{ "pause-rate", 0, "N",
	  "a netdev sends and receives more than N PFC frames per second for one priority",
	  .flag = &watch.set[PAUSE_RATE], .parse = parse_limit },
	{ "paused", 0, "P%", "PFC pauses a netdev's priority for more than P% of an interval",
	  .flag = &watch.set[PAUSED], .parse = parse_limit },
	{ "pfc-drops", 0, NULL, "a PFC port drops a packet, for lack of headroom or by its watchdog",
	  .flag = &watch.set[PFC_DROPS] },

	{ "interval", 'i', "TIME", "measure rates over this time (default 1s)",
	  .time = &watch.interval, .min = INTERVAL_MIN, .heading = "Options" },
	{ "settle", 0, "TIME", "end a breach after this long within the limit (default 30s)",
	  .time = &watch.settle },
	{ "snapshots", 0, "DIR", "save snapshots here (default: the current directory)",
	  .text = &watch.alarm.directory },
	{ "max-snapshots", 0, "N", "save at most N snapshots (default 100)",
	  .number = &watch.alarm.snapshots_left },
	{ "exec", 0, "COMMAND",
	  "run COMMAND with sh at each breach. Each key that -j prints is in a variable, such as $BREACH_SNAPSHOT, $BREACH_LINK or $BREACH_LQPN",
	  .text = &watch.alarm.command },
	{ "once", 0, NULL, "check one interval, and exit with status 3 if there is a breach",
	  .flag = &watch.once },
	{}
};

static int run(int argc, char **argv)
{
	struct arguments selectors = options_parse(argc, argv);

	if (watch.rtt_baseline && !watch.set[RTT_RISE])
		die_usage("--rtt-baseline needs --rtt-rise");
	if (!memchr(watch.set, 1, sizeof(watch.set))) {
		watch.set[RETRANSMIT_RATE] = true;
		watch.set[STALLED] = true;
		watch.set[QP_ERROR] = true;
		watch.limit[RETRANSMIT_RATE] = 1;
	}
	watch.limit[STALLED] = (double)stalled_ns / NSEC_PER_SEC;
	watch.qps.filter = filter_from_words(selectors.count, selectors.words);
	qps_ignore_resets = true;
	limits_warn();
	alarm_check_directory(&watch.alarm);
	watch_loop();
	if (watch.once && !watch.breaches && !json_output)
		puts("no threshold was breached");
	fflush(stdout);
	alarm_reap(&watch.alarm, true);
	return watch.once && watch.breaches ? STATUS_UNMET : 0;
}

const struct command command_watch = {
	.name = "watch",
	.run = run,
	.complete = filter_complete,
	.summary = "report QPs that exceed a threshold, and save what led up to it",
	.help =
"Usage: rdmafault [-j] watch [SELECTOR...] [THRESHOLD...] [OPTION...]\n"
"\n"
"Checks each QP once per interval. When a QP exceeds a threshold (a breach), this\n"
"prints a line and saves a snapshot: a JSON file with the QP's attributes, counters,\n"
"rules and latest events. The selectors are those of 'stat show'. If you give no\n"
"threshold, it checks --stalled 1s, --qp-error and --retransmit-rate 1.\n",
	.options = options,
	.help_end =
"Examples:\n"
"  rdmafault watch owner nvme_rdma --rnr-rate 10 --rtt-rise 50% --snapshots /var/tmp\n"
"  rdmafault watch --once --interval 5s --retransmit-rate 0 --max-snapshots 0\n",
};
