// SPDX-License-Identifier: GPL-2.0
#include "trigger.h"

#define YEAR_NS (365ULL * 24 * 3600 * NSEC_PER_SEC)
#define COUNT_MAX (U64_MAX / 2)

enum argument { COUNT, TIME, PERCENT, MODEL };

static const struct trigger_info {
	const char *name;
	enum argument argument;
	u64 least;
	u64 most;
} trigger_table[RF_TRIG_COUNT] = {
	[RF_TRIG_AFTER] = { "after", COUNT, 0, COUNT_MAX },
	[RF_TRIG_EVERY] = { "every", COUNT, 1, COUNT_MAX },
	[RF_TRIG_NTH] = { "nth", COUNT, 1, COUNT_MAX },
	[RF_TRIG_PROB] = { "prob", PERCENT },
	[RF_TRIG_GEMODEL] = { "gemodel", MODEL },
	[RF_TRIG_BURST] = { "burst", COUNT, 1, U32_MAX },
	[RF_TRIG_TIMES] = { "times", COUNT, 1, COUNT_MAX },
	[RF_TRIG_START] = { "start", TIME, 0, YEAR_NS },
	[RF_TRIG_FOR] = { "for", TIME, 1, YEAR_NS },
	[RF_TRIG_PERIOD] = { "period", TIME, 1, YEAR_NS },
	[RF_TRIG_DUTY] = { "duty", PERCENT, 1 },
	[RF_TRIG_SEED] = { "seed", COUNT, 0, U64_MAX - 1 },
};

const struct rf_names rf_trigger_names = RF_NAMES_INIT(trigger_table);

static bool parse_gemodel(struct rf_scan *scan, u32 *model)
{
	int i;

	model[RF_GE_LOSS_BAD] = RF_CERTAIN;
	for (i = 0; i < RF_GE_COUNT && (i < RF_GE_LOSS_BAD || rf_scan_digit_follows(scan)); i++)
		if (!rf_scan_value(scan, "two to four percentages: P R [1-H [1-K]]") ||
		    !rf_scan_percent(scan, true, &model[i]))
			return false;
	return true;
}

/* The keyword has just been read. */
bool rf_trigger_parse(struct rf_scan *scan, struct rf_triggers *triggers, enum rf_trigger which)
{
	const struct trigger_info *info = &trigger_table[which];
	u64 *value = &triggers->value[which];
	u32 ppb;

	if (rf_trigger_given(triggers, which))
		return rf_scan_fail(scan, "is given twice");
	triggers->given |= BIT(which);
	triggers->word[which] = scan->word;

	switch (info->argument) {
	case MODEL:
		return parse_gemodel(scan, triggers->gemodel);
	case COUNT:
		if (!rf_scan_value(scan, "a number") ||
		    !rf_scan_number(scan, info->least, info->most, value))
			return false;
		break;
	case TIME:
		if (!rf_scan_value(scan, "a time, such as 10s") ||
		    !rf_scan_time(scan, info->most, value))
			return false;
		break;
	case PERCENT:
		if (!rf_scan_value(scan, "a percentage, such as 1%") ||
		    !rf_scan_percent(scan, false, &ppb))
			return false;
		*value = ppb;
		break;
	}
	if (*value < info->least)
		return rf_scan_fail(scan, "must be more than zero, or the rule never fires");

	if (which == RF_TRIG_TIMES && rf_scan_accept(scan, "per")) {
		if (!rf_scan_accept(scan, "qp"))
			return rf_scan_fail(scan, "must be followed by 'qp'");
		triggers->times_per_qp = true;
	}
	return true;
}

bool rf_trigger_finish(struct rf_triggers *triggers, struct rf_error *error)
{
	u64 duty = triggers->value[RF_TRIG_DUTY] ?: RF_CERTAIN / 2;
	u64 whole, rest;
	int i;

	for (i = RF_TRIG_AFTER; i <= RF_TRIG_GEMODEL; i++)
		if (i != RF_TRIG_NTH && rf_trigger_given(triggers, i) &&
		    rf_trigger_given(triggers, RF_TRIG_NTH))
			return rf_fail(error, triggers->word[i],
				       "'%s' cannot go with 'nth', which names one match by itself",
				       trigger_table[i].name);
	if (rf_trigger_given(triggers, RF_TRIG_PROB) && rf_trigger_given(triggers, RF_TRIG_GEMODEL))
		return rf_fail(error, triggers->word[RF_TRIG_GEMODEL],
			       "'gemodel' and 'prob' are two loss models: choose one");
	if (rf_trigger_given(triggers, RF_TRIG_DUTY) && !rf_trigger_given(triggers, RF_TRIG_PERIOD))
		return rf_fail(error, triggers->word[RF_TRIG_DUTY],
			       "'duty' needs a 'period', such as: period 1s duty 10%%");

	whole = div64_u64_rem(triggers->value[RF_TRIG_PERIOD], RF_CERTAIN, &rest);
	triggers->period_on = whole * duty + div64_u64(rest * duty, RF_CERTAIN);
	return true;
}

void rf_trigger_print(struct rf_text *text, const struct rf_triggers *triggers)
{
	int which, i;

	for (which = 0; which < RF_TRIG_COUNT; which++) {
		u64 value = triggers->value[which];

		if (!rf_trigger_given(triggers, which))
			continue;
		rf_text_word(text, "%s", trigger_table[which].name);
		switch (trigger_table[which].argument) {
		case COUNT:
			rf_text_word(text, "%llu", value);
			break;
		case TIME:
			rf_text_time(text, value);
			break;
		case PERCENT:
			rf_text_percent(text, value);
			break;
		case MODEL:
			for (i = 0; i < RF_GE_COUNT; i++)
				rf_text_percent(text, triggers->gemodel[i]);
			break;
		}
		if (which == RF_TRIG_TIMES && triggers->times_per_qp)
			rf_text_word(text, "per qp");
	}
}

/* Return: how much longer the rule stays armed; 0 if it is not, RF_NEVER if for good. */
u64 rf_trigger_armed_for(const struct rf_triggers *triggers,
			 const struct rf_trigger_shared *shared, u64 now)
{
	u64 start = shared->added_at + triggers->value[RF_TRIG_START];
	u64 length = triggers->value[RF_TRIG_FOR];
	u64 period = triggers->value[RF_TRIG_PERIOD];
	u64 left = RF_NEVER, phase;

	if (now < start || (length && now - start >= length))
		return 0;
	if (length)
		left = start + length - now;
	if (!period)
		return left;
	div64_u64_rem(now - start, period, &phase);
	return phase < triggers->period_on ? min(left, triggers->period_on - phase) : 0;
}

/*
 * Return: which stretch of being armed @now is in, from 1; 0 if none.
 * @next is lowered to when the next begins.
 */
u64 rf_trigger_window(const struct rf_triggers *triggers, const struct rf_trigger_shared *shared,
		      u64 now, u64 *next)
{
	u64 start = shared->added_at + triggers->value[RF_TRIG_START];
	u64 period = triggers->value[RF_TRIG_PERIOD];
	u64 window = period && now >= start ? div64_u64(now - start, period) + 1 : 1;

	if (now < start)
		*next = min(*next, start);
	else if (period && !rf_trigger_expired(triggers, shared, now))
		*next = min(*next, start + window * period);
	return rf_trigger_armed_for(triggers, shared, now) ? window : 0;
}

/*
 * Whether it will never fire again: its time is over, or its budget is spent and so
 * are its bursts. In the second case it may still hold what it took.
 */
bool rf_trigger_expired(const struct rf_triggers *triggers,
			const struct rf_trigger_shared *shared, u64 now)
{
	const u64 *value = triggers->value;

	if (now >= rf_trigger_end(triggers, shared))
		return true;
	if (atomic64_read(&shared->bursts))
		return false;
	return (value[RF_TRIG_NTH] && (u64)atomic64_read(&shared->matches) >= value[RF_TRIG_NTH]) ||
	       (value[RF_TRIG_TIMES] &&
		(u64)atomic64_read(&shared->firings) >= value[RF_TRIG_TIMES]);
}

/* The SplitMix64 finaliser. */
static u64 mix(u64 x)
{
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
	return x ^ x >> 31;
}

/*
 * A function of the seed, the QP's ordinal and its match count, and of nothing
 * else. Users keep seeds to replay failures: the numbers must never change.
 */
u32 rf_trigger_random(const struct rf_triggers *triggers, const struct rf_trigger_state *state,
		      enum rf_draw draw)
{
	const u64 golden = 0x9e3779b97f4a7c15ULL;
	u64 stream = mix(mix(triggers->value[RF_TRIG_SEED] + golden) +
			 ((u64)state->ordinal << 8 | draw));

	return mix(stream + state->matches * golden) >> 32;
}

static bool chance(const struct rf_triggers *triggers, const struct rf_trigger_state *state,
		   enum rf_draw draw, u32 ppb)
{
	return rf_scale(RF_CERTAIN, rf_trigger_random(triggers, state, draw)) < ppb;
}

/* As in netem, the state that a packet finds decides its fate, and then changes. */
static bool gemodel_loses(const struct rf_triggers *triggers, struct rf_trigger_state *state)
{
	const u32 *model = triggers->gemodel;
	bool bad = state->bad;

	if (chance(triggers, state, RF_DRAW_TRANSITION, model[bad ? RF_GE_TO_GOOD : RF_GE_TO_BAD]))
		state->bad = !bad;
	return chance(triggers, state, RF_DRAW_FIRE, model[bad ? RF_GE_LOSS_BAD : RF_GE_LOSS_GOOD]);
}

static bool is_chosen(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
		      struct rf_trigger_state *state)
{
	const u64 *value = triggers->value;
	u64 rest = 0;

	if (value[RF_TRIG_NTH])
		return (u64)atomic64_inc_return(&shared->matches) == value[RF_TRIG_NTH];
	if (state->matches <= value[RF_TRIG_AFTER])
		return false;
	if (value[RF_TRIG_EVERY])
		div64_u64_rem(state->matches - value[RF_TRIG_AFTER], value[RF_TRIG_EVERY], &rest);
	if (rest)
		return false;
	if (rf_trigger_given(triggers, RF_TRIG_PROB))
		return chance(triggers, state, RF_DRAW_FIRE, value[RF_TRIG_PROB]);
	return !rf_trigger_given(triggers, RF_TRIG_GEMODEL) || gemodel_loses(triggers, state);
}

static bool take_from_budget(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
			     struct rf_trigger_state *state)
{
	u64 times = triggers->value[RF_TRIG_TIMES];

	if (!times)
		return true;
	if (triggers->times_per_qp)
		return ++state->firings <= times;
	/* Read first, so that a spent budget is no longer written to. */
	return (u64)atomic64_read(&shared->firings) < times &&
	       (u64)atomic64_inc_return(&shared->firings) <= times;
}

/* Only a rule that can be spent needs its bursts counted. */
static bool counts_bursts(const struct rf_triggers *triggers)
{
	return triggers->value[RF_TRIG_NTH] ||
	       (triggers->value[RF_TRIG_TIMES] && !triggers->times_per_qp);
}

/* Ends the QP's burst, if it is in one. Call it before the QP's @state is thrown away. */
void rf_trigger_end_burst(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
			  struct rf_trigger_state *state)
{
	if (state->burst_left && counts_bursts(triggers))
		atomic64_dec(&shared->bursts);
	state->burst_left = 0;
}

/* Takes one match, made while the rule is armed. */
bool rf_trigger_fires(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
		      struct rf_trigger_state *state)
{
	state->matches++;
	if (state->burst_left) {
		if (state->burst_left == 1)
			rf_trigger_end_burst(triggers, shared, state);
		else
			state->burst_left--;
		return true;
	}
	if (!is_chosen(triggers, shared, state) || !take_from_budget(triggers, shared, state))
		return false;
	if (triggers->value[RF_TRIG_BURST] > 1) {
		state->burst_left = triggers->value[RF_TRIG_BURST] - 1;
		if (counts_bursts(triggers))
			atomic64_inc(&shared->bursts);
	}
	return true;
}
