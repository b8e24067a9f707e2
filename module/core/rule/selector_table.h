/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every selector. To add one, add a row here and its functions to match.c.
 *
 *	RF_SELECTOR(ID, QP function, item function, fields of struct rf_selector_info...)
 *
 * The QP function tests a QP, when a rule is bound or a listing is filtered. The item function
 * tests one item. The stage says which of the two a rule uses. The includer defines RF_SELECTOR.
 */

RF_SELECTOR(LINK, qp_link, unknown, "link", "DEV[/PORT]", "an RDMA device, or one port of it",
	    STRING(63, "an RDMA device, such as rxe0 or rxe0/1"), RF_STAGE_BIND,
	    TARGET | FILTER | NOT_IN_LINE, .has_port = true)
RF_SELECTOR(NETDEV, qp_netdev, item_netdev, "netdev", "IF",
	    "the frames that enter this port of a bridge or router",
	    STRING(15, "a network interface, such as eth1"), RF_STAGE_ITEM_IF_IN_LINE,
	    TARGET | FILTER | WIRE_ONLY)
RF_SELECTOR(LQPN, qp_lqpn, qp_lqpn, "lqpn", "N", "the local QP number",
	    RF_NUMBER(0, RF_QPN_MASK, .what = "a QP number"), RF_STAGE_ITEM_IF_IN_LINE, FILTER,
	    .points = RF_QP_POINTS)
RF_SELECTOR(TYPE, qp_type, unknown, "type", "rc|uc|ud|gsi", "the QP's type",
	    RF_SYMBOL(rf_type_names, .what = "a QP type: rc, uc, ud or gsi"), RF_STAGE_BIND, FILTER,
	    .points = RF_QP_POINTS | RF_AT(CREATE_QP))
RF_SELECTOR(PID, qp_process, unknown, "pid", "N", "the process that created the QP",
	    PROCESS_ID, RF_STAGE_BIND, TARGET | FILTER | NOT_IN_LINE | PROCESS)
RF_SELECTOR(TREE, qp_process, unknown, "tree", "N", "that process, or one of its ancestors",
	    PROCESS_ID, RF_STAGE_BIND, TARGET | FILTER | NOT_IN_LINE | PROCESS)
RF_SELECTOR(COMM, qp_comm, unknown, "comm", "NAME", "the name of that process",
	    STRING(255, "a process name, such as ib_write_bw"), RF_STAGE_BIND,
	    TARGET | FILTER | NOT_IN_LINE | PROCESS, .normalise = normalise_comm)
RF_SELECTOR(CGROUP, qp_cgroup, unknown, "cgroup", "PATH",
	    "the cgroup of that process, or a cgroup above it",
	    STRING(RF_NAME_BYTES_MAX - 2, "a path, such as /system.slice/my.service"),
	    RF_STAGE_BIND, TARGET | FILTER | NOT_IN_LINE | PROCESS, .normalise = normalise_cgroup)
RF_SELECTOR(OWNER, qp_owner, unknown, "owner", "MODULE", "the kernel ULP that created the QP",
	    STRING(55, "a kernel module, such as nvme_rdma"), RF_STAGE_BIND,
	    TARGET | FILTER | NOT_IN_LINE, .normalise = normalise_module)
RF_SELECTOR(RQPN, qp_rqpn, item_rqpn, "rqpn", "N", "the remote QP number",
	    RF_NUMBER(0, RF_QPN_MASK, .what = "a QP number"), RF_STAGE_ITEM_IF_DATAGRAM, FILTER,
	    .points = RF_QP_POINTS)
RF_SELECTOR(PEER, qp_peer, item_peer, "peer", "CIDR", "the address of the remote end",
	    ADDRESS, RF_STAGE_ITEM_IF_DATAGRAM, TARGET | FILTER, .points = RF_QP_POINTS)
RF_SELECTOR(STATE, qp_state, item_state, "state", "init|rtr|rts", "the QP's state",
	    RF_SYMBOL(rf_state_names, .what = "a QP state: init, rtr or rts"), RF_STAGE_ITEM,
	    FILTER | NOT_IN_LINE)
RF_SELECTOR(SRC, unknown, item_src, "src", "CIDR", "the packet's source address",
	    ADDRESS, RF_STAGE_ITEM, TARGET, .points = RF_QP_POINTS)
RF_SELECTOR(DST, unknown, item_dst, "dst", "CIDR", "the packet's destination address",
	    ADDRESS, RF_STAGE_ITEM, TARGET, .points = RF_QP_POINTS)
RF_SELECTOR(OPCODE, unknown, item_opcode, "opcode", "KIND|N",
	    "the kind of packet or work request, or a BTH opcode",
	    RF_SYMBOL(rf_kind_names, .max = 255, .numbered = true,
		      .what = "a kind, such as write or ack, or a BTH opcode"), RF_STAGE_ITEM)
RF_SELECTOR(PART, unknown, item_part, "part", "first|middle|last",
	    "the packet's position in its message",
	    RF_SYMBOL(part_names, .what = "first, middle or last"), RF_STAGE_ITEM, WIRE_ONLY)
RF_SELECTOR(PSN, unknown, item_psn, "psn", "N|+N", "the PSN, or its distance from the first PSN",
	    RF_NUMBER(0, RF_PSN_MASK, .what = "a PSN, or +N to count from the first PSN"),
	    RF_STAGE_ITEM, WIRE_ONLY, .may_be_relative = true)
RF_SELECTOR(ROUND, unknown, item_round, "round", "N", "the Nth transmission of a PSN",
	    RF_NUMBER(1, U16_MAX, .what = "a number: 1 is the first transmission"), RF_STAGE_ITEM)
RF_SELECTOR(DSCP, unknown, item_dscp, "dscp", "N", "the packet's DSCP",
	    RF_NUMBER(0, 63, .what = "a number"), RF_STAGE_ITEM, WIRE_ONLY)
RF_SELECTOR(VLAN, unknown, item_vlan, "vlan", "N", "the ID in the outer VLAN tag",
	    RF_NUMBER(0, 4095, .what = "a VLAN ID"), RF_STAGE_ITEM, WIRE_ONLY)
RF_SELECTOR(PCP, unknown, item_pcp, "pcp", "N", "the priority in the outer VLAN tag",
	    RF_NUMBER(0, 7, .what = "a priority"), RF_STAGE_ITEM, WIRE_ONLY)
RF_SELECTOR(LEN, unknown, item_len, "len", "N",
	    "the bytes in a packet's payload, a work request or a memory region",
	    RF_NUMBER(0, U32_MAX, .what = "a length in bytes"), RF_STAGE_ITEM,
	    .points = RF_REQUEST_POINTS | RF_AT(REG_MR))
RF_SELECTOR(DIR, unknown, unknown, "dir", "tx|rx|both",
	    "what the QP sends, what it receives, or both",
	    RF_SYMBOL(rf_dir_names, .what = "tx, rx or both"), RF_STAGE_PARSE)
RF_SELECTOR(AT, unknown, unknown, "at", "wire|verbs", "the plane that injects the fault",
	    RF_SYMBOL(rf_plane_names, .what = "wire or verbs"), RF_STAGE_PARSE)

#undef RF_SELECTOR
