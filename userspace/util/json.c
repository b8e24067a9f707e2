// SPDX-License-Identifier: GPL-2.0
#include <locale.h>
#include <sys/utsname.h>
#include <wchar.h>

#include "output.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
#define UNICODE_MAX 0x10ffff

/* JSON must be UTF-8. A process's name need not be, and the kernel may cut it mid-character. */
char *as_utf8(const char *bytes)
{
	static locale_t utf8;
	char *text = checked(malloc(strlen(bytes) * strlen(REPLACEMENT_CHARACTER) + 1));
	char *end = text;
	locale_t previous;

	utf8 = utf8 ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	previous = uselocale(utf8);
	while (*bytes) {
		wchar_t character;
		size_t len = mbrtowc(&character, bytes, strnlen(bytes, 4), &(mbstate_t){});

		if (len > 4 || character > UNICODE_MAX) {
			end = stpcpy(end, REPLACEMENT_CHARACTER);
			bytes++;
		} else {
			end = mempcpy(end, bytes, len);
			bytes += len;
		}
	}
	*end = '\0';
	uselocale(previous);
	return text;
}

json_object *json_new_string(const char *untrusted)
{
	char *text = untrusted ? as_utf8(untrusted) : NULL;
	json_object *string = text ? checked(json_object_new_string(text)) : NULL;

	free(text);
	return string;
}

json_object *json_new_known(bool known, u64 number)
{
	return known ? checked(json_object_new_uint64(number)) : NULL;
}

json_object *json_new_bool(bool value)
{
	return checked(json_object_new_boolean(value));
}

void json_add_string(json_object *object, const char *key, const char *untrusted)
{
	json_object_object_add(object, key, json_new_string(untrusted));
}

void json_append_string(json_object *array, const char *untrusted)
{
	json_object_array_add(array, json_new_string(untrusted));
}

json_object *json_add_object(json_object *object, const char *key)
{
	json_object *added = checked(json_object_new_object());

	json_object_object_add(object, key, added);
	return added;
}

json_object *json_add_array(json_object *object, const char *key)
{
	json_object *array = checked(json_object_new_array());

	json_object_object_add(object, key, array);
	return array;
}

json_object *json_append_object(json_object *array)
{
	json_object *object = checked(json_object_new_object());

	json_object_array_add(array, object);
	return object;
}

void json_add_known(json_object *object, const char *key, bool known, u64 number)
{
	json_object_object_add(object, key, json_new_known(known, number));
}

void json_add_number(json_object *object, const char *key, u64 number)
{
	json_add_known(object, key, true, number);
}

void json_add_decimal(json_object *object, const char *key, double number)
{
	const char *text = temp_format("%.3f", number);

	json_object_object_add(object, key, checked(json_object_new_double_s(number, text)));
}

void json_add_bool(json_object *object, const char *key, bool value)
{
	json_object_object_add(object, key, json_new_bool(value));
}

void json_add_members(json_object *object, json_object *other)
{
	json_object_object_foreach(other, key, value)
		json_object_object_add(object, key, json_object_get(value));
}

/* Adds the key "time", in seconds since the epoch, to the microsecond. */
void json_add_time(json_object *object, u64 ns)
{
	const char *text = temp_format("%llu.%06llu", ns / NSEC_PER_SEC,
				       ns % NSEC_PER_SEC / NSEC_PER_USEC);

	json_object_object_add(object, "time",
			       checked(json_object_new_double_s((double)ns / NSEC_PER_SEC, text)));
}

/* Return: an object with the keys "host" and "time". */
json_object *json_new_report(void)
{
	json_object *report = checked(json_object_new_object());
	struct utsname names;

	json_add_string(report, "host", uname(&names) ? NULL : names.nodename);
	json_add_time(report, realtime_ns());
	return report;
}

json_object *json_parse_whole(const char *data, size_t len)
{
	json_tokener *tokener = checked(json_tokener_new());
	json_object *object = json_tokener_parse_ex(tokener, data, (int)min(len, INT_MAX));

	if (json_tokener_get_parse_end(tokener) != len) {
		json_object_put(object);
		object = NULL;
	}
	json_tokener_free(tokener);
	return object;
}

static const char *one_line(json_object *object)
{
	return json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE);
}

void json_write_line(json_object *object, FILE *stream)
{
	fprintf(stream, "%s\n", one_line(object));
}

void json_write_pretty(json_object *object, FILE *stream)
{
	int flags = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
		    JSON_C_TO_STRING_NOSLASHESCAPE;

	fprintf(stream, "%s\n", json_object_to_json_string_ext(object, flags));
}

void json_print_line(json_object *object)
{
	json_write_line(object, stdout);
	json_object_put(object);
}

/* An array is printed element by element, because it may have hundreds of thousands of QPs. */
void json_print_element(json_object *object, size_t index)
{
	printf("%s%s", index ? ",\n " : "[", one_line(object));
	json_object_put(object);
}

void json_end_array(size_t count)
{
	puts(count ? "]" : "[]");
}

void json_print_array(json_object *array)
{
	for_each_element(element, i, array)
		json_print_element(json_object_get(element), i);
	json_end_array(json_object_array_length(array));
	json_object_put(array);
}
