// SPDX-License-Identifier: GPL-2.0
/* This file parses the value of --start-at. */
#include "run.h"

/* Return: the text after the seconds, or NULL. A time without a date means today. */
static const char *read_fields(const char *text, struct tm *fields)
{
	static const char *const forms[] = { "%FT%T", "%F %T", "%FT%R", "%F %R", "%T", "%R" };
	time_t now = time(NULL);
	const char *rest = NULL;
	size_t i;

	for (i = 0; !rest && i < ARRAY_SIZE(forms); i++) {
		localtime_r(&now, fields);
		fields->tm_sec = 0;
		fields->tm_isdst = -1;
		rest = strptime(text, forms[i], fields);
	}
	return rest;
}

static const char *read_fraction(const char *text, u64 *ns)
{
	u64 scale = NSEC_PER_SEC;

	*ns = 0;
	if (!text || *text != '.' || !isdigit((u8)text[1]))
		return text;
	for (text++; isdigit((u8)*text); text++)
		*ns += (*text - '0') * (scale /= 10);
	return text;
}

static bool read_time(const char *text, s64 *seconds, u64 *fraction)
{
	struct tm fields, zone = {};
	const char *rest;
	char *end;
	int day;

	if (*text == '@' && isdigit((u8)text[1])) {
		*seconds = strtoll(text + 1, &end, 10);
		return !*read_fraction(end, fraction);
	}
	rest = read_fraction(read_fields(text, &fields), fraction);
	if (!rest)
		return false;
	day = fields.tm_mday;
	if (*rest) {
		rest = strptime(rest, "%z", &zone);
		*seconds = timegm(&fields) - zone.tm_gmtoff;
	} else {
		*seconds = mktime(&fields);
	}
	/* An invalid date, such as 31 April, was moved into the next month, and is refused. */
	return rest && !*rest && fields.tm_mday == day;
}

u64 parse_start_time(const char *text)
{
	u64 now = realtime_ns(), fraction;
	s64 seconds;

	if (!read_time(text, &seconds, &fraction))
		die_usage("--start-at: '%s' is not a time such as 14:30:00, 2027-01-31T14:30:00Z or @1801405800",
			  text);
	if (seconds > (s64)((now + SCENARIO_TIME_MAX) / NSEC_PER_SEC))
		die_usage("--start-at: '%s' is more than a week in the future", text);
	if (seconds < 0 || seconds * NSEC_PER_SEC + fraction < now)
		die(STATUS_USAGE, "--start-at: '%s' has passed; this host's clock says %s", text,
		    clock_text(now));
	return seconds * NSEC_PER_SEC + fraction;
}
