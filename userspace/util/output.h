/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UTIL_OUTPUT_H
#define RF_UTIL_OUTPUT_H

#include <json-c/json.h>

#include "cli.h"

#define TABLE_COLUMNS_MAX 24

struct table {
	char **cells;
	size_t count;
	size_t columns;
	u32 right_aligned;	/* a bit for each column */
};

/* NULL ends the headers. A header that starts with '>' has its column aligned to the right. */
void table_begin(struct table *table, const char *const *headers);
void table_add_column(struct table *table, const char *header);
__printf(2, 3) void table_add(struct table *table, const char *format, ...);
void table_take(struct table *table, char *cell);
void table_add_name(struct table *table, const char *untrusted);
void table_add_member(struct table *table, json_object *object, const char *key);
void table_print(struct table *table, FILE *stream);
/* This prints a row for each object of @array, with the member of @keys under each header. */
void table_print_members(FILE *stream, json_object *array, const char *const *headers,
			 const char *const *keys);
char *printable(const char *untrusted);
char *format_duration(u64 ns);
const char *clock_text(u64 ns);

/* A string that is NULL, and a number that is not known, become null. */
json_object *json_new_string(const char *untrusted);
json_object *json_new_known(bool known, u64 number);
json_object *json_new_bool(bool value);
json_object *json_new_report(void);
void json_add_string(json_object *object, const char *key, const char *untrusted);
void json_add_number(json_object *object, const char *key, u64 number);
void json_add_known(json_object *object, const char *key, bool known, u64 number);
void json_add_decimal(json_object *object, const char *key, double number);
void json_add_bool(json_object *object, const char *key, bool value);
/* @object gets references to the members of @other. */
void json_add_members(json_object *object, json_object *other);
void json_add_time(json_object *object, u64 ns);
void json_append_string(json_object *array, const char *untrusted);
void json_write_line(json_object *object, FILE *stream);
void json_write_pretty(json_object *object, FILE *stream);
/* Return: NULL unless the bytes are one JSON value and nothing more. The caller puts it. */
json_object *json_parse_whole(const char *data, size_t len);
/* Return: a copy with invalid bytes replaced, which the caller frees. */
char *as_utf8(const char *bytes);

/* These return the new, empty member, which its parent owns. */
json_object *json_add_object(json_object *object, const char *key);
json_object *json_add_array(json_object *object, const char *key);
json_object *json_append_object(json_object *array);

/* These print to standard output, and put the object. */
void json_print_line(json_object *object);
void json_print_element(json_object *object, size_t index);
void json_end_array(size_t count);
void json_print_array(json_object *array);

static inline json_object *member(json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

static inline const char *string_member(json_object *object, const char *key)
{
	return json_object_get_string(member(object, key));
}

static inline const char *string_element(json_object *array, size_t index)
{
	return json_object_get_string(json_object_array_get_idx(array, index));
}

static inline u64 number_member(json_object *object, const char *key)
{
	return json_object_get_uint64(member(object, key));
}

static inline bool is_true(json_object *object, const char *key)
{
	return json_object_get_boolean(member(object, key));
}

static inline bool member_is(json_object *object, const char *key, const char *value)
{
	return !strcmp(string_member(object, key) ?: "", value);
}

#define elements_from(element, index, array) \
	for (json_object *(element); ((element) = json_object_array_get_idx(array, index)); \
	     (index)++)
/* This declares @element and @index. The outer loop runs once, only to declare @index. */
#define for_each_element(element, index, array) \
	for (size_t index = 0; (index) != SIZE_MAX; (index) = SIZE_MAX) \
		elements_from(element, index, array)

#endif
