/* SPDX-License-Identifier: GPL-2.0 */
/* Which of a rule's matches fire. */
#ifndef RF_CORE_RULE_TRIGGER_H
#define RF_CORE_RULE_TRIGGER_H

#include "scan.h"

/* In the order printed. */
enum rf_trigger {
	RF_TRIG_AFTER,
	RF_TRIG_EVERY,
	RF_TRIG_NTH,
	RF_TRIG_PROB,
	RF_TRIG_GEMODEL,
	RF_TRIG_BURST,
	RF_TRIG_TIMES,
	RF_TRIG_START,
	RF_TRIG_FOR,
	RF_TRIG_PERIOD,
	RF_TRIG_DUTY,
	RF_TRIG_SEED,
	RF_TRIG_COUNT
};

/* The Gilbert-Elliott model's probabilities: netem's p, r, 1-h and 1-k. */
enum { RF_GE_TO_BAD, RF_GE_TO_GOOD, RF_GE_LOSS_BAD, RF_GE_LOSS_GOOD, RF_GE_COUNT };

struct rf_triggers {
	u32 given;			/* a bit for each enum rf_trigger */
	bool times_per_qp;
	u64 value[RF_TRIG_COUNT];	/* 0 unless given, or implied by the action */
	u64 period_on;
	u32 gemodel[RF_GE_COUNT];
	struct rf_word word[RF_TRIG_COUNT];
};

/* What all of a rule's QPs share. It is written only if the rule has nth or times. */
struct rf_trigger_shared {
	u64 added_at;
	atomic64_t matches;
	atomic64_t firings;
	atomic64_t bursts;		/* that have begun and are not over */
};

/* One QP's state in one rule. The caller serialises its use. */
struct rf_trigger_state {
	u64 matches;
	u64 firings;
	u32 ordinal;
	u32 burst_left;
	bool bad;			/* the Gilbert-Elliott state */
};

/* Independent random numbers for one match. */
enum rf_draw { RF_DRAW_FIRE, RF_DRAW_TRANSITION, RF_DRAW_ACTION };

static inline bool rf_trigger_given(const struct rf_triggers *triggers, enum rf_trigger which)
{
	return triggers->given & BIT(which);
}

static inline bool rf_trigger_is_random(const struct rf_triggers *triggers)
{
	return triggers->given & (BIT(RF_TRIG_PROB) | BIT(RF_TRIG_GEMODEL));
}

static inline bool rf_trigger_is_timed(const struct rf_triggers *triggers)
{
	return triggers->value[RF_TRIG_START] || triggers->value[RF_TRIG_FOR] ||
	       triggers->value[RF_TRIG_PERIOD];
}

static inline void rf_trigger_default_seed(struct rf_triggers *triggers, u64 seed)
{
	if (!rf_trigger_given(triggers, RF_TRIG_SEED))
		triggers->value[RF_TRIG_SEED] = seed;
	triggers->given |= BIT(RF_TRIG_SEED);
}

/* Return: when the rule's "for" is over, or RF_NEVER. It holds nothing beyond that time. */
static inline u64 rf_trigger_end(const struct rf_triggers *triggers,
				 const struct rf_trigger_shared *shared)
{
	const u64 *value = triggers->value;

	return value[RF_TRIG_FOR] ? shared->added_at + value[RF_TRIG_START] + value[RF_TRIG_FOR] :
				    RF_NEVER;
}

extern const struct rf_names rf_trigger_names;

bool rf_trigger_parse(struct rf_scan *scan, struct rf_triggers *triggers, enum rf_trigger which);
bool rf_trigger_finish(struct rf_triggers *triggers, struct rf_error *error);
void rf_trigger_print(struct rf_text *text, const struct rf_triggers *triggers);

u64 rf_trigger_armed_for(const struct rf_triggers *triggers,
			 const struct rf_trigger_shared *shared, u64 now);
u64 rf_trigger_window(const struct rf_triggers *triggers, const struct rf_trigger_shared *shared,
		      u64 now, u64 *next);
bool rf_trigger_expired(const struct rf_triggers *triggers,
			const struct rf_trigger_shared *shared, u64 now);
bool rf_trigger_fires(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
		      struct rf_trigger_state *state);
void rf_trigger_end_burst(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
			  struct rf_trigger_state *state);
u32 rf_trigger_random(const struct rf_triggers *triggers, const struct rf_trigger_state *state,
		      enum rf_draw draw);

/* @random / 2^32 of @value. */
static inline u64 rf_scale(u64 value, u32 random)
{
	return (value >> 32) * random + ((value & U32_MAX) * random >> 32);
}

#endif
