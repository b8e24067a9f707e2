// SPDX-License-Identifier: GPL-2.0
/* Whether an interval's counts are over a threshold. */
#include "watch.h"

/* A 99th percentile of fewer says nothing. */
#define BASELINE_SAMPLES_MIN 100
#define WINDOW_SAMPLES_MIN 10
/* In a short window the percentile is the one worst sample, and any host has a slow one. */
#define SLOW_SAMPLES_MIN 3

const char *const threshold_names[THRESHOLDS] = {
	[RETRANSMIT_RATE] = "retransmit_rate",
	[RNR_RATE] = "rnr_rate",
	[RNR_SENT_RATE] = "rnr_sent_rate",
	[RTT_RISE] = "rtt_rise",
	[STALLED] = "stalled",
	[QP_ERROR] = "qp_error",
};

/* Return: whether it is measured. */
static bool count_of(enum threshold threshold, const struct qp_record *since, u64 *count)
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

/* The baseline is all that the QP has measured outside breaches. */
static struct measure judge_rtt(const struct limits *limits, const struct qp_record *since,
				struct history *history, bool last_chance)
{
	struct measure measure = { .verdict = UNDECIDED, .baseline = limits->rtt_baseline };
	struct rf_rtt *window = &history->window;
	u64 samples, slow;

	if (since->no_wire || since->from_driver)
		return (struct measure){ UNMEASURED };
	if (!measure.baseline && rtt_samples(&history->baseline) < BASELINE_SAMPLES_MIN) {
		rtt_merge(&history->baseline, &since->rtt);
		return measure;
	}
	rtt_merge(window, &since->rtt);
	samples = rtt_samples(window);
	if (samples < (last_chance ? SLOW_SAMPLES_MIN : WINDOW_SAMPLES_MIN))
		return measure;

	measure.baseline = measure.baseline ?: rtt_percentile(&history->baseline, 99);
	measure.p99 = rtt_percentile(window, 99);
	measure.value = 100 * ((double)measure.p99 / (double)measure.baseline - 1);
	slow = rtt_samples_above(window, (u64)((double)measure.baseline *
					       (1 + limits->most[RTT_RISE] / 100)));
	measure.verdict = slow >= SLOW_SAMPLES_MIN && slow * 100 > samples ? OVER : WITHIN;
	if (measure.verdict == WITHIN && !history->breached[RTT_RISE])
		rtt_merge(&history->baseline, window);
	*window = (struct rf_rtt){};
	return measure;
}

static struct measure judge_stall(const struct limits *limits, const struct qp_record *qp)
{
	bool could_stall = qp->reliable && qp_may_have_traffic(qp);
	double seconds = (double)qp->stalled_ns / NSEC_PER_SEC;

	if (!qp->stall_measured)
		return (struct measure){ could_stall ? UNMEASURED : UNDECIDED };
	return (struct measure){ seconds >= limits->most[STALLED] ? OVER : WITHIN, seconds };
}

/* A QP may fail and be destroyed, or be connected again, within one interval. */
static struct measure judge_error(const struct qp_record *qp, struct history *history)
{
	bool failed = qp->progress[RDMAFAULT_P_FAILURES] > history->failures ||
		      (qp->failed && !qp->closed);

	history->failures = qp->progress[RDMAFAULT_P_FAILURES];
	return (struct measure){ qp->in_line ? UNDECIDED : failed ? OVER : WITHIN, failed };
}

/* With @last_chance, no later interval will add to the samples. */
struct measure judge(const struct limits *limits, enum threshold threshold,
		     const struct qp_record *since, double seconds, struct history *history,
		     bool last_chance)
{
	double rate;
	u64 count;

	if (threshold == RTT_RISE)
		return judge_rtt(limits, since, history, last_chance);
	if (threshold == STALLED)
		return judge_stall(limits, since);
	if (threshold == QP_ERROR)
		return judge_error(since, history);
	if (!count_of(threshold, since, &count))
		return (struct measure){ UNMEASURED };
	rate = (double)count / seconds;
	return (struct measure){ rate > limits->most[threshold] ? OVER : WITHIN, rate };
}
