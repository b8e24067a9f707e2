// SPDX-License-Identifier: GPL-2.0
/* These check one interval's counts against a threshold. */
#include "watch.h"

/* The 99th percentile of fewer samples is meaningless. */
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
static struct result check_rtt(const struct thresholds *thresholds, const struct qp_record *since,
			       struct history *history, bool is_last)
{
	struct result result = { .verdict = UNDECIDED, .baseline = thresholds->rtt_baseline };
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
					       (1 + thresholds->limit[RTT_RISE] / 100)));
	result.verdict = slow >= SLOW_SAMPLES_MIN && slow * 100 > samples ? OVER : WITHIN;
	if (result.verdict == WITHIN && !history->breached[RTT_RISE])
		rtt_merge(&history->baseline, window);
	*window = (struct rf_rtt){};
	return result;
}

static struct result check_stall(const struct thresholds *thresholds, const struct qp_record *qp)
{
	bool could_stall = qp->reliable && qp_may_have_traffic(qp);
	double seconds = (double)qp->stalled_ns / NSEC_PER_SEC;

	if (!qp->stall_measured)
		return (struct result){ could_stall ? UNMEASURED : UNDECIDED };
	return (struct result){ seconds >= thresholds->limit[STALLED] ? OVER : WITHIN, seconds };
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
struct result threshold_check(const struct thresholds *thresholds, enum threshold threshold,
			      const struct qp_record *since, double seconds,
			      struct history *history, bool is_last)
{
	double rate;
	u64 count;

	if (threshold == RTT_RISE)
		return check_rtt(thresholds, since, history, is_last);
	if (threshold == STALLED)
		return check_stall(thresholds, since);
	if (threshold == QP_ERROR)
		return check_error(since, history);
	if (!threshold_count(threshold, since, &count))
		return (struct result){ UNMEASURED };
	rate = (double)count / seconds;
	return (struct result){ rate > thresholds->limit[threshold] ? OVER : WITHIN, rate };
}
