// SPDX-License-Identifier: GPL-2.0
#include "test.h"

#define DRAWS 100000

/* Return: a bit for each of the first 64 matches of one QP. */
static u64 pattern(struct kunit *test, const char *text, u32 ordinal)
{
	const struct rf_rule *rule = rf_test_rule(test, text);
	struct rf_trigger_state state = { .ordinal = ordinal };
	struct rf_trigger_shared shared = {};
	u64 bits = 0;
	int i;

	for (i = 0; i < 64; i++)
		bits |= (u64)rf_trigger_fires(&rule->triggers, &shared, &state) << i;
	return bits;
}

static void counts_choose_the_right_matches(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, pattern(test, "drop", 0), U64_MAX);
	KUNIT_EXPECT_EQ(test, pattern(test, "drop after 4 times 3", 0), 0x70);
	KUNIT_EXPECT_EQ(test, pattern(test, "drop after 1 every 4 times 2", 0), 0x110);
	KUNIT_EXPECT_EQ(test, pattern(test, "drop nth 9 burst 2", 0), 0x300);
	KUNIT_EXPECT_EQ(test, pattern(test, "drop every 8 burst 3 times 2", 0), 0x38380);
}

/* Users keep seeds. If this fails, every stored seed replays another failure. */
static void seeds_keep_their_meaning(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, pattern(test, "drop prob 50% seed 7", 0), 0xc2da315bf3325468ULL);
	KUNIT_EXPECT_EQ(test, pattern(test, "drop prob 50% seed 7", 1), 0xe5aa0070b5444a92ULL);
}

static void losses(struct kunit *test, const char *text, u32 *lost, u32 *runs)
{
	struct rf_rule *rule = rf_test_rule(test, text);
	struct rf_trigger_shared shared = {};
	struct rf_trigger_state state = {};
	bool last = false, fires;
	struct rnd_state random;
	int i;

	rf_test_seed(test, &random);
	rf_trigger_default_seed(&rule->triggers, prandom_u32_state(&random));
	for (*lost = *runs = i = 0; i < DRAWS; i++, last = fires) {
		fires = rf_trigger_fires(&rule->triggers, &shared, &state);
		*lost += fires;
		*runs += fires && !last;
	}
}

/* The margins are five standard deviations. */
static void loss_models_lose_what_was_asked(struct kunit *test)
{
	u32 lost, runs;

	losses(test, "drop prob 1%", &lost, &runs);
	KUNIT_EXPECT_LT(test, abs((int)lost - 1000), 160);
	/* The state is bad for p / (p + r) of the time, for 1 / r packets in a row. */
	losses(test, "drop gemodel 5% 20%", &lost, &runs);
	KUNIT_EXPECT_LT(test, abs((int)lost - 20000), 1700);
	KUNIT_EXPECT_LT(test, abs((int)runs - 4000), 250);
	losses(test, "drop gemodel 5% 20% 50% 10%", &lost, &runs);
	KUNIT_EXPECT_LT(test, abs((int)lost - 18000), 900);
}

/* One QP never looks ahead, because its countdown is cleared before each match. */
static void looking_ahead_changes_no_decision(struct kunit *test)
{
	static const char *const rules[] = {
		"drop prob 0.1%", "drop prob 40% after 70 every 3", "drop every 500 burst 4",
		"drop gemodel 0.2% 20% 50% 0.1% every 2", "drop nth 900 burst 2", "drop after 999",
		"drop prob 1% times 5", "drop prob 1% burst 2 times 3 per qp", "drop prob 0%",
	};
	struct rnd_state random;
	int i, match;

	rf_test_seed(test, &random);
	for (i = 0; i < ARRAY_SIZE(rules); i++) {
		struct rf_triggers *triggers = &rf_test_rule(test, rules[i])->triggers;
		struct rf_trigger_shared shared[2] = {};
		struct rf_trigger_state ahead = {}, plain = {};
		int quiet = 0;

		rf_trigger_default_seed(triggers, prandom_u32_state(&random));
		for (match = 0; match < DRAWS / 10; match++) {
			plain.quiet_until = 0;
			quiet += rf_trigger_is_quiet(&ahead);
			KUNIT_ASSERT_EQ(test, rf_trigger_fires(triggers, &shared[0], &ahead),
					rf_trigger_fires(triggers, &shared[1], &plain));
		}
		KUNIT_EXPECT_LT(test, 900, quiet);
	}
}

static void a_used_up_rule_writes_nothing_that_is_shared(struct kunit *test)
{
	const struct rf_triggers *triggers = &rf_test_rule(test, "drop nth 3")->triggers;
	struct rf_trigger_state states[8] = {};
	struct rf_trigger_shared shared = {};
	int i;

	for (i = 0; i < ARRAY_SIZE(states); i++)
		KUNIT_EXPECT_EQ(test, rf_trigger_fires(triggers, &shared, &states[i]), i == 2);
	KUNIT_EXPECT_EQ(test, atomic64_read(&shared.matches), 3);
}

static void time_windows(struct kunit *test)
{
	const struct rf_triggers *triggers =
		&rf_test_rule(test, "drop start 10us for 22us period 10us duty 30%")->triggers;
	static const u32 armed_for[][2] = {
		{ 9, 0 }, { 10, 3 }, { 12, 1 }, { 13, 0 }, { 20, 3 }, { 30, 2 }, { 32, 0 },
		{ 40, 0 }
	};
	struct rf_trigger_shared shared = { .added_at = 5 };
	int i;

	for (i = 0; i < ARRAY_SIZE(armed_for); i++) {
		u64 now = 5 + armed_for[i][0] * NSEC_PER_USEC;

		KUNIT_EXPECT_EQ(test, rf_trigger_armed_for(triggers, &shared, now),
				armed_for[i][1] * NSEC_PER_USEC);
		KUNIT_EXPECT_EQ(test, rf_trigger_expired(triggers, &shared, now),
				armed_for[i][0] >= 32);
	}
}

static void a_spent_rule_expires_with_its_last_burst(struct kunit *test)
{
	const struct rf_triggers *triggers = &rf_test_rule(test, "drop burst 3 times 2")->triggers;
	struct rf_trigger_state finishes = {}, leaves = {};
	struct rf_trigger_shared shared = {};
	int i;

	KUNIT_EXPECT_TRUE(test, rf_trigger_fires(triggers, &shared, &leaves));
	for (i = 0; i < 3; i++) {
		KUNIT_EXPECT_TRUE(test, rf_trigger_fires(triggers, &shared, &finishes));
		KUNIT_EXPECT_FALSE(test, rf_trigger_expired(triggers, &shared, 0));
	}
	rf_trigger_end_burst(triggers, &shared, &finishes);
	KUNIT_EXPECT_FALSE(test, rf_trigger_expired(triggers, &shared, 0));
	rf_trigger_end_burst(triggers, &shared, &leaves);
	KUNIT_EXPECT_TRUE(test, rf_trigger_expired(triggers, &shared, 0));
}

static void jitter_fills_its_range(struct kunit *test)
{
	const struct rf_rule *rule = rf_test_rule(test, "delay 50s jitter 10s seed 1");
	struct rf_trigger_state state = {};
	u64 least = U64_MAX, most = 0;

	for (state.matches = 0; state.matches < 1000; state.matches++) {
		least = min(least, rf_rule_delay(rule, &state));
		most = max(most, rf_rule_delay(rule, &state));
	}
	KUNIT_EXPECT_EQ(test, least / NSEC_PER_SEC, 40);
	KUNIT_EXPECT_EQ(test, most / NSEC_PER_SEC, 59);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(counts_choose_the_right_matches),
	KUNIT_CASE(seeds_keep_their_meaning),
	KUNIT_CASE(loss_models_lose_what_was_asked),
	KUNIT_CASE(looking_ahead_changes_no_decision),
	KUNIT_CASE(a_used_up_rule_writes_nothing_that_is_shared),
	KUNIT_CASE(time_windows),
	KUNIT_CASE(a_spent_rule_expires_with_its_last_burst),
	KUNIT_CASE(jitter_fills_its_range),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_trigger", .test_cases = cases };

kunit_test_suite(suite);
