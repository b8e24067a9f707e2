// SPDX-License-Identifier: GPL-2.0
/* This file parses and prints selectors. match.c evaluates them. */
#include "selector.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

const char *const rf_kind_names[RF_KIND_COUNT] = {
	"send", "write", "read", "read_resp", "atomic", "atomic_ack", "ack", "nak", "rnr_nak",
	"cnp", "reg_mr", "local_inv", "cm_req", "cm_rep", "cm_rtu", "cm_dreq",
};

const char *const rf_type_names[] = { "RC", "UC", "UD", "GSI", "SMI", "OTHER" };
const char *const rf_state_names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };
const char *const rf_plane_names[] = { "wire", "verbs" };
const char *const rf_dir_names[] = { "tx", "rx", "both" };
static const char *const part_names[] = { "first", "middle", "last" };

/* A path gets the form "/a/b", and the root becomes "/". @path has room for one more byte. */
static void normalise_cgroup(char *path)
{
	size_t mount = strlen(CGROUP_MOUNT), len;

	if (!strncmp(path, CGROUP_MOUNT, mount) && (!path[mount] || path[mount] == '/'))
		memmove(path, path + mount, strlen(path + mount) + 1);
	if (*path != '/') {
		memmove(path + 1, path, strlen(path) + 1);
		*path = '/';
	}
	for (len = strlen(path); len > 1 && path[len - 1] == '/'; len--)
		path[len - 1] = '\0';
}

static void normalise_comm(char *name)
{
	name[strnlen(name, RF_COMM_LEN - 1)] = '\0';
}

static void normalise_module(char *name)
{
	while ((name = strchr(name, '-')))
		*name = '_';
}

/* The table uses these abbreviations. */
#define STRING(len, text) { RF_SYNTAX_STRING, text, .max = len }
#define ADDRESS { RF_SYNTAX_ADDRESS, "an address or a prefix" }
#define PROCESS_ID RF_NUMBER(1, 4194304, .what = "a process ID")
#define QPN RF_NUMBER(0, RF_QPN_MASK, .what = "a QP number")
#define TARGET RF_TRAIT_TARGET
#define FILTER RF_TRAIT_FILTER
#define WIRE_ONLY RF_TRAIT_WIRE_ONLY
#define NOT_IN_LINE RF_TRAIT_NOT_IN_LINE
#define OF_PROCESS (TARGET | FILTER | NOT_IN_LINE | RF_TRAIT_PROCESS)

const struct rf_selector_info rf_selectors[] = {
#define RF_SELECTOR(id, qp, item, ...) \
	[RF_SEL_##id] = { __VA_ARGS__ },
#include "selector_table.h"
};

static bool parse_range(struct rf_scan *scan, const struct rf_selector_info *info,
			union rf_value *value)
{
	struct rf_word whole = scan->word, second;
	u64 low, high;
	bool is_range;

	value->range.relative = info->may_be_relative && whole.len > 1 && rf_scan_prefix(scan, '+');
	is_range = *rf_scan_text(scan) != '-' && rf_scan_split(scan, '-', &second);
	if (!rf_scan_number(scan, info->syntax.min, info->syntax.max, &low))
		return false;
	high = low;
	if (is_range) {
		scan->word = second;
		if (value->range.relative)
			rf_scan_prefix(scan, '+');
		if (!rf_scan_number(scan, info->syntax.min, info->syntax.max, &high))
			return false;
	}
	scan->word = whole;
	if (high < low)
		return rf_scan_fail(scan, "runs backwards: write the lower number first");
	value->range.low = low;
	value->range.high = high;
	return true;
}

static bool parse_net(struct rf_scan *scan, union rf_value *value)
{
	struct rf_word length;
	bool has_length = rf_scan_split(scan, '/', &length);
	u64 implied, bits;

	if (!rf_addr_parse(&value->net.addr, rf_scan_text(scan), scan->word.len))
		return rf_scan_fail(scan, "is not an IPv4 or IPv6 address, such as 192.0.2.0/24");
	implied = memchr(rf_scan_text(scan), ':', scan->word.len) ? 0 : RF_ADDR_V4_OFFSET * 8;
	bits = 128 - implied;
	if (has_length) {
		bool mapped = !implied && rf_addr_is_v4(&value->net.addr);

		scan->word = length;
		if (!rf_scan_number(scan, mapped ? RF_ADDR_V4_OFFSET * 8 : 0, bits, &bits))
			return false;
	}
	value->net.bits = implied + bits;
	return true;
}

/* Undoes rf_text_escaped(). @name has room for @max_len bytes and a NUL. */
static bool unescape(struct rf_scan *scan, char *name, size_t max_len)
{
	const char *text = rf_scan_text(scan);
	size_t i, len = 0;

	if (*text == '"' || *text == '\'')
		return rf_scan_fail(scan, "is quoted: write the name without quotes, with \\x20 for a space");
	for (i = 0; i < scan->word.len; i++) {
		int c = (u8)text[i];

		if (c == '\\') {
			if (scan->word.len - i < 4 || text[i + 1] != 'x' ||
			    rf_hex_digit(text[i + 2]) < 0 || rf_hex_digit(text[i + 3]) < 0)
				return rf_scan_fail(scan, "has a backslash that does not start an escape; write a backslash as \\x5c");
			c = rf_hex_digit(text[i + 2]) << 4 | rf_hex_digit(text[i + 3]);
			i += 3;
		}
		if (!c)
			return rf_scan_fail(scan, "contains a NUL byte");
		if (len == max_len)
			return rf_scan_fail(scan, "is too long: there is room for %zu bytes",
					    max_len);
		name[len++] = c;
	}
	name[len] = '\0';
	return true;
}

/* Cuts "+OFFSET" off the word. A stack trace has "+OFFSET/SIZE", so that is accepted too. */
static bool parse_site_offset(struct rf_scan *scan, union rf_value *value)
{
	struct rf_word function, offset, size;
	u64 number;

	if (!rf_scan_split(scan, '+', &offset))
		return true;
	function = scan->word;
	scan->word = value->name.word;
	if (!function.len || !offset.len)
		return rf_scan_fail(scan, "is not a call site, such as srp_post_send+0x1a2");
	scan->word = offset;
	if (rf_scan_split(scan, '/', &size)) {
		offset = scan->word;
		scan->word = size;
		if (!rf_scan_number(scan, 1, U32_MAX, &number))
			return false;
		scan->word = offset;
	}
	if (!rf_scan_number(scan, 1, U32_MAX, &number))
		return false;
	value->name.site_offset = number;
	scan->word = function;
	return true;
}

static bool parse_name(struct rf_scan *scan, struct rf_selection *selection,
		       const struct rf_selector_info *info, union rf_value *value)
{
	size_t room = sizeof(selection->names) - selection->name_bytes;
	char *name = selection->names + selection->name_bytes;
	struct rf_word port_word;
	u64 port;

	value->name.word = scan->word;
	if (info->has_port && rf_scan_split(scan, '/', &port_word)) {
		struct rf_word device = scan->word;

		scan->word = device.len ? port_word : value->name.word;
		if (!rf_scan_number(scan, 1, U16_MAX, &port))
			return false;
		value->name.port = port;
		scan->word = device;
	}
	if (info->has_offset && !parse_site_offset(scan, value))
		return false;
	if (room < 3)
		return rf_scan_fail(scan, "does not fit: the names in a rule may total %d bytes",
				    RF_NAME_BYTES_MAX);
	if (!unescape(scan, name, min(room - 2, (size_t)info->syntax.max)))
		return false;
	if (info->normalise)
		info->normalise(name);
	value->name.offset = selection->name_bytes;
	selection->name_bytes += strlen(name) + 1;
	return true;
}

static bool parse_element(struct rf_scan *scan, struct rf_selection *selection,
			  struct rf_clause *clause)
{
	const struct rf_selector_info *info = &rf_selectors[clause->selector];
	union rf_value *value = selection->values + selection->value_count;
	u32 symbol;

	if (info->syntax.type == RF_SYNTAX_SYMBOL &&
	    !(info->syntax.numbered && isdigit((u8)*rf_scan_text(scan)))) {
		if (!rf_scan_symbol(scan, info->syntax.names, &symbol))
			return false;
		clause->symbols |= BIT(symbol);
		return true;
	}

	if (selection->value_count == RF_VALUES_MAX)
		return rf_scan_fail(scan, "is one value too many: a rule may have %d; use ranges",
				    RF_VALUES_MAX);
	selection->value_count++;
	clause->count++;
	if (info->syntax.type == RF_SYNTAX_ADDRESS)
		return parse_net(scan, value);
	if (info->syntax.type == RF_SYNTAX_STRING)
		return parse_name(scan, selection, info, value);
	return parse_range(scan, info, value);
}

/* Reads the list of values that follows the keyword just read. */
bool rf_selector_parse(struct rf_scan *scan, struct rf_selection *selection,
		       enum rf_selector selector, bool negated)
{
	struct rf_clause *clause = selection->clauses + selection->clause_count;
	const struct rf_selector_info *info = &rf_selectors[selector];
	struct rf_word list, rest;
	bool more;

	if (rf_selection_find(selection, selector, negated))
		return rf_scan_fail(scan, "is given twice: join the values with commas");
	if (selection->clause_count == RF_CLAUSES_MAX)
		return rf_scan_fail(scan, "is one selector too many: a rule may have %d",
				    RF_CLAUSES_MAX);
	selection->clause_count++;
	selection->selectors |= BIT(selector);
	selection->stages |= info->stage;
	selection->traits |= info->traits;
	selection->positive_traits |= negated ? 0 : info->traits;
	*clause = (struct rf_clause){
		.selector = selector,
		.negated = negated,
		.stage = info->stage,
		.first = selection->value_count,
		.word = scan->word,
	};

	if (!rf_scan_value(scan, info->syntax.what))
		return false;
	list = scan->word;
	do {
		more = rf_scan_split(scan, ',', &rest);
		if (!scan->word.len) {
			scan->word = list;
			return rf_scan_fail(scan, "has an empty item: write a list as a,b with no spaces");
		}
		if (!parse_element(scan, selection, clause))
			return false;
		if (more)
			scan->word = rest;
	} while (more);

	if (selector == RF_SEL_DIR && clause->symbols >= (RF_TX | RF_RX))
		clause->symbols = RF_TX | RF_RX;
	return true;
}

static void print_value(struct rf_text *text, const struct rf_selection *selection,
			enum rf_syntax_type type, const union rf_value *value)
{
	if (type == RF_SYNTAX_ADDRESS) {
		rf_addr_print(text, &value->net.addr);
		if (value->net.bits < 128)
			rf_text_add(text, "/%u", value->net.bits -
				    (rf_addr_is_v4(&value->net.addr) ? RF_ADDR_V4_OFFSET * 8 : 0));
	} else if (type == RF_SYNTAX_STRING) {
		const char *name = rf_value_name(selection, value);

		rf_text_escaped(text, name, strlen(name));
		if (value->name.port)
			rf_text_add(text, "/%u", value->name.port);
		if (value->name.site_offset)
			rf_text_add(text, "+0x%x", value->name.site_offset);
	} else {
		rf_text_add(text, "%s%u", value->range.relative ? "+" : "", value->range.low);
		if (value->range.high != value->range.low)
			rf_text_add(text, "-%u", value->range.high);
	}
}

static void print_clause(struct rf_text *text, const struct rf_selection *selection,
			 const struct rf_clause *clause)
{
	const struct rf_selector_info *info = &rf_selectors[clause->selector];
	u32 symbols = clause->symbols, i;
	char separator = ' ';
	const char *c;

	if (clause->selector == RF_SEL_DIR && symbols == (RF_TX | RF_RX))
		symbols = BIT(RF_DIRS);
	rf_text_word(text, "%s%s", clause->negated ? "not " : "", info->name);
	for (i = 0; i < info->syntax.names.count; i++) {
		if (!(symbols & BIT(i)))
			continue;
		rf_text_add(text, "%c", separator);
		for (c = rf_name(info->syntax.names, i); *c; c++)
			rf_text_add(text, "%c", tolower((u8)*c));
		separator = ',';
	}
	for (i = 0; i < clause->count; i++) {
		rf_text_add(text, "%c", separator);
		print_value(text, selection, info->syntax.type,
			    &selection->values[clause->first + i]);
		separator = ',';
	}
}

void rf_selection_print(struct rf_text *text, const struct rf_selection *selection)
{
	const struct rf_clause *clause;

	if (selection->all)
		rf_text_word(text, "all");
	rf_for_each_clause(clause, selection)
		print_clause(text, selection, clause);
}

const struct rf_clause *rf_selection_find(const struct rf_selection *selection,
					  enum rf_selector selector, bool negated)
{
	const struct rf_clause *clause;

	rf_for_each_clause(clause, selection)
		if (clause->selector == selector && clause->negated == negated)
			return clause;
	return NULL;
}

/* Return: the symbols that a selector allows. It starts from @unless_named if none is listed. */
u32 rf_selection_symbols(const struct rf_selection *selection, enum rf_selector selector,
			 u32 unless_named)
{
	const struct rf_clause *wanted = rf_selection_find(selection, selector, false);
	const struct rf_clause *unwanted = rf_selection_find(selection, selector, true);

	return (wanted ? wanted->symbols : unless_named) & ~(unwanted ? unwanted->symbols : 0);
}
