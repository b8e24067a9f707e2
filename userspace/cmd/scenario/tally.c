// SPDX-License-Identifier: GPL-2.0
/* The measures that are sums over QPs: counters, failed_qps and new_qps. */
#include "run.h"

#define UNKNOWN_CAUSE (RDMAFAULT_C_RETRANSMITS + RDMAFAULT_CAUSE_UNKNOWN)

struct qp_record changes_total(const struct change *changes, size_t count)
{
	struct qp_list list = { checked(calloc(count + 1, sizeof(*list.qps))), count };
	struct qp_record total;
	size_t i;

	for (i = 0; i < count; i++)
		list.qps[i] = changes[i].since;
	total = qps_total(&list);
	free(list.qps);
	return total;
}

/* Return: whether any counter of the expectation is measured. */
static bool sum_of(const struct expectation *expectation, const struct qp_record *qp, u64 *sum)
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

static void add_counters(struct tally *tally, const struct expectation *expectation,
			 const struct change *changes, size_t count)
{
	struct qp_record total = changes_total(changes, count);
	int counter = expectation->first_counter;
	bool partial = false, bounded = true;
	u64 value, of_own = 0;
	size_t i;

	for (i = 0; i < count; i++) {
		const struct qp_record *since = &changes[i].since;

		if (sum_of(expectation, since, &value)) {
			tally->measured = true;
			of_own += qp_counter_is_drivers(since, counter) ? 0 : value;
		} else if (may_have_counted(since, counter)) {
			partial = true;
			/* A driver may count retransmissions without their causes. */
			bounded &= is_cause(counter) && since->measured[UNKNOWN_CAUSE];
		}
	}
	/* A port's counts stand in for those of its QPs, but the port may lack this one. */
	sum_of(expectation, &total, &value);
	value = max(value, of_own);
	tally->low += value;
	tally->partial |= partial;
	if (!bounded || tally->high == U64_MAX)
		tally->high = U64_MAX;
	else
		tally->high += value + (partial ? total.counters.value[UNKNOWN_CAUSE] : 0);
}

/* A consumer that has waited in vain may move its QP to ERR before the device does. */
static u64 failures_of(const struct qp_record *qp)
{
	return qp->progress[RDMAFAULT_P_FAILURES] +
	       (!qp->failed && qp_is_in_error(qp) && qp_was_given_up(qp));
}

static void add_qp(struct tally *tally, enum measure measure, const struct change *change)
{
	const struct qp_record *qp = &change->since;

	if (measure == MEASURE_FAILED_QPS && qp->in_line) {
		tally->partial |= qp_has_packets(qp);
		return;
	}
	tally->measured = true;
	if (measure == MEASURE_NEW_QPS)
		tally->low += change->is_new;
	else
		tally->low += failures_of(qp) > (change->last ? failures_of(change->last) : 0);
}

void tally_add(struct tally *tally, const struct expectation *expectation,
	       const struct change *changes, size_t count)
{
	size_t i;

	tally->any_selected |= count > 0;
	if (expectation->measure == MEASURE_COUNTERS) {
		add_counters(tally, expectation, changes, count);
		return;
	}
	for (i = 0; i < count; i++)
		add_qp(tally, expectation->measure, &changes[i]);
	tally->high = tally->partial ? U64_MAX : tally->low;
}

struct finding tally_find(const struct tally *tally, const char *lost)
{
	/* Else a mistaken selector would satisfy every "= 0". */
	if (!tally->any_selected)
		return finding_unknown(lost ?: "no QP was selected");
	if (!tally->measured)
		return finding_unknown("it cannot be measured on these QPs; 'rdmafault link show' says why");
	if (lost)
		return finding_at_least(tally->low, lost);
	return (struct finding){
		true, tally->low, tally->high,
		"it cannot be measured on some of these QPs; selectors can leave them out"
	};
}
