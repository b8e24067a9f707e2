// SPDX-License-Identifier: GPL-2.0
/* The measures that are sums over QPs: counters, failed_qps and new_qps. */
#include "run.h"

#define UNKNOWN_CAUSE (RDMAFAULT_C_RETRANSMITS + RDMAFAULT_CAUSE_UNKNOWN)

struct qp_record deltas_total(const struct qp_delta *deltas, size_t count)
{
	struct qp_list list = { checked(calloc(count + 1, sizeof(*list.qps))), count };
	struct qp_record total;
	size_t i;

	for (i = 0; i < count; i++)
		list.qps[i] = deltas[i].since;
	total = qps_total(&list);
	free(list.qps);
	return total;
}

/* Return: whether any counter of the expectation is measured. */
static bool read_counters(const struct expectation *expectation, const struct qp_record *qp, u64 *sum)
{
	u32 first = expectation->first_counter, i;
	bool measured = false;

	*sum = 0;
	for (i = first; i < first + expectation->counter_count; i++) {
		measured |= qp->measured[i];
		*sum += qp->counters.value[i];
	}
	return measured;
}

static bool may_have_counted(const struct qp_record *since, int counter)
{
	return qp_may_have_traffic(since) && (since->reliable || !counter_is_of_packets(counter));
}

static bool is_cause(int counter)
{
	return counter >= RDMAFAULT_C_RETRANSMITS && counter < UNKNOWN_CAUSE;
}

static void add_counters(struct qp_sum *sum, const struct expectation *expectation,
			 const struct qp_delta *deltas, size_t count)
{
	struct qp_record total = deltas_total(deltas, count);
	int counter = expectation->first_counter;
	bool partial = false, bounded = true;
	u64 value, per_qp = 0;
	size_t i;

	for (i = 0; i < count; i++) {
		const struct qp_record *since = &deltas[i].since;

		if (read_counters(expectation, since, &value)) {
			sum->measured = true;
			per_qp += qp_counter_is_drivers(since, counter) ? 0 : value;
		} else if (may_have_counted(since, counter)) {
			partial = true;
			/* A driver may count retransmissions without their causes. */
			bounded &= is_cause(counter) && since->measured[UNKNOWN_CAUSE];
		}
	}
	/* A port's counts stand in for those of its QPs, but the port may lack this one. */
	read_counters(expectation, &total, &value);
	value = max(value, per_qp);
	sum->low += value;
	sum->partial |= partial;
	if (!bounded || sum->high == U64_MAX)
		sum->high = U64_MAX;
	else
		sum->high += value + (partial ? total.counters.value[UNKNOWN_CAUSE] : 0);
}

/* A consumer that has waited in vain may move its QP to ERR before the device does. */
static u64 count_failures(const struct qp_record *qp)
{
	return qp->progress[RDMAFAULT_P_FAILURES] +
	       (!qp->failed && qp_is_in_error(qp) && qp_was_abandoned(qp));
}

static void add_qp(struct qp_sum *sum, enum measure measure, const struct qp_delta *delta)
{
	const struct qp_record *qp = &delta->since;

	if (measure == MEASURE_FAILED_QPS && qp->in_line) {
		sum->partial |= qp_has_packets(qp);
		return;
	}
	sum->measured = true;
	if (measure == MEASURE_NEW_QPS)
		sum->low += delta->is_new;
	else
		sum->low += count_failures(qp) > (delta->last ? count_failures(delta->last) : 0);
}

void sum_add(struct qp_sum *sum, const struct expectation *expectation,
	     const struct qp_delta *deltas, size_t count)
{
	size_t i;

	sum->any_selected |= count > 0;
	if (expectation->measure == MEASURE_COUNTERS) {
		add_counters(sum, expectation, deltas, count);
		return;
	}
	for (i = 0; i < count; i++)
		add_qp(sum, expectation->measure, &deltas[i]);
	sum->high = sum->partial ? U64_MAX : sum->low;
}

struct measurement sum_measure(const struct qp_sum *sum, const char *lost)
{
	/* Else a mistaken selector would satisfy every "= 0". */
	if (!sum->any_selected)
		return measurement_unknown(lost ?: "no QP was selected");
	if (!sum->measured)
		return measurement_unknown("it cannot be measured on these QPs; 'rdmafault link show' says why");
	if (lost)
		return measurement_at_least(sum->low, lost);
	return (struct measurement){
		true, sum->low, sum->high,
		"it cannot be measured on some of these QPs; selectors can leave them out"
	};
}
