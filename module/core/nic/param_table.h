/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every parameter of a link that has a profile. Those that begin with rp_ (the sender, or reaction
 * point) and np_ (the receiver, or notification point) have the names and units of mlx5's files in
 * cc_params. They describe the real NIC, and "scale" turns them into the lab's rates and times.
 *
 *	RF_NIC_PARAM(ID, fields of struct rf_nic_param_info...)
 *
 * The includer defines RF_NIC_PARAM.
 */

RF_NIC_PARAM(RATE, "rate", "the line rate in the lab, such as 50mbit", { RF_SYNTAX_RATE })
RF_NIC_PARAM(SCALE, "scale", "DCQCN's times are this many times longer, and its rates lower",
	     RF_NUMBER(1, 100000))
RF_NIC_PARAM(TIME_RESET, "rp_time_reset", "microseconds between two rate increases",
	     RF_NUMBER(1, 131071))
RF_NIC_PARAM(BYTE_RESET, "rp_byte_reset", "units of 64 bytes between two rate increases",
	     RF_NUMBER(1, 32767))
RF_NIC_PARAM(THRESHOLD, "rp_threshold", "rate increases in the phase of fast recovery",
	     RF_NUMBER(1, 31))
RF_NIC_PARAM(AI_RATE, "rp_ai_rate", "the additive increase, in Mbit/s", RF_NUMBER(1, 1000000))
RF_NIC_PARAM(HAI_RATE, "rp_hai_rate", "the hyper increase, in Mbit/s", RF_NUMBER(1, 1000000))
RF_NIC_PARAM(MIN_DEC_FAC, "rp_min_dec_fac", "a cut leaves at least this percentage of the rate",
	     RF_NUMBER(0, 100))
RF_NIC_PARAM(MIN_RATE, "rp_min_rate", "the lowest rate, in Mbit/s", RF_NUMBER(1, 1000000))
RF_NIC_PARAM(GD, "rp_gd", "a cut takes alpha / 2^N of the rate", RF_NUMBER(10, 11))
RF_NIC_PARAM(REDUCE_PERIOD, "rp_rate_reduce_monitor_period", "microseconds between two cuts",
	     RF_NUMBER(0, 131071))
RF_NIC_PARAM(INITIAL_ALPHA, "rp_initial_alpha_value", "alpha at the first CNP, out of 1024",
	     RF_NUMBER(1, 1023))
RF_NIC_PARAM(ALPHA_G, "rp_dce_tcp_g", "the part of alpha that an update keeps, out of 1024",
	     RF_NUMBER(0, 1023))
RF_NIC_PARAM(ALPHA_PERIOD, "rp_dce_tcp_rtt", "microseconds between two updates of alpha",
	     RF_NUMBER(1, 131071))
RF_NIC_PARAM(CLAMP, "rp_clamp_tgt_rate", "1 lowers the target rate at every cut", RF_NUMBER(0, 1))
RF_NIC_PARAM(CLAMP_ATI, "rp_clamp_tgt_rate_ati",
	     "1 lowers the target rate at a cut that follows a timed increase", RF_NUMBER(0, 1))
RF_NIC_PARAM(CNP_PERIOD, "np_min_time_between_cnps", "microseconds between two CNPs for one QP",
	     RF_NUMBER(0, 4095))
RF_NIC_PARAM(CNP_DSCP, "np_cnp_dscp", "the DSCP of CNPs", RF_NUMBER(0, 63))

#undef RF_NIC_PARAM
