// SPDX-License-Identifier: GPL-2.0
/* A match first measures each field, and converts the fields only when all of the pattern fits. */
#include <assert.h>

#include "cmd/diagnose/findings/status.h"
#include "pattern.h"

#define FIELDS_MAX 8
#define DIGITS_MAX 20
#define SKIP_MAX 256
#define GID_LEN 16

enum field_type {
	TYPE_SKIP,		/* This is the least text after which the pattern's rest matches. */
	TYPE_DECIMAL,		/* A minus sign is ignored, because the kernel negates an errno. */
	TYPE_HEX,
	TYPE_SYNDROME,
	TYPE_WORD,
	TYPE_HOST,
	TYPE_DEVICE,
	TYPE_NQN,
	TYPE_ADDRESS,
	TYPE_ENDPOINT,		/* This is a host or an address, perhaps with a port. */
	TYPE_LID,
	TYPE_GID_DECIMAL,	/* These two are 16 bytes with colons between them. */
	TYPE_GID_HEX,
	TYPE_CQE_WORDS,		/* These two are the last 12 bytes of a CQE of mlx5. */
	TYPE_CQE_BYTES,
	TYPE_TIME,
};

#define NOWHERE 0
#define IN_MESSAGE(member) offsetof(struct log_message, member)
#define IN_KEY(member) IN_MESSAGE(record.key.member)

static const struct field {
	const char *name;
	enum field_type type;
	size_t offset;
	const struct word *words;
} fields[] = {
	{ "*", TYPE_SKIP, NOWHERE },
	{ "number", TYPE_DECIMAL, NOWHERE },
	{ "word", TYPE_DEVICE, NOWHERE },
	{ "code", TYPE_DECIMAL, IN_KEY(code) },
	{ "code_hex", TYPE_HEX, IN_KEY(code) },
	{ "syndrome", TYPE_SYNDROME, IN_KEY(code) },
	{ "status_text", TYPE_WORD, IN_KEY(code), status_words },
	{ "event", TYPE_WORD, IN_KEY(code), event_words },
	{ "cm_event", TYPE_WORD, IN_KEY(code), cm_event_words },
	{ "verb", TYPE_WORD, IN_KEY(code), verb_words },
	{ "vendor", TYPE_DECIMAL, IN_KEY(vendor_err) },
	{ "vendor_hex", TYPE_HEX, IN_KEY(vendor_err) },
	{ "error", TYPE_DECIMAL, IN_KEY(error) },
	{ "error_text", TYPE_WORD, IN_KEY(error), errno_words },
	{ "nvme_status", TYPE_DECIMAL, IN_KEY(nvme_status) },
	{ "host", TYPE_HOST, IN_KEY(host) },
	{ "device", TYPE_DEVICE, IN_KEY(device) },
	{ "address", TYPE_ADDRESS, IN_KEY(address) },
	{ "lid", TYPE_LID, IN_KEY(address) },
	{ "gid_hex", TYPE_GID_HEX, IN_KEY(address) },
	{ "peer", TYPE_ENDPOINT, IN_KEY(peer) },
	{ "peer_device", TYPE_DEVICE, IN_KEY(peer_device) },
	{ "peer_address", TYPE_ADDRESS, IN_KEY(peer_address) },
	{ "peer_lid", TYPE_LID, IN_KEY(peer_address) },
	{ "qpn", TYPE_HEX, IN_MESSAGE(record.qpn) },
	{ "peer_qpn", TYPE_HEX, IN_MESSAGE(record.peer_qpn) },
	{ "completed", TYPE_DECIMAL, IN_MESSAGE(record.completed) },
	{ "cqe_words", TYPE_CQE_WORDS, IN_MESSAGE(record.key.code) },
	{ "cqe_bytes", TYPE_CQE_BYTES, IN_MESSAGE(record.key.code) },
	{ "gid", TYPE_GID_DECIMAL, IN_MESSAGE(gid) },
	{ "controller", TYPE_DEVICE, IN_MESSAGE(controller) },
	{ "host_nqn", TYPE_NQN, IN_MESSAGE(host_nqn) },
	{ "time", TYPE_TIME, IN_MESSAGE(record.stamp) },
	{ "writer", TYPE_HOST, IN_MESSAGE(writer) },
	{ "writer_address", TYPE_ADDRESS, IN_MESSAGE(writer_address) },
	{ "pid", TYPE_DECIMAL, IN_MESSAGE(pid) },
	{ "rank", TYPE_DECIMAL, IN_MESSAGE(rank) },
};

struct value {
	const struct field *field;
	const char *text, *end;
	union {
		int number;
		u8 bytes[GID_LEN];
		struct stamp stamp;
	};
};

const u8 *pattern_compile(const char *text)
{
	u8 *pattern = checked(calloc(strlen(text) + 1, 1)), *to = pattern;

	for (; *text; text++) {
		size_t len = strcspn(text + 1, "}"), i = 0;

		if (*text != '{') {
			*to++ = fold(*text);
			continue;
		}
		while (strncmp(fields[i].name, text + 1, len) || fields[i].name[len]) {
			i++;
			assert(i < ARRAY_SIZE(fields));
		}
		*to++ = FIRST_FIELD + i;
		text += len + 1;
	}
	return pattern;
}

static int digit_value(u8 c, int base)
{
	if (is_digit(c))
		return c - '0';
	return base == 16 && fold(c) >= 'a' && fold(c) <= 'f' ? fold(c) - 'a' + 10 : -1;
}

/* A number that is too large for an int gives INT_MAX. */
static const char *scan_number(const char *text, const char *end, int base, int digits, int *number)
{
	const char *start = text;
	s64 value = 0;

	for (; text < end && text - start < digits && digit_value(*text, base) >= 0; text++)
		value = min(value * base + digit_value(*text, base), INT_MAX);
	*number = (int)value;
	return text > start ? text : NULL;
}

/* Each group has @group bytes, and @separator comes between the groups. */
static const char *scan_bytes(const char *text, const char *end, int count, int group, int base,
			      char separator, u8 *bytes)
{
	int i, byte;

	for (i = 0; i < count; i++) {
		if (i && !(i % group) && (text == end || *text++ != separator))
			return NULL;
		text = scan_number(text, end, base, base == 16 ? 2 : 3, &byte);
		if (!text || byte > 0xff)
			return NULL;
		bytes[i] = byte;
	}
	return text;
}

static int status_of_syndrome(int syndrome)
{
	static const u8 statuses[] = {
		[0x01] = 1, [0x02] = 2, [0x04] = 4, [0x05] = 5, [0x06] = 6, [0x10] = 7, [0x11] = 8,
		[0x12] = 9, [0x13] = 10, [0x14] = 11, [0x15] = 12, [0x16] = 13, [0x22] = 16,
	};

	return (syndrome < (int)ARRAY_SIZE(statuses) ? statuses[syndrome] : 0) ?: WC_GENERAL_ERR;
}

/* These are the offsets in the last 12 bytes of struct mlx5_err_cqe, and its two opcodes. */
enum { CQE_VENDOR_ERR = 2, CQE_SYNDROME, CQE_OP_OWN = 11, CQE_TAIL_LEN };
enum { CQE_REQUESTER_ERROR = 0xd, CQE_RESPONDER_ERROR };

static const char *scan_cqe(const char *text, const char *end, int group, u8 *bytes)
{
	text = scan_bytes(text, end, CQE_TAIL_LEN, group, 16, ' ', bytes);
	return text && bytes[CQE_SYNDROME] && (bytes[CQE_OP_OWN] >> 4 == CQE_REQUESTER_ERROR ||
					       bytes[CQE_OP_OWN] >> 4 == CQE_RESPONDER_ERROR) ?
		       text : NULL;
}

static const char *scan_word(const char *text, const char *end, const struct word *word, int *value)
{
	for (; word->text; word++) {
		size_t len = fold(*text) == fold(*word->text) ? strlen(word->text) : SIZE_MAX;

		if (len <= (size_t)(end - text) && !strncasecmp(text, word->text, len)) {
			*value = word->value;
			return text + len;
		}
	}
	return NULL;
}

static const char *scan_name(const char *text, const char *end)
{
	const char *start = text;

	while (text < end && text - start < SKIP_MAX && is_name_char(*text))
		text++;
	while (text > start && text[-1] == '.')
		text--;
	return text > start ? text : NULL;
}

/* Another line may be glued to this one. Where the name is mlx5's default, its end is clear. */
static const char *scan_device(const char *text, const char *end)
{
	const char *name_end = scan_name(text, end), *digits = text + strlen("mlx5_");
	int number;

	if (!name_end || name_end - text <= 5 || strncasecmp(text, "mlx5_", 5))
		return name_end;
	if (name_end - digits > 5 && !strncasecmp(digits, "bond_", 5))
		digits += 5;
	return scan_number(digits, name_end, 10, 3, &number) ?: name_end;
}

static const char *scan_nqn(const char *text, const char *end)
{
	end = text + min(end - text, SKIP_MAX);
	while (text < end && (is_name_char(*text) || *text == ':'))
		text++;
	return text;
}

static const char *scan_address(const char *text, const char *end)
{
	const char *start = text, *group = text;
	u8 v4[4];

	for (; text < end && text - start < RF_ADDR_TEXT_MAX; text++) {
		if (*text == '.' && text + 1 < end && is_digit(text[1]))
			return scan_bytes(group, end, sizeof(v4), 1, 10, '.', v4);
		if (*text == ':')
			group = text + 1;
		else if (digit_value(*text, 16) < 0 || text - group == 4)
			break;
	}
	if (text == group && text - start > 2 && text[-2] != ':')
		text--;
	return memchr(start, ':', text - start) ? text : NULL;
}

/* The value leaves out the port, and the brackets of an IPv6 address. */
static const char *scan_endpoint(const char *text, const char *end, struct value *value)
{
	const char *last_colon = NULL;
	int colons = 0;

	value->text = text += *text == '[';
	for (; text < end && text - value->text < SKIP_MAX; text++) {
		if (*text == ':') {
			last_colon = text;
			colons++;
		} else if (!is_name_char(*text)) {
			break;
		}
	}
	value->end = colons == 1 || (colons && text < end && *text == '@') ? last_colon : text;
	return value->end > value->text ? text : NULL;
}

static const char *scan_field(const char *text, const char *end, struct value *value)
{
	const char *after;

	switch (value->field->type) {
	case TYPE_DECIMAL:
	case TYPE_LID:
		/* perftest prints a LID in hexadecimal. */
		if (value->field->type == TYPE_LID && end - text > 2 && fold(text[1]) == 'x')
			return scan_number(text + 2, end, 16, DIGITS_MAX, &value->number);
		return scan_number(text + (*text == '-'), end, 10, DIGITS_MAX, &value->number);
	case TYPE_HEX:
	case TYPE_SYNDROME:
		text += end - text > 2 && *text == '0' && fold(text[1]) == 'x' ? 2 : 0;
		return scan_number(text, end, 16, DIGITS_MAX, &value->number);
	case TYPE_WORD:
		return scan_word(text, end, value->field->words, &value->number);
	case TYPE_HOST:
		return scan_name(text, end);
	case TYPE_DEVICE:
		return scan_device(text, end);
	case TYPE_NQN:
		return strncasecmp(text, "nqn.", 4) ? NULL : scan_nqn(text, end);
	case TYPE_ADDRESS:
		return scan_address(text, end);
	case TYPE_ENDPOINT:
		return scan_endpoint(text, end, value);
	case TYPE_GID_DECIMAL:
		return scan_bytes(text, end, GID_LEN, 1, 10, ':', value->bytes);
	case TYPE_GID_HEX:
		return scan_bytes(text, end, GID_LEN, 1, 16, ':', value->bytes);
	case TYPE_CQE_WORDS:
		return scan_cqe(text, end, 4, value->bytes);
	case TYPE_CQE_BYTES:
		return scan_cqe(text, end, 1, value->bytes);
	case TYPE_TIME:
		after = stamp_parse(text, &value->stamp);
		return after && after <= end ? after : NULL;
	default:
		return NULL;
	}
}

/* The list of values ends with one that has no field. A pattern has at most two skips. */
static const char *measure(const u8 *pattern, const char *text, const char *end,
			   struct value *value)
{
	for (; *pattern; pattern++) {
		const char *last, *after;

		if (*pattern == ' ') {
			while (text < end && *text == ' ')
				text++;
			continue;
		}
		if (text == end)
			return NULL;
		if (*pattern < FIRST_FIELD) {
			if (fold(*text++) != *pattern)
				return NULL;
			continue;
		}
		if (fields[*pattern - FIRST_FIELD].type == TYPE_SKIP) {
			for (last = text + min(end - text, SKIP_MAX); text < last; text++) {
				if (pattern[1] > ' ' && pattern[1] < FIRST_FIELD &&
				    pattern[1] != fold(*text))
					continue;
				after = measure(pattern + 1, text, end, value);
				if (after)
					return after;
			}
			return NULL;
		}
		*value = (struct value){ &fields[*pattern - FIRST_FIELD], text };
		text = scan_field(text, end, value);
		if (!text)
			return NULL;
		value->end = value->end ?: text;
		value++;
	}
	value->field = NULL;
	return text;
}

static struct name *name_of_value(struct log_set *set, const struct value *value)
{
	size_t len = value->end - value->text;
	char buffer[RF_ADDR_TEXT_MAX];
	struct rf_text text = rf_text_in(buffer, sizeof(buffer));
	struct rf_addr gid;
	struct name *name;

	switch (value->field->type) {
	case TYPE_DEVICE:
	case TYPE_NQN:
		return name_get(set, value->text, len);
	case TYPE_ADDRESS:
		return name_of_address(set, value->text, len);
	case TYPE_LID:
		rf_text_add(&text, "LID %d", value->number);
		name = value->number ? name_get(set, text.buf, text.len) : NULL;
		if (name)
			name->is_address = true;
		return name;
	case TYPE_GID_DECIMAL:
	case TYPE_GID_HEX:
		memcpy(gid.bytes, value->bytes, sizeof(gid.bytes));
		rf_addr_print(&text, &gid);
		return name_of_address(set, text.buf, text.len);
	default:
		return name_of_host(set, value->text, len);
	}
}

static void store(struct log_set *set, const struct value *value, struct log_message *message)
{
	void *place = (char *)message + value->field->offset;
	struct record *record = &message->record;
	struct name **name = place;
	int *number = place;

	switch (value->field->type) {
	case TYPE_DECIMAL:
	case TYPE_HEX:
	case TYPE_WORD:
		*number = value->number;
		break;
	case TYPE_SYNDROME:
		*number = status_of_syndrome(value->number);
		break;
	case TYPE_CQE_WORDS:
	case TYPE_CQE_BYTES:
		*number = status_of_syndrome(value->bytes[CQE_SYNDROME]);
		record->key.vendor_err = value->bytes[CQE_VENDOR_ERR];
		if (value->bytes[CQE_OP_OWN] >> 4 == CQE_RESPONDER_ERROR)
			record->key.flags |= RECORD_RECEIVE;
		break;
	case TYPE_TIME:
		/* A line from syslog has the date, and then the kernel's own time. */
		if (value->stamp.clock == CLOCK_UPTIME)
			message->uptime = value->stamp.ns;
		if (value->stamp.clock > record->stamp.clock)
			record->stamp = value->stamp;
		break;
	default:
		*name = name_of_value(set, value) ?: *name;
	}
}

const char *pattern_match(struct log_set *set, const u8 *pattern, const char *text, const char *end,
			  struct log_message *message)
{
	struct value values[FIELDS_MAX + 1], *value;
	const char *after = measure(pattern, text, end, values);

	for (value = values; after && value->field; value++)
		if (value->field->offset != NOWHERE)
			store(set, value, message);
	return after;
}
