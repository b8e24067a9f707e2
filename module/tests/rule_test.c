// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "test.h"

static const char *printed(struct kunit *test, const struct rf_rule *rule)
{
	struct rf_text text = rf_text_in(kunit_kzalloc(test, RF_LINE_MAX, GFP_KERNEL), RF_LINE_MAX);

	rf_rule_print(&text, rule);
	return text.buf;
}

static void prints_the_canonical_form(struct kunit *test)
{
	static const char *const pairs[][2] = {
		{ "SEED 7 Drop\tLINK rxe0 opcode ACK prob 1.50% # x",
		  "link rxe0 opcode ack drop prob 1.5% seed 7" },
		{ "lqpn 0x11,20-29 psn +5-+9 round 1 drop", "lqpn 17,20-29 psn +5-9 round 1 drop" },
		{ "jitter 500us delay 0.25s for 120s start 90s period 1.5h",
		  "delay 250ms jitter 500us start 90s for 2m period 90m" },
		{ "status ibv_wc_rem_access_err", "status REM_ACCESS_ERR" },
		{ "mark 50% RATE 1.5Gbit ecn 20% buffer 64KB",
		  "rate 1.5gbit buffer 65536 ecn 20% mark 50%" },
		{ "discard netdev eth0,eth1 pause 0.4s", "netdev eth0,eth1 pause 400ms discard" },
		{ "ecn every 2", "ecn every 2" },
		{ "nak ACCESS", "nak access" },
		{ "within 1s reorder 0x10", "reorder 16 within 1s" },
		{ "STALL Connect 0.5s caller f.isra.0+18/0x90,g",
		  "caller f.isra.0+0x12,g stall connect 500ms" },
		{ "reason 0x8 reject peer 192.0.2.2", "peer 192.0.2.2 reject reason 8" },
		{ "event device_removal", "event DEVICE_REMOVAL" },
		{ "fail listen errno eaddrinuse", "fail listen errno EADDRINUSE" },
		{ "status 12", "status RETRY_EXC_ERR" },
		{ "event IB_EVENT_port_err", "event PORT_ERR" },
		{ "errno eio fail POST_recv", "fail post_recv errno EIO" },
		{ "rnr timer 655ms dir tx,rx", "dir both rnr timer 0" },
		{ "set min_rnr_timer 0.64ms retry_cnt 6", "set retry_cnt 6 min_rnr_timer 12" },
		{ "peer 2001:DB8:0::/32,192.0.2.1/32 not src 10.0.0.0/8 drop",
		  "peer 2001:db8::/32,192.0.2.1 not src 10.0.0.0/8 drop" },
		{ "owner nvme-rdma unsafe corrupt PSN by -3 times 2 per QP",
		  "owner nvme_rdma corrupt psn by -3 unsafe times 2 per qp" },
		{ "cgroup /sys/fs/cgroup/a/ comm a\\x20b drop gemodel 1 25",
		  "cgroup /a comm a\\x20b drop gemodel 1% 25% 100% 0%" },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(pairs); i++)
		KUNIT_EXPECT_STREQ(test, printed(test, rf_test_rule(test, pairs[i][0])),
				   pairs[i][1]);
}

static void errors_point_at_the_word(struct kunit *test)
{
	/* Each row has the rule, the word that the error points at, and part of the message. */
	static const char *const errors[][3] = {
		{ "link a dropp", "dropp", "did you mean 'drop'" },
		{ "link a explode", "explode", "drop, delay" },
		{ "drop ack", "ack", "value of 'opcode'" },
		{ "drop opcode send,wriet", "wriet", "did you mean 'write'" },
		{ "drop lqpn 1,,2", "1,,2", "empty item" },
		{ "drop lqpn 9-3", "9-3", "backwards" },
		{ "drop lqpn 3-0x1000000", "0x1000000", "0 to 16777215" },
		{ "drop after 99999999999999999999", "99999999999999999999", "out of range" },
		{ "drop psn +", "+", "whole number" },
		{ "drop dscp 1 dscp 2", "dscp", "twice" },
		{ "drop peer 1.2.3", "1.2.3", "address" },
		{ "drop peer 1.2.3.4/33", "33", "0 to 32" },
		{ "drop comm \"a", "\"a", "without quotes" },
		{ "delay 5", "5", "unit" },
		{ "delay 2m", "2m", "at most 1m" },
		{ "all delay", "delay", "needs a time" },
		{ "delay 1ms jitter 2ms", "jitter", "longer" },
		{ "drop jitter 1ms", "jitter", "goes with 'delay'" },
		{ "drop prob 0.01", "0.01", "percentage" },
		{ "drop prob 101%", "101%", "100%" },
		{ "drop nth 2 every 3", "every", "nth" },
		{ "drop duty 5%", "duty", "period" },
		{ "drop rnr", "rnr", "second action" },
		{ "corrupt pns", "pns", "psn" },
		{ "corrupt psn by -1", "corrupt psn", "unsafe" },
		{ "corrupt psn opcode ack", "corrupt psn", "unsafe" },
		{ "corrupt psn opcode 17", "corrupt psn", "unsafe" },
		{ "corrupt psn round 1-2", "corrupt psn", "unsafe" },
		{ "corrupt psn not round 1", "corrupt psn", "unsafe" },
		{ "corrupt payload keep_icrc", "corrupt payload", "unsafe" },
		{ "corrupt payload opcode ack", "opcode", "nothing" },
		{ "ghost 1s opcode nak", "ghost", "unsafe" },
		{ "duplicate type rc,uc", "duplicate", "unsafe" },
		{ "reorder 0", "0", "1 to 65535" },
		{ "nak rnr", "rnr", "sequence, invalid, access, operation" },
		{ "at verbs ecn", "at", "nothing" },
		{ "rate 100 buffer 1kb", "100", "kbit" },
		{ "rate 1mbit", "rate", "buffer" },
		{ "rate 1kbit buffer 1mb", "buffer", "1m to drain" },
		{ "rate 1mbit buffer 1kb mark 5%", "mark", "fill level" },
		{ "rate 1mbit buffer 1kb pfc 20% 30%", "pfc", "above XOFF" },
		{ "rate 1mbit buffer 1kb watchdog 1s", "watchdog", "port with PFC" },
		{ "netdev a rate 1mbit buffer 1kb pfc 9% watchdog 1s", "watchdog", "dir tx" },
		{ "pause 2s period 1s", "period", "longer" },
		{ "not netdev eth0 drop", "netdev", "inverted" },
		{ "netdev eth0 comm a drop", "comm", "in line" },
		{ "netdev eth0 qp_error", "netdev", "nothing" },
		{ "rnr timer 50ms", "50ms", "code 24" },
		{ "rnr opcode read", "opcode", "nothing" },
		{ "rnr part middle", "rnr", "first of a SEND" },
		{ "rnr type ud", "type", "nothing" },
		{ "rnr timer 1 hold 1s", "hold", "at verbs only" },
		{ "at verbs psn 5 drop", "psn", "at wire only" },
		{ "at wire set timeout 3", "at", "nothing" },
		{ "set retry_cnt 8", "8", "0 to 7" },
		{ "all set", "set", "attribute" },
		{ "fail post_sned", "post_sned", "did you mean 'post_send'" },
		{ "fail create_qp errno 12", "12", "ENOMEM" },
		{ "fail create_qp lqpn 5", "lqpn", "nothing" },
		{ "fail modify_qp state err", "state", "nothing" },
		{ "fail post_send alloc 1", "alloc", "control verbs" },
		{ "owner x fail reg_mr", "fail", "only applications" },
		{ "pid 5 fail alloc_mr", "fail", "only kernel ULPs" },
		{ "fail create_id errno EIO", "errno", "never returns EIO; it can return: ENOMEM" },
		{ "fail req_notify_cq alloc 1", "alloc", "no memory" },
		{ "link a fail create_id", "link", "no device" },
		{ "link a event ADDR_ERROR", "link", "no device" },
		{ "peer ::1 fail listen", "peer", "nothing" },
		{ "pid 5 fail connect", "fail", "only kernel ULPs" },
		{ "pid 5 event DISCONNECTED", "event", "only kernel ULPs" },
		{ "pid 5 event ADDR_CHANGE", "event", "cannot name a process" },
		{ "pid 5 caller f fail create_qp", "fail", "not of an application" },
		{ "reject reason 34", "34", "1 to 33" },
		{ "reject type ud", "type", "nothing" },
		{ "stall post_send 1s", "stall", "may not sleep" },
		{ "stall connect", "stall", "needs a time" },
		{ "stall connect 2m", "2m", "at most 1m" },
		{ "caller f+ qp_error", "f+", "call site" },
		{ "caller +5 qp_error", "+5", "call site" },
		{ "caller f+1a qp_error", "1a", "whole number" },
		{ "caller f ecn", "caller", "nothing" },
		{ "caller f set timeout 3", "caller", "nothing" },
		{ "caller f dir rx status 4", "dir", "nothing" },
		{ "status SUCCESS", "SUCCESS", "LOC_LEN_ERR" },
		{ "corrupt rkey opcode send", "opcode", "nothing" },
		{ "dir rx opcode read status 4", "opcode", "nothing" },
		{ "event QP_LAST_WQE_REACHED", "event", "unsafe" },
		{ "pid 5 owner x drop", "drop", "never to both" },
		{ "type uc opcode read drop", "drop", "none of the opcodes" },
	};
	struct rf_rule *rule = rf_test_rule(test, "drop");
	struct rf_error error;
	int i;

	for (i = 0; i < ARRAY_SIZE(errors); i++) {
		const char *line = errors[i][0], *word = errors[i][1];

		KUNIT_ASSERT_FALSE_MSG(test, rf_rule_parse(rule, line, strlen(line), &error), "%s",
				       line);
		KUNIT_EXPECT_TRUE_MSG(test, error.at.len == strlen(word) &&
				      !strncmp(line + error.at.start, word, error.at.len) &&
				      strstr(error.text, errors[i][2]),
				      "%s: at %u: %s", line, error.at.start, error.text);
	}
}

static void chooses_a_plane_or_says_why_not(struct kunit *test)
{
	const struct rf_qp_info soft = { .transport = RDMAFAULT_TRANSPORT_ROCE, .user = true };
	const struct rf_qp_info kernel = { .transport = RDMAFAULT_TRANSPORT_IB, .no_wire = "no" };
	const struct rf_qp_info iwarp = { .transport = RDMAFAULT_TRANSPORT_IWARP, .no_wire = "no" };
	const struct rf_qp_info user = { .no_wire = "no", .user = true };
	const struct rf_qp_info nic = { .no_wire = "no", .is_hardware = true, .lacks_cm_id = true };
	const struct {
		const char *rule;
		const struct rf_qp_info *qp;
		const char *plane;
	} table[] = {
		{ "drop prob 1%", &soft, "wire" }, { "set timeout 3", &soft, "verbs" },
		{ "drop", &kernel, "verbs" }, { "drop prob 1%", &kernel },
		{ "at verbs drop prob 1%", &kernel, "verbs" }, { "drop dir rx", &kernel },
		{ "delay 1ms", &user }, { "corrupt psn", &user, "verbs" },
		{ "delay 1ms", &iwarp, "verbs" }, { "rnr", &iwarp },
		{ "reject", &kernel, "verbs" }, { "reject", &iwarp },
		{ "fail accept", &iwarp, "verbs" },
		{ "event UNREACHABLE", &iwarp }, { "event DEVICE_REMOVAL", &iwarp, "verbs" },
		{ "event DEVICE_REMOVAL", &nic }, { "event DISCONNECTED", &nic },
		{ "stall reg_mr 1s", &user, "verbs" }, { "fail req_notify_cq", &user },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(table); i++) {
		enum rdmafault_plane plane;
		bool misses = rf_rule_reach(rf_test_rule(test, table[i].rule), table[i].qp, &plane);

		KUNIT_EXPECT_STREQ_MSG(test, misses ? "none" : rf_plane_names[plane],
				       table[i].plane ?: "none", "case %d", i);
	}
}

static void caller_matches_a_function_and_its_pieces(struct kunit *test)
{
	static const struct {
		const char *rule;
		const char *function;
		bool matches;
	} table[] = {
		{ "caller f qp_error", "f", true }, { "caller f qp_error", "f.cold", true },
		{ "caller f qp_error", "f.constprop.0.isra.0", true },
		{ "caller f qp_error", "fn" },
		{ "caller fn qp_error", "f" }, { "caller f+0x12 qp_error", "f", true },
		{ "caller f+0x13 qp_error", "f" }, { "caller f+0x12 qp_error", "f.isra.0", true },
		{ "caller f+0x12 qp_error", "f.cold" }, { "caller f+0x12 qp_error", "f.part.0" },
		{ "caller f.cold+0x12 qp_error", "f.cold", true },
		{ "not caller f qp_error", "g", true }, { "not caller f qp_error", NULL },
	};
	const struct rf_qp_info qp = {};
	int i;

	for (i = 0; i < ARRAY_SIZE(table); i++) {
		const struct rf_site site = { table[i].function, "ulp", 0x12 };
		const struct rf_item item = {
			.site = site.function ? &site : NULL, .kinds = RF_KIND(SEND)
		};

		KUNIT_EXPECT_EQ_MSG(test, table[i].matches,
				    rf_rule_matches(rf_test_rule(test, table[i].rule), &qp,
						    RF_AT_POST_SEND, &item), "case %d", i);
	}
}

static void prefilter_passes_every_qp_that_the_selectors_match(struct kunit *test)
{
	static const char *const rules[] = {
		"all lqpn 2 drop", "all lqpn 1,3-4 drop", "all rqpn 2-3 drop",
		"all rqpn 1 not lqpn 2 drop", "peer 10.0.0.1 drop", "peer 10.0.0.0/23 drop",
		"peer 10.0.0.1,10.0.1.2 drop", "peer 0.0.0.0/0 drop", "peer fd00::/60 drop",
		"peer fd00::1,fd00:0:0:1::1 drop", "peer fd00::1 not rqpn 3 drop",
		"netdev a peer 10.0.0.1 drop", "netdev a lqpn 1 rqpn 2 drop",
	};
	static const char *const addrs[] = {
		"::", "10.0.0.1", "10.0.1.2", "10.0.2.1", "fd00::1", "fd00:0:0:1::1",
		"fd00:0:0:10::2",
	};
	struct rnd_state random;
	int i, trial;

	prandom_seed_state(&random, 1);
	for (i = 0; i < ARRAY_SIZE(rules); i++) {
		const struct rf_rule *rule = rf_test_rule(test, rules[i]);
		int matched = 0, ruled_out = 0;

		for (trial = 0; trial < 500; trial++) {
			const char *local = addrs[rf_test_below(&random, ARRAY_SIZE(addrs))];
			const char *peer = addrs[rf_test_below(&random, ARRAY_SIZE(addrs))];
			struct rf_qp_info qp = { .link = "a", .in_line = rule->in_line };
			bool matches, passes;

			qp.type = rf_test_below(&random, 4) ? RDMAFAULT_QPT_RC : RDMAFAULT_QPT_UD;
			qp.lqpn = rf_test_below(&random, 6);
			qp.rqpn = rf_test_below(&random, 6);
			qp.connected = qp.rqpn;
			rf_addr_parse(&qp.local, local, strlen(local));
			rf_addr_parse(&qp.peer, peer, strlen(peer));
			matches = rf_selection_matches_qp(&rule->selection, &qp);
			passes = rf_prefilter_passes(&rule->selection.prefilter, &qp);
			KUNIT_ASSERT_TRUE_MSG(test, passes || !matches, "%s", rules[i]);
			matched += matches;
			ruled_out += !passes;
		}
		KUNIT_ASSERT_TRUE_MSG(test, matched && ruled_out, "%s", rules[i]);
	}
}

static const char *const clauses[] = {
	"caller f.cold+9,g",
	"all", "link rxe0/1,b", "not link c", "lqpn 1-9,0x20", "type rc,UD", "pid 4",
	"comm a\\x2cb",
	"cgroup x/y/", "owner a-b", "peer ::1/64,10.1.0.0/16", "not dst 1.2.3.4", "state rts",
	"opcode send,4-6", "not opcode ack", "part last", "psn +1-2,7", "round 2", "vlan 3",
	"sport 49152-49160",
	"len 0-64", "dir rx", "at verbs", "jitter 0.5us", "timer 1.28ms", "hold 1s", "by 4",
	"timeout 3", "unsafe", "after 1", "every 2", "nth 3", "prob 0.0000001%", "gemodel 1 2 3",
	"burst 2", "times 3 per qp", "start 61s", "for 1h", "period 1.001ms", "duty 1%", "seed 0",
};

static const char *const actions[] = {
	"drop", "delay 1.5s", "rnr", "corrupt psn", "set", "fail post_recv errno EIO", "status 4",
	"fail create_cq alloc 2", "corrupt lkey", "qp_error", "event PORT_ERR", "ghost 1s", "cnp",
	"reorder 3", "nak invalid", "pause 1ms discard", "rate 2.5mbit buffer 9k ecn 1%",
	"rate 1kbit buffer 1mb pfc 50% 2.5% default",
};

static size_t random_line(struct rnd_state *random, char *line, size_t size)
{
	struct rf_text text = rf_text_in(line, size);

	rf_text_word(&text, "%s", actions[rf_test_below(random, ARRAY_SIZE(actions))]);
	while (rf_test_below(random, 4))
		rf_text_word(&text, "%s", clauses[rf_test_below(random, ARRAY_SIZE(clauses))]);
	while (!rf_test_below(random, 3))
		line[rf_test_below(random, text.len)] = rf_test_below(random, 256);
	return text.len;
}

/* Each line lies in a buffer of its exact length, for KASAN to watch. */
static void whatever_parses_prints_to_the_same_rule(struct kunit *test)
{
	struct rf_rule *rule = rf_test_rule(test, "drop");
	char *first = kunit_kzalloc(test, 2 * RF_LINE_MAX, GFP_KERNEL);
	char *second = first + RF_LINE_MAX;
	struct rnd_state random;
	struct rf_error error;
	u32 parsed = 0, i;

	KUNIT_ASSERT_NOT_NULL(test, first);
	rf_test_seed(test, &random);
	for (i = 0; i < 3000; i++) {
		size_t len = random_line(&random, first, RF_LINE_MAX);
		char *line = kmemdup(first, len, GFP_KERNEL);
		bool ok = line && rf_rule_parse(rule, line, len, &error);
		struct rf_text text = rf_text_in(first, RF_LINE_MAX);

		kfree(line);
		if (!ok) {
			KUNIT_ASSERT_LE(test, error.at.start + error.at.len, len);
			continue;
		}
		parsed++;
		rf_rule_print(&text, rule);
		KUNIT_ASSERT_TRUE_MSG(test, rf_rule_parse(rule, first, text.len, &error), "%s: %s",
				      first, error.text);
		text = rf_text_in(second, RF_LINE_MAX);
		rf_rule_print(&text, rule);
		KUNIT_ASSERT_STREQ(test, first, second);
	}
	KUNIT_EXPECT_GT(test, parsed, 300);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(prints_the_canonical_form),
	KUNIT_CASE(errors_point_at_the_word),
	KUNIT_CASE(chooses_a_plane_or_says_why_not),
	KUNIT_CASE(caller_matches_a_function_and_its_pieces),
	KUNIT_CASE(prefilter_passes_every_qp_that_the_selectors_match),
	KUNIT_CASE(whatever_parses_prints_to_the_same_rule),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_rule", .test_cases = cases };

kunit_test_suite(suite);
