/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every selector. To add one, add a row here.
 *
 *	RF_SELECTOR(ID, test of a QP, test of an item, fields of struct rf_selector_info...)
 *
 * The tests are expressions that match.c evaluates, with the variables qp, item and pkt; q holds
 * the clause. The first is used when a rule is bound or a listing is filtered, and the second on
 * each item. The stage says which of the two a rule uses. The includer defines RF_SELECTOR.
 */

RF_SELECTOR(LINK, !qp->in_line && in_names(q, qp->link, false), UNKNOWN,
	    "link", "DEV[/PORT]", "an RDMA device, or one port of it",
	    STRING(63, "an RDMA device, such as rxe0 or rxe0/1"), RF_STAGE_BIND,
	    TARGET | FILTER | NOT_IN_LINE, .has_port = true)
RF_SELECTOR(NETDEV, qp->in_line && in_names(q, qp->link, false), in_taps(q, item->tap_id),
	    "netdev", "IF", "the frames that enter this port of a bridge or router",
	    STRING(15, "a network interface, such as eth1"), RF_STAGE_ITEM_IF_IN_LINE,
	    TARGET | FILTER | WIRE_ONLY)
RF_SELECTOR(LQPN, IF_KNOWN(rf_qp_has_lqpn(qp), in_list(q, qp->lqpn)),
	    IF_KNOWN(rf_qp_has_lqpn(qp), in_list(q, qp->lqpn)),
	    "lqpn", "N", "the local QP number",
	    QPN, RF_STAGE_ITEM_IF_IN_LINE, FILTER, .points = RF_QP_POINTS)
RF_SELECTOR(TYPE, in_symbols(q, BIT(qp->type)), UNKNOWN, "type", "rc|uc|ud|gsi", "the QP's type",
	    RF_SYMBOL(rf_type_names, .what = "a QP type: rc, uc, ud or gsi"), RF_STAGE_BIND, FILTER,
	    .points = RF_QP_POINTS | RF_AT(CREATE_QP))
RF_SELECTOR(PID, rf_clause_contains_origin(q->selection, q->clause, &qp->origin), UNKNOWN,
	    "pid", "N", "the process that created the QP", PROCESS_ID, RF_STAGE_BIND, OF_PROCESS)
RF_SELECTOR(TREE, rf_clause_contains_origin(q->selection, q->clause, &qp->origin), UNKNOWN,
	    "tree", "N", "the process that created the QP, or one of its ancestors",
	    PROCESS_ID, RF_STAGE_BIND, OF_PROCESS)
RF_SELECTOR(COMM, in_names(q, process_of(qp)->comm, false), UNKNOWN,
	    "comm", "NAME", "the name of the process that created the QP",
	    STRING(255, "a process name, such as ib_write_bw"), RF_STAGE_BIND, OF_PROCESS,
	    .normalise = normalise_comm)
RF_SELECTOR(CGROUP, in_names(q, process_of(qp)->cgroup, true), UNKNOWN,
	    "cgroup", "PATH", "the cgroup of the process that created the QP, or one above it",
	    STRING(RF_NAME_BYTES_MAX - 2, "a path, such as /system.slice/my.service"),
	    RF_STAGE_BIND, OF_PROCESS, .normalise = normalise_cgroup)
RF_SELECTOR(RANK, in_ranks(q, &process_of(qp)->rank), UNKNOWN,
	    "rank", "N", "the MPI or Slurm rank of the process that created the QP",
	    RF_NUMBER(0, INT_MAX, .what = "a rank"), RF_STAGE_BIND, OF_PROCESS & ~TARGET)
RF_SELECTOR(OWNER, in_names(q, qp->origin.owner, false), UNKNOWN,
	    "owner", "MODULE", "the kernel ULP that created the QP",
	    STRING(55, "a kernel module, such as nvme_rdma"), RF_STAGE_BIND,
	    TARGET | FILTER | NOT_IN_LINE | RF_TRAIT_ULP, .normalise = normalise_module)
RF_SELECTOR(CALLER, UNKNOWN, IF_KNOWN(item->site, in_sites(q, item->site)),
	    "caller", "SYMBOL[+OFFSET]", "the function of a kernel ULP that calls the verb",
	    STRING(127, "a kernel function, such as nvme_rdma_post_send"), RF_STAGE_ITEM,
	    TARGET | NOT_IN_LINE | RF_TRAIT_ULP, .points = (u32)RF_VERB_POINTS, .has_offset = true)
RF_SELECTOR(RQPN, IF_KNOWN(qp->connected, in_list(q, qp->rqpn)),
	    IF_KNOWN(pkt, in_list(q, is_sender(qp, item) ? pkt->dest_qpn : pkt->src_qpn)),
	    "rqpn", "N", "the remote QP number",
	    QPN, RF_STAGE_ITEM_IF_DATAGRAM, FILTER, .points = RF_QP_POINTS)
RF_SELECTOR(PEER, is_peer(q, &qp->local, &qp->peer),
	    IF_KNOWN(pkt, is_peer(q, &pkt->src, is_sender(qp, item) ? &pkt->dst : &pkt->src)),
	    "peer", "CIDR", "the address of the remote end",
	    ADDRESS, RF_STAGE_ITEM_IF_DATAGRAM, TARGET | FILTER,
	    .points = RF_QP_POINTS | RF_PEER_CM_POINTS)
RF_SELECTOR(STATE, IF_KNOWN(!qp->in_line, in_symbols(q, BIT(qp->state))),
	    in_symbols(q, BIT(item->state)), "state", "init|rtr|rts", "the QP's state",
	    RF_SYMBOL(rf_state_names, .what = "a QP state: init, rtr or rts"), RF_STAGE_ITEM,
	    FILTER | NOT_IN_LINE)
RF_SELECTOR(SRC, UNKNOWN, in_nets(q, pkt ? &pkt->src : qp_address(qp, is_sender(qp, item))),
	    "src", "CIDR", "the packet's source address",
	    ADDRESS, RF_STAGE_ITEM, TARGET, .points = RF_QP_POINTS)
RF_SELECTOR(DST, UNKNOWN, in_nets(q, pkt ? &pkt->dst : qp_address(qp, !is_sender(qp, item))),
	    "dst", "CIDR", "the packet's destination address",
	    ADDRESS, RF_STAGE_ITEM, TARGET, .points = RF_QP_POINTS)
RF_SELECTOR(OPCODE, UNKNOWN, in_symbols(q, item->kinds) || (pkt && in_list(q, pkt->opcode)),
	    "opcode", "KIND|N", "the kind of packet or work request, or a BTH opcode",
	    RF_SYMBOL(rf_kind_names, .max = 255, .numbered = true,
		      .what = "a kind, such as write or ack, or a BTH opcode"), RF_STAGE_ITEM)
RF_SELECTOR(PART, UNKNOWN, IF_KNOWN(pkt, in_symbols(q, pkt->flags & RF_PKT_PARTS)),
	    "part", "first|middle|last", "the packet's position in its message",
	    RF_SYMBOL(part_names, .what = "first, middle or last"), RF_STAGE_ITEM, WIRE_ONLY)
RF_SELECTOR(PSN, UNKNOWN, IF_KNOWN(pkt, in_ranges(q, pkt->psn, item->relative_psn)),
	    "psn", "N|+N", "the PSN, or its distance from the first PSN",
	    RF_NUMBER(0, RF_PSN_MASK, .what = "a PSN, or +N to count from the first PSN"),
	    RF_STAGE_ITEM, WIRE_ONLY, .may_be_relative = true)
RF_SELECTOR(ROUND, UNKNOWN, in_list(q, item->round), "round", "N", "the Nth transmission of a PSN",
	    RF_NUMBER(1, U16_MAX, .what = "a number: 1 is the first transmission"), RF_STAGE_ITEM)
RF_SELECTOR(DSCP, UNKNOWN, IF_KNOWN(pkt, in_list(q, pkt->traffic_class >> 2)),
	    "dscp", "N", "the packet's DSCP",
	    RF_NUMBER(0, 63, .what = "a number"), RF_STAGE_ITEM, WIRE_ONLY)
RF_SELECTOR(SPORT, UNKNOWN, IF_KNOWN(pkt && pkt->flags & RF_PKT_UDP, in_list(q, pkt->src_port)),
	    "sport", "N", "the packet's UDP source port, by which ECMP chooses its path",
	    RF_NUMBER(0, U16_MAX, .what = "a UDP port"), RF_STAGE_ITEM, WIRE_ONLY)
RF_SELECTOR(VLAN, UNKNOWN, IF_KNOWN(pkt, is_tagged(pkt) && in_list(q, pkt->vlan_tci & 0xfff)),
	    "vlan", "N", "the ID in the outer VLAN tag",
	    RF_NUMBER(0, 4095, .what = "a VLAN ID"), RF_STAGE_ITEM, WIRE_ONLY)
RF_SELECTOR(PCP, UNKNOWN, IF_KNOWN(pkt, is_tagged(pkt) && in_list(q, pkt->vlan_tci >> 13)),
	    "pcp", "N", "the priority in the outer VLAN tag",
	    RF_NUMBER(0, 7, .what = "a priority"), RF_STAGE_ITEM, WIRE_ONLY)
RF_SELECTOR(LEN, UNKNOWN, in_list(q, item->len),
	    "len", "N", "the bytes in a packet's payload, a work request or a memory region",
	    RF_NUMBER(0, U32_MAX, .what = "a length in bytes"), RF_STAGE_ITEM,
	    .points = RF_REQUEST_POINTS | RF_AT(REG_MR))
RF_SELECTOR(DIR, UNKNOWN, UNKNOWN, "dir", "tx|rx|both", "what the QP sends, receives, or both",
	    RF_SYMBOL(rf_dir_names, .what = "tx, rx or both"), RF_STAGE_PARSE)
RF_SELECTOR(AT, UNKNOWN, UNKNOWN, "at", "wire|verbs", "the plane that injects the fault",
	    RF_SYMBOL(rf_plane_names, .what = "wire or verbs"), RF_STAGE_PARSE)

#undef RF_SELECTOR
