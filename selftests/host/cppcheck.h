/* SPDX-License-Identifier: GPL-2.0 */
/* The shapes of the libraries' macros: cppcheck does not read system headers. */
#define KERNEL_TROUBLE ""
#define noreturn __attribute__((noreturn))
#define err(status, ...) exit(status)
#define errx(status, ...) exit(status)
#define json_object_object_foreach(object, key, value) \
	for (void *key = first(object), *value = key; next(object, &key, &value);)
#define mnl_attr_for_each(attr, message, offset) for (attr = first(message); next(&attr);)
#define mnl_attr_for_each_nested(attr, nest) for (attr = first(nest); next(&attr);)
#define TAILQ_HEAD(name, type) struct name { struct type *first; }
#define TAILQ_ENTRY(type) void *
#define TAILQ_FOREACH(each, head, field) for (each = first(head); each; each = next(each))
#define TAILQ_FOREACH_REVERSE(each, head, name, field) TAILQ_FOREACH(each, head, field)
#define LIST_HEAD(name, type) TAILQ_HEAD(name, type)
#define LIST_ENTRY(type) TAILQ_ENTRY(type)
#define LIST_FOREACH(each, head, field) TAILQ_FOREACH(each, head, field)
