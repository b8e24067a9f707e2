// SPDX-License-Identifier: GPL-2.0
/* Selectors as text. */
#include "selector.h"

#define PID_MOST 4194304
#define LINK_NAME_MAX 63
#define NETDEV_NAME_MAX 15
#define MODULE_NAME_MAX 55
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

enum form { SYMBOLS, RANGES, NETS, NAMES };

static const struct selector_info {
	const char *name;
	enum form form;
	const char *what;
	u32 least;
	u32 most;		/* of a number, or of a name's length */
	struct rf_names symbols;
	bool target;
	bool wire_only;
} selector_table[RF_SEL_COUNT] = {
	[RF_SEL_LINK] = { "link", NAMES, "an RDMA device, such as rxe0 or rxe0/1",
			  .most = LINK_NAME_MAX, .target = true },
	[RF_SEL_NETDEV] = { "netdev", NAMES, "a network interface, such as eth1",
			    .most = NETDEV_NAME_MAX, .target = true, .wire_only = true },
	[RF_SEL_LQPN] = { "lqpn", RANGES, "a QP number", 0, RF_QPN_MASK },
	[RF_SEL_TYPE] = { "type", SYMBOLS, "a QP type: rc, uc, ud or gsi",
			  .symbols = RF_NAMES_INIT(rf_type_names) },
	[RF_SEL_PID] = { "pid", RANGES, "a process ID", 1, PID_MOST, .target = true },
	[RF_SEL_TREE] = { "tree", RANGES, "a process ID", 1, PID_MOST, .target = true },
	[RF_SEL_COMM] = { "comm", NAMES, "a program's name", .most = 255, .target = true },
	[RF_SEL_CGROUP] = { "cgroup", NAMES, "a path, such as /system.slice/my.service",
			    .most = RF_NAME_BYTES_MAX - 2, .target = true },
	[RF_SEL_OWNER] = { "owner", NAMES, "a kernel module, such as nvme_rdma",
			   .most = MODULE_NAME_MAX, .target = true },
	[RF_SEL_RQPN] = { "rqpn", RANGES, "a QP number", 0, RF_QPN_MASK },
	[RF_SEL_PEER] = { "peer", NETS, "an address or a prefix", .target = true },
	[RF_SEL_STATE] = { "state", SYMBOLS, "a QP state: init, rtr or rts",
			   .symbols = RF_NAMES_INIT(rf_state_names) },
	[RF_SEL_SRC] = { "src", NETS, "an address or a prefix", .target = true },
	[RF_SEL_DST] = { "dst", NETS, "an address or a prefix", .target = true },
	[RF_SEL_OPCODE] = { "opcode", SYMBOLS, "a kind, such as write or ack, or a BTH opcode",
			    0, 255, RF_NAMES_INIT(rf_kind_names) },
	[RF_SEL_PART] = { "part", SYMBOLS, "first, middle or last",
			  .symbols = RF_NAMES_INIT(part_names), .wire_only = true },
	[RF_SEL_PSN] = { "psn", RANGES, "a PSN, or +N to count from the first", 0, RF_PSN_MASK,
			 .wire_only = true },
	[RF_SEL_ROUND] = { "round", RANGES, "a number: 1 is the first transmission", 1, U16_MAX },
	[RF_SEL_DSCP] = { "dscp", RANGES, "a number", 0, 63, .wire_only = true },
	[RF_SEL_VLAN] = { "vlan", RANGES, "a VLAN ID", 0, 4095, .wire_only = true },
	[RF_SEL_PCP] = { "pcp", RANGES, "a priority", 0, 7, .wire_only = true },
	[RF_SEL_LEN] = { "len", RANGES, "a length in bytes", 0, U32_MAX },
	[RF_SEL_DIR] = { "dir", SYMBOLS, "tx, rx or both", .symbols = RF_NAMES_INIT(rf_dir_names) },
	[RF_SEL_AT] = { "at", SYMBOLS, "wire or verbs", .symbols = RF_NAMES_INIT(rf_plane_names) },
};

const struct rf_names rf_selector_names = RF_NAMES_INIT(selector_table);

static bool parse_range(struct rf_scan *scan, enum rf_selector selector, union rf_value *value)
{
	const struct selector_info *info = &selector_table[selector];
	struct rf_word whole = scan->word, second;
	u64 low, high;
	bool is_range;

	value->range.relative = selector == RF_SEL_PSN && whole.len > 1 &&
				rf_scan_prefix(scan, '+');
	is_range = *rf_scan_text(scan) != '-' && rf_scan_split(scan, '-', &second);
	if (!rf_scan_number(scan, info->least, info->most, &low))
		return false;
	high = low;
	if (is_range) {
		scan->word = second;
		if (value->range.relative)
			rf_scan_prefix(scan, '+');
		if (!rf_scan_number(scan, info->least, info->most, &high))
			return false;
	}
	scan->word = whole;
	if (high < low)
		return rf_scan_fail(scan, "runs backwards: put the lower end first");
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

/* Undoes rf_text_escaped(). @name has room for @most bytes and a NUL. */
static bool unescape(struct rf_scan *scan, char *name, size_t most)
{
	const char *text = rf_scan_text(scan);
	size_t i, len = 0;

	if (*text == '"' || *text == '\'')
		return rf_scan_fail(scan, "is quoted: write a name bare, with \\x20 for a space");
	for (i = 0; i < scan->word.len; i++) {
		int c = (u8)text[i];

		if (c == '\\') {
			if (scan->word.len - i < 4 || text[i + 1] != 'x' ||
			    rf_hex_digit(text[i + 2]) < 0 || rf_hex_digit(text[i + 3]) < 0)
				return rf_scan_fail(scan, "has a backslash that starts no escape such as \\x5c");
			c = rf_hex_digit(text[i + 2]) << 4 | rf_hex_digit(text[i + 3]);
			i += 3;
		}
		if (!c)
			return rf_scan_fail(scan, "holds a NUL byte");
		if (len == most)
			return rf_scan_fail(scan, "is too long: there is room for %zu bytes", most);
		name[len++] = c;
	}
	name[len] = '\0';
	return true;
}

/* To the form "/a/b". The root becomes "/". @path has room for one more byte. */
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

static bool parse_name(struct rf_scan *scan, struct rf_selection *selection,
		       enum rf_selector selector, union rf_value *value)
{
	size_t room = sizeof(selection->names) - selection->name_bytes;
	char *name = selection->names + selection->name_bytes, *dash;
	struct rf_word port_word;
	u64 port;

	value->name.word = scan->word;
	if (selector == RF_SEL_LINK && rf_scan_split(scan, '/', &port_word)) {
		struct rf_word device = scan->word;

		scan->word = device.len ? port_word : value->name.word;
		if (!rf_scan_number(scan, 1, U16_MAX, &port))
			return false;
		value->name.port = port;
		scan->word = device;
	}
	if (room < 3)
		return rf_scan_fail(scan, "does not fit: a rule's names may take %d bytes",
				    RF_NAME_BYTES_MAX);
	if (!unescape(scan, name, min(room - 2, (size_t)selector_table[selector].most)))
		return false;

	/* Each to the form in which the kernel knows it. */
	if (selector == RF_SEL_CGROUP)
		normalise_cgroup(name);
	if (selector == RF_SEL_COMM && strlen(name) >= RF_COMM_LEN)
		name[RF_COMM_LEN - 1] = '\0';
	while (selector == RF_SEL_OWNER && (dash = strchr(name, '-')))
		*dash = '_';

	value->name.offset = selection->name_bytes;
	selection->name_bytes += strlen(name) + 1;
	return true;
}

static bool parse_element(struct rf_scan *scan, struct rf_selection *selection,
			  struct rf_clause *clause)
{
	const struct selector_info *info = &selector_table[clause->selector];
	union rf_value *value = selection->values + selection->value_count;
	u32 symbol;

	if (info->form == SYMBOLS && !(info->most && isdigit((u8)*rf_scan_text(scan)))) {
		if (!rf_scan_symbol(scan, info->symbols, &symbol))
			return false;
		clause->symbols |= BIT(symbol);
		return true;
	}

	if (selection->value_count == RF_VALUES_MAX)
		return rf_scan_fail(scan, "is one value too many: a rule takes %d; use ranges",
				    RF_VALUES_MAX);
	selection->value_count++;
	clause->count++;
	if (info->form == NETS)
		return parse_net(scan, value);
	if (info->form == NAMES)
		return parse_name(scan, selection, clause->selector, value);
	return parse_range(scan, clause->selector, value);
}

/* The keyword has just been read. */
bool rf_selector_parse(struct rf_scan *scan, struct rf_selection *selection,
		       enum rf_selector selector, bool negated)
{
	struct rf_clause *clause = selection->clauses + selection->clause_count;
	struct rf_word list, rest;
	bool more;

	if (rf_selection_find(selection, selector, negated))
		return rf_scan_fail(scan, "is given twice: join the values with commas");
	if (selection->clause_count == RF_CLAUSES_MAX)
		return rf_scan_fail(scan, "is one selector too many: a rule takes %d",
				    RF_CLAUSES_MAX);
	selection->clause_count++;
	selection->selectors |= BIT(selector);
	*clause = (struct rf_clause){
		.selector = selector,
		.negated = negated,
		.first = selection->value_count,
		.word = scan->word,
	};

	if (!rf_scan_value(scan, selector_table[selector].what))
		return false;
	list = scan->word;
	do {
		more = rf_scan_split(scan, ',', &rest);
		if (!scan->word.len) {
			scan->word = list;
			return rf_scan_fail(scan, "has an empty item: a list is written a,b with no spaces");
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
			enum form form, const union rf_value *value)
{
	if (form == NETS) {
		rf_addr_print(text, &value->net.addr);
		if (value->net.bits < 128)
			rf_text_add(text, "/%u", value->net.bits -
				    (rf_addr_is_v4(&value->net.addr) ? RF_ADDR_V4_OFFSET * 8 : 0));
	} else if (form == NAMES) {
		const char *name = rf_value_name(selection, value);

		rf_text_escaped(text, name, strlen(name));
		if (value->name.port)
			rf_text_add(text, "/%u", value->name.port);
	} else {
		rf_text_add(text, "%s%u", value->range.relative ? "+" : "", value->range.low);
		if (value->range.high != value->range.low)
			rf_text_add(text, "-%u", value->range.high);
	}
}

static void print_clause(struct rf_text *text, const struct rf_selection *selection,
			 const struct rf_clause *clause)
{
	const struct selector_info *info = &selector_table[clause->selector];
	u32 symbols = clause->symbols, i;
	char separator = ' ';
	const char *c;

	if (clause->selector == RF_SEL_DIR && symbols == (RF_TX | RF_RX))
		symbols = BIT(RF_DIRS);
	rf_text_word(text, "%s%s", clause->negated ? "not " : "", info->name);
	for (i = 0; i < info->symbols.count; i++) {
		if (!(symbols & BIT(i)))
			continue;
		rf_text_add(text, "%c", separator);
		for (c = rf_name(info->symbols, i); *c; c++)
			rf_text_add(text, "%c", tolower((u8)*c));
		separator = ',';
	}
	for (i = 0; i < clause->count; i++) {
		rf_text_add(text, "%c", separator);
		print_value(text, selection, info->form, &selection->values[clause->first + i]);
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

bool rf_selection_names_target(const struct rf_selection *selection)
{
	const struct rf_clause *clause;

	rf_for_each_clause(clause, selection)
		if (selector_table[clause->selector].target && !clause->negated)
			return true;
	return selection->all;
}

/* The planes on which the clause has a meaning. */
u32 rf_clause_planes(const struct rf_clause *clause)
{
	if (clause->selector == RF_SEL_AT)
		return clause->symbols ^ (clause->negated ? RF_WIRE | RF_VERBS : 0);
	return selector_table[clause->selector].wire_only ? RF_WIRE : RF_WIRE | RF_VERBS;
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

/* The symbolic values that a selector lets through. */
u32 rf_selection_symbols(const struct rf_selection *selection, enum rf_selector selector,
			 u32 unless_named)
{
	const struct rf_clause *wanted = rf_selection_find(selection, selector, false);
	const struct rf_clause *unwanted = rf_selection_find(selection, selector, true);

	return (wanted ? wanted->symbols : unless_named) & ~(unwanted ? unwanted->symbols : 0);
}
