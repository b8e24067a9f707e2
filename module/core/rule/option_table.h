/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every option, in the order in which a rule prints them. An option qualifies an action, whose
 * row in action_table.h lists it. Like any clause, it may stand anywhere in the rule.
 *
 *	RF_OPTION(ID, fields of struct rf_option_info...)
 *
 * The includer defines RF_OPTION.
 */

RF_OPTION(JITTER, "jitter", "TIME", "vary the delay by up to this much, in either direction",
	  RF_WIRE | RF_VERBS, HOLD_TIME)
RF_OPTION(TIMER, "timer", "CODE|TIME", "the RNR timer in the NAK", RF_WIRE, { RF_SYNTAX_RNR_TIMER })
RF_OPTION(HOLD, "hold", "TIME", "how long to withhold receives", RF_VERBS, HOLD_TIME)
/* The limit is well inside the half of the PSN space that counts as ahead. */
RF_OPTION(BY, "by", "N", "how far to move the PSN", RF_WIRE | RF_VERBS,
	  { RF_SYNTAX_SIGNED, "a number of PSNs", 1, RF_PSN_MASK / 4 })
RF_OPTION(KEEP_ICRC, "keep_icrc", NULL, "give the corrupted packet a valid ICRC", RF_WIRE)
RF_OPTION(WITHIN, "within", "TIME", "the longest wait for later packets", RF_WIRE, HOLD_TIME)
RF_OPTION(DISCARD, "discard", NULL, "drop the paused packets instead of holding them", RF_WIRE)
RF_OPTION(BUFFER, "buffer", "BYTES", "the size of the switch port's buffer", RF_WIRE,
	  { RF_SYNTAX_BYTES, .max = BIT(30) })
RF_OPTION(ECN, "ecn", "FILL%", "mark packets when the buffer is fuller than this", RF_WIRE,
	  { RF_SYNTAX_PERCENT })
RF_OPTION(MARK, "mark", "P%", "the probability of such a mark", RF_WIRE, { RF_SYNTAX_PERCENT })
RF_OPTION(PFC, "pfc", "XOFF% [XON%]", "pause the senders when the buffer is fuller than this",
	  RF_WIRE, { RF_SYNTAX_PERCENT })
RF_OPTION(XON, "xon", "FILL%", "end the pause when the buffer has drained to this", RF_WIRE,
	  { RF_SYNTAX_PERCENT })
RF_OPTION(WATCHDOG, "watchdog", "TIME", "drop packets once the port has been paused for this long",
	  RF_WIRE, RF_TIME(1, RF_HOLD_MAX_NS))
RF_OPTION(DEFAULT, "default", NULL, "try this rule only after all rules that lack this word",
	  RF_WIRE)
RF_OPTION(ERRNO, "errno", "NAME", "the error that the verb returns", RF_VERBS,
	  RF_SYMBOL(errnos, .what = "an error name, such as ENOMEM"))
RF_OPTION(ALLOC, "alloc", "N", "call the driver, and fail its Nth memory allocation", RF_VERBS,
	  RF_NUMBER(1, 1000000))
RF_OPTION(REASON, "reason", "N", "the reason in the CM's REJ message", RF_VERBS,
	  RF_NUMBER(1, 33, .what = "a reason, such as 28 (consumer defined)"))
RF_OPTION(VENDOR_ERR, "vendor_err", "N", "the completion's vendor_err", RF_VERBS,
	  RF_NUMBER(0, U32_MAX))
RF_OPTION(TIMEOUT, "timeout", "N", "the ACK timeout, as its code", RF_VERBS, RF_NUMBER(0, 31))
RF_OPTION(RETRY_CNT, "retry_cnt", "N", "the retry count", RF_VERBS, RF_NUMBER(0, 7))
RF_OPTION(RNR_RETRY, "rnr_retry", "N", "the RNR retry count", RF_VERBS, RF_NUMBER(0, 7))
RF_OPTION(MIN_RNR_TIMER, "min_rnr_timer", "CODE|TIME", "the RNR timer that the QP's NAKs carry",
	  RF_VERBS, { RF_SYNTAX_RNR_TIMER })
RF_OPTION(MAX_RD_ATOMIC, "max_rd_atomic", "N", "how many READs and atomics may be outstanding",
	  RF_VERBS, RF_NUMBER(0, 255))
RF_OPTION(PATH_MTU, "path_mtu", "N", "the path MTU in bytes", RF_VERBS,
	  RF_NUMBER(256, 4096, .what = "an MTU in bytes"))

#undef RF_OPTION
