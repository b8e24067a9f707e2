// SPDX-License-Identifier: GPL-2.0
/* These measures are sums over QPs: the counters, failed_qps and new_qps. */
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

/* Return: whether any of the expectation's counters is measured on @qp. */
static bool read_counters(const struct expectation *expectation, const struct qp_record *qp,
			  u64 *sum)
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
	return qp_may_have_traffic(since) && (since->reliable || !rf_counter_is_wire(counter));
}

static bool is_cause(int counter)
{
	return counter >= RDMAFAULT_C_RETRANSMITS && counter < UNKNOWN_CAUSE;
}

void sum_add_counters(struct qp_sum *sum, const struct expectation *expectation,
		      const struct qp_delta *deltas, size_t count)
{
	struct qp_record total = deltas_total(deltas, count);
	int counter = expectation->first_counter;
	bool partial = false, bounded = true;
	u64 value, per_qp = 0;

	array_for_each(delta, deltas, count) {
		const struct qp_record *since = &delta->since;

		if (read_counters(expectation, since, &value)) {
			sum->measured = true;
			per_qp += qp_counter_is_from_driver(since, counter) ? 0 : value;
		} else if (may_have_counted(since, counter)) {
			partial = true;
			/* A driver may count retransmissions without their causes. */
			bounded &= is_cause(counter) && since->measured[UNKNOWN_CAUSE];
		}
	}
	/* A port's counters replace those of its QPs in the total, but it may lack this counter. */
	read_counters(expectation, &total, &value);
	value = max(value, per_qp);
	sum->low += value;
	sum->partial |= partial;
	if (!bounded || sum->high == U64_MAX)
		sum->high = U64_MAX;
	else
		sum->high += value + (partial ? total.counters.value[UNKNOWN_CAUSE] : 0);
}

/* An application or ULP that times out may move its QP to ERR before the device does. */
static u64 count_failures(const struct qp_record *qp)
{
	return qp->progress[RDMAFAULT_P_FAILURES] +
	       (!qp->failed && qp_is_in_error(qp) && qp_was_abandoned(qp));
}

void sum_add_failed_qps(struct qp_sum *sum, const struct expectation *expectation,
			const struct qp_delta *deltas, size_t count)
{
	array_for_each(delta, deltas, count) {
		const struct qp_record *qp = &delta->since, *last = delta->last;

		/* The state of a QP that is only seen in line is not known. */
		if (qp->in_line) {
			sum->partial |= qp_has_packets(qp);
			continue;
		}
		sum->measured = true;
		sum->low += count_failures(qp) > (last ? count_failures(last) : 0);
	}
	sum->high = sum->partial ? U64_MAX : sum->low;
}

void sum_add_new_qps(struct qp_sum *sum, const struct expectation *expectation,
		     const struct qp_delta *deltas, size_t count)
{
	sum->measured = true;
	while (count--)
		sum->low += deltas[count].is_new;
	sum->high = sum->low;
}

struct measurement sum_measure(const struct scenario_run *run,
			       const struct expectation *expectation)
{
	const struct qp_sum *sum = &run->stats.sums[expectation - run->scenario->expectations];
	const char *lost = run->stats.lost;

	/* Without this test, a mistyped selector would satisfy every "= 0". */
	if (!sum->any_selected)
		return measurement_unknown(lost ?: "no QP was selected; check the selectors");
	if (!sum->measured)
		return measurement_unknown("not measurable on the selected QPs; 'rdmafault link show' says why");
	if (lost)
		return measurement_at_least(sum->low, lost);
	return (struct measurement){
		true, sum->low, sum->high,
		"not measurable on some of the selected QPs; add selectors to exclude them"
	};
}
