/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every action. To add one, add a row here, and a function to each plane on which it acts.
 *
 *	RF_ACTION(ID, wire function, verbs function, fields of struct rf_action_info...)
 *
 * The wire function is in wire/action.c, and the verbs function in core/verbs/action.c. Write NULL
 * for a plane on which it does not act. Everything that the fields name is in core/rule/action.c.
 * The order of the rows is only the order of listings. The includer defines RF_ACTION.
 */

RF_ACTION(DROP, wire_drop, verbs_drop, "drop", NULL,
	  "lose the packet; at verbs, hold the request for one ACK timeout",
	  ON_ANY_PACKET, ON_VERBS(RC, RF_TX, RF_AT(POST_SEND), RF_KINDS_REQUEST),
	  .needs_ib_transport = true, .retries_at_verbs = true, .why_not_at_verbs = drop_why_not)
RF_ACTION(DELAY, wire_delay, verbs_delay, "delay", "TIME [jitter TIME]",
	  "hold the packet or send request; later ones wait behind it",
	  HOLD_TIME, OPT(JITTER), ON_ANY_PACKET,
	  ON_VERBS(ANY_TYPE, RF_TX, RF_AT(POST_SEND), ANY_WR), .finish = delay_finish)
RF_ACTION(RNR, wire_rnr, verbs_rnr, "rnr", "[timer CODE|TIME] [hold TIME]",
	  "answer a request with an RNR NAK; at verbs, withhold receives",
	  .options = OPT(TIMER) | OPT(HOLD), ON_WIRE(RC, RF_KIND(SEND) | RF_KIND(WRITE)),
	  ON_VERBS(RC, RF_RX, RF_AT(POST_RECV) | RF_AT(POST_SRQ_RECV), RF_KIND(SEND)),
	  .needs = RF_CONSUMES_RECV, .defaults_to_rx = true, .needs_ib_transport = true,
	  .finish = rnr_finish)
RF_ACTION(CORRUPT_PSN, wire_corrupt_psn, verbs_corrupt_psn, "corrupt psn", "[by N]",
	  "move a request's PSN; at verbs, move the send PSN at connect",
	  .options = OPT(BY), ON_WIRE(RC, RF_KINDS_REQUEST), ON_VERBS(RC, RF_TX, RF_AT(CONNECT)),
	  .needs = RF_HAS_NEW_PSN, .needs_ib_transport = true, .finish = corrupt_psn_finish)
RF_ACTION(CORRUPT_ICRC, wire_corrupt, NULL, "corrupt icrc", NULL,
	  "flip one bit of the ICRC, so that the receiver discards the packet",
	  ON_ANY_PACKET, .damage = RF_DAMAGE_ICRC)
RF_ACTION(CORRUPT_PAYLOAD, wire_corrupt, NULL, "corrupt payload", "[keep_icrc]",
	  "flip one bit of the payload, so that the ICRC is wrong",
	  .options = OPT(KEEP_ICRC), ON_ANY_PACKET,
	  .needs = RF_HAS_PAYLOAD, .damage = RF_DAMAGE_PAYLOAD, .finish = corrupt_payload_finish)
RF_ACTION(CORRUPT_UDP_CSUM, wire_corrupt, NULL, "corrupt udp_csum", NULL,
	  "make the UDP checksum wrong; a receiver that checks it discards the packet",
	  ON_ANY_PACKET, .needs = RF_HAS_UDP, .damage = RF_DAMAGE_UDP_CSUM)
RF_ACTION(CORRUPT_IP_CSUM, wire_corrupt, NULL, "corrupt ip_csum", NULL,
	  "make the IPv4 header checksum wrong, so that the receiver discards the packet",
	  ON_ANY_PACKET, .needs = RF_HAS_IPV4, .damage = RF_DAMAGE_IP_CSUM)
RF_ACTION(CORRUPT_ETHERTYPE, wire_corrupt, NULL, "corrupt ethertype", NULL,
	  "change the EtherType to 0x88b5, so that the receiver discards the packet",
	  ON_ANY_PACKET, .damage = RF_DAMAGE_ETHERTYPE)
RF_ACTION(CORRUPT_QPN, wire_corrupt, NULL, "corrupt qpn", NULL,
	  "change the destination to QP0, so that the receiver discards the packet",
	  ON_ANY_PACKET, .damage = RF_DAMAGE_QPN)
RF_ACTION(CORRUPT_PKEY, wire_corrupt, NULL, "corrupt pkey", NULL,
	  "change the P_Key to an invalid one, so that the receiver discards the packet",
	  ON_ANY_PACKET, .damage = RF_DAMAGE_PKEY)
RF_ACTION(CORRUPT_RKEY, NULL, verbs_corrupt_rkey, "corrupt rkey", NULL,
	  "flip one bit of a work request's rkey, so that the remote device reports an access error",
	  ON_VERBS(CONNECTED, RF_TX, RF_AT(POST_SEND), RF_KINDS_REQUEST & ~RF_KIND(SEND)),
	  .needs = RF_HAS_RKEY)
RF_ACTION(CORRUPT_LKEY, NULL, verbs_corrupt_lkey, "corrupt lkey", NULL,
	  "flip one bit of a work request's lkey, so that the device reports a local error",
	  ON_VERBS(MAY_FAIL, BOTH_DIRS, QP_POSTS, RF_KINDS_REQUEST), .needs = RF_HAS_LKEY)
RF_ACTION(GHOST, wire_ghost, NULL, "ghost", "TIME", "hold the packet while later ones pass",
	  HOLD_TIME, ON_ANY_PACKET, .needs = RF_HAS_ORIGINAL_PSN, .reorders = true,
	  .finish = reorder_finish)
RF_ACTION(REORDER, wire_reorder, NULL, "reorder", "N [within TIME]",
	  "deliver the packet after the next N packets",
	  RF_NUMBER(1, U16_MAX, .what = "a number of packets"), OPT(WITHIN), ON_ANY_PACKET,
	  .needs = RF_HAS_ORIGINAL_PSN | RF_NO_REORDER_PENDING, .reorders = true,
	  .finish = reorder_finish)
RF_ACTION(DUPLICATE, wire_duplicate, NULL, "duplicate", NULL, "deliver the packet twice",
	  ON_ANY_PACKET, .reorders = true, .finish = duplicate_finish)
/* An RNR NAK has an action of its own. */
RF_ACTION(NAK, wire_nak, NULL, "nak", "sequence|invalid|access|operation",
	  "drop a request, and answer it with this NAK",
	  RF_SYMBOL(rf_nak_names, .max = RDMAFAULT_NAK_OPERATION,
		    .what = "a kind: sequence, invalid, access or operation"),
	  ON_WIRE(RC, RF_KINDS_REQUEST), .needs = RF_HAS_EXPECTED_PSN, .defaults_to_rx = true)
RF_ACTION(ECN, wire_ecn, NULL, "ecn", NULL, "give the packet an ECN congestion mark",
	  ON_ANY_PACKET, .needs = RF_HAS_UDP, .signals_congestion = true)
RF_ACTION(CNP, wire_cnp, NULL, "cnp", NULL, "send a CNP to the packet's sender",
	  ON_WIRE(ANY_TYPE, RF_KINDS_PACKET & ~RF_KIND(CNP)),
	  .needs = RF_HAS_UDP | RF_HAS_SENDER_QPN, .signals_congestion = true, .keeps_packet = true)
RF_ACTION(PAUSE, wire_pause, NULL, "pause", "TIME [discard]",
	  "hold all selected packets, as a switch port paused by PFC does",
	  HOLD_TIME, OPT(DISCARD), ON_ANY_PACKET, .pauses = true, .finish = pause_finish)
RF_ACTION(RATE, wire_rate, NULL, "rate",
	  "RATE buffer BYTES [ecn FILL% [mark P%]] [pfc XOFF% [XON%] [watchdog TIME]] [default]",
	  "pass the packets through a switch port with this rate and buffer",
	  { RF_SYNTAX_RATE }, OPT(BUFFER) | OPT(ECN) | OPT(MARK) | OPT(PFC) | OPT(XON) |
	  OPT(WATCHDOG) | OPT(DEFAULT), ON_ANY_PACKET, .finish = rate_finish)
RF_ACTION(FAIL, NULL, verbs_fail, "fail", "VERB [errno NAME | alloc N]",
	  "make a verb return an error",
	  RF_SYMBOL(rf_verb_names, .prefix = "", .what = "a verb, such as post_send or create_qp"),
	  OPT(ERRNO) | OPT(ALLOC), ON_VERBS(ANY_TYPE, RF_TX, RF_AT(MODIFY_QP), ANY_WR),
	  .reports_to_ulp = true, .fails_call = true, .finish = fail_finish)
RF_ACTION(STALL, NULL, verbs_stall, "stall", "VERB TIME", "make a verb that may sleep take longer",
	  RF_SYMBOL(rf_verb_names, .prefix = "", .what = "a verb, such as create_qp or connect"),
	  .duration = RF_TIME(1, RF_HOLD_MAX_NS),
	  ON_VERBS(ANY_TYPE, RF_TX, RF_AT(MODIFY_QP), ANY_WR),
	  .needs = RF_MAY_SLEEP, .finish = stall_finish)
RF_ACTION(REJECT, NULL, verbs_reject, "reject", "[reason N]",
	  "reject a connection request that a kernel ULP sends or receives",
	  .options = OPT(REASON), ON_VERBS(RC, BOTH_DIRS, RF_AT(CM_CONNECT)),
	  .needs = RF_AWAITS_ANSWER, .reports_to_ulp = true, .finish = reject_finish)
RF_ACTION(STATUS, NULL, verbs_status, "status", "WC_STATUS [vendor_err N]",
	  "complete a work request with this error, and fail the QP",
	  RF_SYMBOL(rf_wc_status_names, .min = 1, .max = RDMAFAULT_WC_STATUSES - 1, .prefix = "wc_",
		    .numbered = true, .what = "an error status, such as RETRY_EXC_ERR or 12"),
	  OPT(VENDOR_ERR),
	  ON_VERBS(ANY_TYPE, BOTH_DIRS, RF_AT(POST_SEND) | RF_AT(COMPLETION), ANY_WR),
	  .reports_to_ulp = true, .why_not_at_verbs = status_why_not)
RF_ACTION(QP_ERROR, NULL, verbs_qp_error, "qp_error", NULL, "move the QP to the error state",
	  ON_VERBS(MAY_FAIL, BOTH_DIRS, QP_POSTS | RF_AT(TIMER), ANY_WR),
	  .finish = qp_error_finish, .why_not_at_verbs = qp_error_why_not)
RF_ACTION(EVENT, NULL, verbs_event, "event", "EVENT",
	  "raise an asynchronous event, or an event of the RDMA CM",
	  RF_SYMBOL(rf_async_events, .prefix = "event_",
		    .what = "an event, such as QP_FATAL or PORT_ERR"),
	  ON_VERBS(MAY_FAIL, BOTH_DIRS, QP_POSTS | RF_AT(TIMER), ANY_WR),
	  .reports_to_ulp = true, .finish = event_finish, .why_not_at_verbs = event_why_not)
RF_ACTION(DOWN, wire_drop, verbs_down, "down", NULL,
	  "take the port down: nothing leaves, and PORT_ERR and PORT_ACTIVE are raised",
	  ON_ANY_PACKET, ON_VERBS(ANY_TYPE, BOTH_DIRS, RF_AT(POST_SEND), RF_KINDS_REQUEST),
	  .link_state = RF_LINK_DOWN, .reports_to_ulp = true, .finish = link_state_finish,
	  .why_not_at_verbs = link_why_not)
RF_ACTION(FATAL, NULL, verbs_fatal, "fatal", NULL,
	  "fail the device: DEVICE_FATAL is raised, and its QPs and verbs fail",
	  ON_VERBS(ANY_TYPE, BOTH_DIRS, RF_POST_POINTS | RF_AT(TIMER) | CONTROL_VERBS, ANY_WR),
	  .link_state = RF_LINK_FATAL, .reports_to_ulp = true, .finish = link_state_finish,
	  .why_not_at_verbs = fatal_why_not)
RF_ACTION(SET, NULL, verbs_set, "set", "ATTRIBUTE N...",
	  "override a QP attribute at connect, such as timeout, retry_cnt or path_mtu",
	  .options = OPT(TIMEOUT) | OPT(RETRY_CNT) | OPT(RNR_RETRY) | OPT(MIN_RNR_TIMER) |
		     OPT(MAX_RD_ATOMIC) | OPT(PATH_MTU),
	  ON_VERBS(RC, RF_TX, RF_AT(CONNECT)), .needs_ib_transport = true, .configures = true,
	  .finish = set_finish)

#undef RF_ACTION
