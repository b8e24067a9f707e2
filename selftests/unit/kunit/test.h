/* SPDX-License-Identifier: GPL-2.0 */
/*
 * This header stands in for KUnit, so that the cases of module/tests/ also run as an
 * ordinary program. It has only what those cases use.
 */
#ifndef RF_UNIT_KUNIT_TEST_H
#define RF_UNIT_KUNIT_TEST_H

#include <assert.h>
#include <linux/slab.h>

#include "core/base.h"

/* KUnit's own header brings these names into every test file. */
#ifndef BIT_ULL
#define BIT_ULL(n) (1ULL << (n))
#endif
#ifndef __aligned
#define __aligned(bytes) __attribute__((aligned(bytes)))
#endif
#define WARN_ON(condition) assert(!(condition))

struct kunit {
	const char *name;
	void *priv;
	bool failed;
};

struct kunit_case {
	void (*run_case)(struct kunit *test);
	const char *name;
};

struct kunit_suite {
	const char *name;
	int (*init)(struct kunit *test);
	void (*exit)(struct kunit *test);
	struct kunit_case *test_cases;
	struct kunit_suite *next;
};

#define KUNIT_CASE(function) { .run_case = function, .name = #function }

void kunit_register(struct kunit_suite *suite);

#define kunit_test_suite(suite)						\
	static void __attribute__((constructor)) register_##suite(void)	\
	{								\
		kunit_register(&(suite));				\
	}

/* The memory is zeroed, and is freed when the case ends. */
void *kunit_kcalloc(struct kunit *test, size_t count, size_t size, int gfp);
#define kunit_kzalloc(test, size, gfp) kunit_kcalloc(test, 1, size, gfp)

__printf(2, 3) void kunit_info(struct kunit *test, const char *format, ...);

/* If @fatal is set, the case ends here. @format may be NULL. */
__printf(5, 6)
void kunit_fail(struct kunit *test, bool fatal, const char *file, int line, const char *format,
		...);

#define KUNIT_CHECK(test, fatal, holds, what, ...)				\
	do {									\
		if (!(holds)) {							\
			kunit_info(test, "expected " what);			\
			kunit_fail(test, fatal, __FILE__, __LINE__, __VA_ARGS__);	\
		}								\
	} while (0)
#define KUNIT_WORDS(...) __VA_ARGS__

#define KUNIT_TRUTH(test, fatal, condition, ...) \
	KUNIT_CHECK(test, fatal, condition, KUNIT_WORDS("%s", #condition), __VA_ARGS__)

#define KUNIT_COMPARE(test, fatal, left, op, right, ...)				\
	do {										\
		__auto_type left_ = (left);						\
		__auto_type right_ = (right);						\
											\
		KUNIT_CHECK(test, fatal, left_ op right_,				\
			    KUNIT_WORDS("%s (%lld) %s %s (%lld)", #left, (long long)left_,	\
					#op, #right, (long long)right_), __VA_ARGS__);	\
	} while (0)

#define KUNIT_STRINGS(test, fatal, left, op, right, ...)				\
	do {										\
		const char *left_ = (left), *right_ = (right);				\
											\
		KUNIT_CHECK(test, fatal, left_ && right_ && strcmp(left_, right_) op 0,	\
			    KUNIT_WORDS("%s (\"%s\") %s %s (\"%s\")", #left, left_ ?: "NULL",	\
					#op, #right, right_ ?: "NULL"), __VA_ARGS__);	\
	} while (0)

#define KUNIT_FAIL(test, ...) kunit_fail(test, false, __FILE__, __LINE__, __VA_ARGS__)

#define KUNIT_EXPECT_TRUE(t, x) KUNIT_TRUTH(t, false, x, NULL)
#define KUNIT_EXPECT_FALSE(t, x) KUNIT_TRUTH(t, false, !(x), NULL)
#define KUNIT_EXPECT_NULL(t, x) KUNIT_TRUTH(t, false, !(x), NULL)
#define KUNIT_EXPECT_NOT_NULL(t, x) KUNIT_TRUTH(t, false, x, NULL)
#define KUNIT_EXPECT_EQ(t, a, b) KUNIT_COMPARE(t, false, a, ==, b, NULL)
#define KUNIT_EXPECT_NE(t, a, b) KUNIT_COMPARE(t, false, a, !=, b, NULL)
#define KUNIT_EXPECT_LT(t, a, b) KUNIT_COMPARE(t, false, a, <, b, NULL)
#define KUNIT_EXPECT_LE(t, a, b) KUNIT_COMPARE(t, false, a, <=, b, NULL)
#define KUNIT_EXPECT_GT(t, a, b) KUNIT_COMPARE(t, false, a, >, b, NULL)
#define KUNIT_EXPECT_GE(t, a, b) KUNIT_COMPARE(t, false, a, >=, b, NULL)
#define KUNIT_EXPECT_PTR_EQ(t, a, b) KUNIT_COMPARE(t, false, a, ==, b, NULL)
#define KUNIT_EXPECT_PTR_NE(t, a, b) KUNIT_COMPARE(t, false, a, !=, b, NULL)
#define KUNIT_EXPECT_STREQ(t, a, b) KUNIT_STRINGS(t, false, a, ==, b, NULL)
#define KUNIT_EXPECT_TRUE_MSG(t, x, ...) KUNIT_TRUTH(t, false, x, __VA_ARGS__)
#define KUNIT_EXPECT_FALSE_MSG(t, x, ...) KUNIT_TRUTH(t, false, !(x), __VA_ARGS__)
#define KUNIT_EXPECT_NOT_NULL_MSG(t, x, ...) KUNIT_TRUTH(t, false, x, __VA_ARGS__)
#define KUNIT_EXPECT_EQ_MSG(t, a, b, ...) KUNIT_COMPARE(t, false, a, ==, b, __VA_ARGS__)
#define KUNIT_EXPECT_NE_MSG(t, a, b, ...) KUNIT_COMPARE(t, false, a, !=, b, __VA_ARGS__)
#define KUNIT_EXPECT_LE_MSG(t, a, b, ...) KUNIT_COMPARE(t, false, a, <=, b, __VA_ARGS__)
#define KUNIT_EXPECT_GE_MSG(t, a, b, ...) KUNIT_COMPARE(t, false, a, >=, b, __VA_ARGS__)
#define KUNIT_EXPECT_STREQ_MSG(t, a, b, ...) KUNIT_STRINGS(t, false, a, ==, b, __VA_ARGS__)

#define KUNIT_ASSERT_TRUE(t, x) KUNIT_TRUTH(t, true, x, NULL)
#define KUNIT_ASSERT_FALSE(t, x) KUNIT_TRUTH(t, true, !(x), NULL)
#define KUNIT_ASSERT_NULL(t, x) KUNIT_TRUTH(t, true, !(x), NULL)
#define KUNIT_ASSERT_NOT_NULL(t, x) KUNIT_TRUTH(t, true, x, NULL)
#define KUNIT_ASSERT_EQ(t, a, b) KUNIT_COMPARE(t, true, a, ==, b, NULL)
#define KUNIT_ASSERT_NE(t, a, b) KUNIT_COMPARE(t, true, a, !=, b, NULL)
#define KUNIT_ASSERT_LT(t, a, b) KUNIT_COMPARE(t, true, a, <, b, NULL)
#define KUNIT_ASSERT_LE(t, a, b) KUNIT_COMPARE(t, true, a, <=, b, NULL)
#define KUNIT_ASSERT_GT(t, a, b) KUNIT_COMPARE(t, true, a, >, b, NULL)
#define KUNIT_ASSERT_GE(t, a, b) KUNIT_COMPARE(t, true, a, >=, b, NULL)
#define KUNIT_ASSERT_PTR_EQ(t, a, b) KUNIT_COMPARE(t, true, a, ==, b, NULL)
#define KUNIT_ASSERT_PTR_NE(t, a, b) KUNIT_COMPARE(t, true, a, !=, b, NULL)
#define KUNIT_ASSERT_STREQ(t, a, b) KUNIT_STRINGS(t, true, a, ==, b, NULL)
#define KUNIT_ASSERT_TRUE_MSG(t, x, ...) KUNIT_TRUTH(t, true, x, __VA_ARGS__)
#define KUNIT_ASSERT_FALSE_MSG(t, x, ...) KUNIT_TRUTH(t, true, !(x), __VA_ARGS__)
#define KUNIT_ASSERT_NOT_NULL_MSG(t, x, ...) KUNIT_TRUTH(t, true, x, __VA_ARGS__)
#define KUNIT_ASSERT_EQ_MSG(t, a, b, ...) KUNIT_COMPARE(t, true, a, ==, b, __VA_ARGS__)
#define KUNIT_ASSERT_NE_MSG(t, a, b, ...) KUNIT_COMPARE(t, true, a, !=, b, __VA_ARGS__)
#define KUNIT_ASSERT_LE_MSG(t, a, b, ...) KUNIT_COMPARE(t, true, a, <=, b, __VA_ARGS__)
#define KUNIT_ASSERT_GE_MSG(t, a, b, ...) KUNIT_COMPARE(t, true, a, >=, b, __VA_ARGS__)
#define KUNIT_ASSERT_STREQ_MSG(t, a, b, ...) KUNIT_STRINGS(t, true, a, ==, b, __VA_ARGS__)

#endif
