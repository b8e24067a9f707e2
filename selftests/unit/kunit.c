// SPDX-License-Identifier: GPL-2.0
/*
 * unit [REGEX]
 *
 * Runs the KUnit cases whose SUITE.CASE matches, and prints KTAP. Each case has its own
 * process, so that a sanitizer's report or a hang fails that case alone.
 */
#include <kunit/test.h>
#include <regex.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE_TIME_LIMIT_S 120

static struct kunit_suite *suites, **suites_end = &suites;
static void **allocations;
static size_t n_allocations;

void kunit_register(struct kunit_suite *suite)
{
	*suites_end = suite;
	suites_end = &suite->next;
}

void *kunit_kcalloc(struct kunit *test, size_t count, size_t size, int gfp)
{
	allocations = reallocarray(allocations, n_allocations + 1, sizeof(*allocations));
	assert(allocations);
	allocations[n_allocations] = calloc(count, size);
	return allocations[n_allocations++];
}

static __printf(1, 0) void print_diagnostic(const char *format, va_list args)
{
	fputs("# ", stdout);
	vprintf(format, args);
	if (!*format || format[strlen(format) - 1] != '\n')
		putchar('\n');
}

void kunit_info(struct kunit *test, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_diagnostic(format, args);
	va_end(args);
}

void kunit_fail(struct kunit *test, bool fatal, const char *file, int line, const char *format,
		...)
{
	va_list args;

	kunit_info(test, "    at %s:%d", file, line);
	va_start(args, format);
	if (format)
		print_diagnostic(format, args);
	va_end(args);
	test->failed = true;
	if (fatal)
		_exit(EXIT_FAILURE);
}

static bool case_run(const struct kunit_suite *suite, const struct kunit_case *test_case)
{
	struct kunit test = { .name = test_case->name };
	pid_t child = fork();
	int status;

	if (child)
		return child > 0 && waitpid(child, &status, 0) == child && !status;

	alarm(CASE_TIME_LIMIT_S);
	if (suite->init)
		KUNIT_ASSERT_EQ(&test, suite->init(&test), 0);
	test_case->run_case(&test);
	if (suite->exit)
		suite->exit(&test);
	while (n_allocations)
		free(allocations[--n_allocations]);
	/* LeakSanitizer now reports what the case allocated in other ways and did not free. */
	exit(test.failed);
}

/* Returns the number of cases that match. It runs them only if @failed is given. */
static int cases_visit(const regex_t *filter, bool *failed)
{
	const struct kunit_case *test_case;
	const struct kunit_suite *suite;
	char name[256];
	int number = 0;
	bool ok;

	for (suite = suites; suite; suite = suite->next) {
		for (test_case = suite->test_cases; test_case->run_case; test_case++) {
			snprintf(name, sizeof(name), "%s.%s", suite->name, test_case->name);
			if (regexec(filter, name, 0, NULL, 0))
				continue;
			number++;
			if (!failed)
				continue;
			ok = case_run(suite, test_case);
			*failed |= !ok;
			printf("%s %d %s\n", ok ? "ok" : "not ok", number, name);
		}
	}
	return number;
}

int main(int argc, char **argv)
{
	static regex_t filter;
	bool failed = false;

	if (argc > 2 || regcomp(&filter, argc == 2 ? argv[1] : "", REG_EXTENDED | REG_NOSUB)) {
		fprintf(stderr, "usage: %s [EXTENDED-REGEX]\n", argv[0]);
		return 2;
	}
	setlinebuf(stdout);
	printf("KTAP version 1\n1..%d\n", cases_visit(&filter, NULL));
	cases_visit(&filter, &failed);
	return failed;
}
