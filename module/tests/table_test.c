// SPDX-License-Identifier: GPL-2.0
/* These cases catch a row that was added to a table without all that it needs. */
#include "core/counters.h"
#include "test.h"

static void every_counter_has_a_row(struct kunit *test)
{
	char path[RF_COUNTER_PATH_MAX];
	int id;

	rf_for_each_counter(id) {
		const struct rf_counter_info *info = &rf_counter_info[id];

		KUNIT_ASSERT_TRUE_MSG(test, info->planes && info->help && rf_counter_name(id),
				      "counter %d", id);
		KUNIT_EXPECT_TRUE_MSG(test, !info->members == !info->label, "%s", info->name);
		KUNIT_EXPECT_LT(test, strlen(rf_counter_path(path, id)), sizeof(path) - 1);
	}
}

/* Field N of the storage holds N + 1, so each counter shows which field it came from. */
static void every_counter_has_its_own_field(struct kunit *test)
{
	struct rf_counters *sum = kunit_kzalloc(test, sizeof(*sum), GFP_KERNEL);
	const size_t wire_fields = sizeof(struct rf_wire_counters) / sizeof(u64);
	struct {
		struct rf_wire_counters wire;
		struct rf_verbs_counters verbs;
	} stored;
	u64 *fields = (u64 *)&stored;
	size_t i;
	int id;

	KUNIT_ASSERT_NOT_NULL(test, sum);
	for (i = 0; i < sizeof(stored) / sizeof(u64); i++)
		fields[i] = i + 1;
	rf_counters_add_wire(sum, &stored.wire);
	rf_counters_add_verbs(sum, &stored.verbs);
	KUNIT_EXPECT_EQ(test, sum->value[RDMAFAULT_C_WITHHELD], stored.wire.responses_withheld);
	KUNIT_EXPECT_EQ(test, sum->value[RDMAFAULT_C_POSTS + RDMAFAULT_POST_RECV],
			stored.verbs.posts[RDMAFAULT_POST_RECV]);

	for (i = 0; i < sizeof(stored) / sizeof(u64); i++) {
		int readers = 0;

		rf_for_each_counter(id)
			readers += sum->value[id] == i + 1 &&
				   (i < wire_fields) == rf_counter_is_wire(id);
		KUNIT_EXPECT_EQ_MSG(test, readers, 1, "field %zu", i);
	}
}

static void an_action_has_a_function_where_it_has_a_form(struct kunit *test)
{
	static const char *const functions[RF_ACT_COUNT][RF_PLANES] = {
#define RF_ACTION(id, wire, verbs, ...) \
	[RF_ACT_##id] = { #wire, #verbs },
#include "core/rule/action_table.h"
	};
	int i, plane;

	for (i = 0; i < RF_ACT_COUNT; i++)
		for (plane = 0; plane < RF_PLANES; plane++)
			KUNIT_EXPECT_EQ_MSG(test, !strcmp(functions[i][plane], "NULL"),
					    !rf_actions[i].form[plane].types, "%s at %s",
					    rf_actions[i].name, rf_plane_names[plane]);
}

static void every_option_belongs_to_an_action(struct kunit *test)
{
	u32 options = 0;
	int i;

	for (i = 0; i < RF_ACT_COUNT; i++)
		options |= rf_actions[i].options;
	for (i = 0; i < RF_OPT_COUNT; i++)
		KUNIT_EXPECT_TRUE_MSG(test, options & BIT(i), "%s", rf_options[i].name);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(every_counter_has_a_row),
	KUNIT_CASE(every_counter_has_its_own_field),
	KUNIT_CASE(an_action_has_a_function_where_it_has_a_form),
	KUNIT_CASE(every_option_belongs_to_an_action),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_table", .test_cases = cases };

kunit_test_suite(suite);
