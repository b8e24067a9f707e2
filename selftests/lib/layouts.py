# SPDX-License-Identifier: GPL-2.0
"""
These are the files that drivers put under a port in sysfs, and the counts that they should give.
The names are from the sources of Linux 6.12, and were not read from devices.
"""

PORT_COUNTERS = '''symbol_error link_error_recovery link_downed port_rcv_errors
    port_rcv_remote_physical_errors port_rcv_switch_relay_errors port_xmit_discards
    port_xmit_constraint_errors port_rcv_constraint_errors local_link_integrity_errors
    excessive_buffer_overrun_errors VL15_dropped port_xmit_data port_rcv_data port_xmit_packets
    port_rcv_packets port_xmit_wait unicast_xmit_packets unicast_rcv_packets'''
FROM_PORT_COUNTERS = {
    'tx_packets': 'port_xmit_packets', 'rx_packets': 'port_rcv_packets',
    'driver.link_errors': 'symbol_error port_rcv_errors', 'driver.link_downs': 'link_downed',
    'driver.discards': 'port_xmit_discards', 'driver.transmit_waits': 'port_xmit_wait'}

# Each driver has the files of hw_counters/, those of counters/, and the files that add up to each
# count.
LAYOUTS = {
    'mlx5': ('''lifespan rx_write_requests rx_read_requests rx_atomic_requests rx_dct_connect
        out_of_buffer out_of_sequence duplicate_request rnr_nak_retry_err packet_seq_err
        implied_nak_seq_err local_ack_timeout_err rp_cnp_ignored rp_cnp_handled
        np_ecn_marked_roce_packets np_cnp_sent resp_local_length_error resp_cqe_error req_cqe_error
        req_remote_invalid_request req_remote_access_errors resp_remote_access_errors
        resp_cqe_flush_error req_cqe_flush_error req_transport_retries_exceeded
        req_rnr_retries_exceeded roce_adp_retrans roce_adp_retrans_to roce_slow_restart
        roce_slow_restart_cnps roce_slow_restart_trans rx_icrc_encapsulated''', PORT_COUNTERS, {
        **FROM_PORT_COUNTERS,
        'retransmits.timeout': 'local_ack_timeout_err', 'retransmits.sequence': 'packet_seq_err',
        'retransmits.rnr': 'rnr_nak_retry_err', 'retransmits.implied': 'implied_nak_seq_err',
        'duplicates_received': 'duplicate_request', 'ce_received': 'np_ecn_marked_roce_packets',
        'cnps_sent': 'np_cnp_sent', 'cnps_received': 'rp_cnp_handled rp_cnp_ignored',
        'driver.adaptive_retransmits': 'roce_adp_retrans', 'driver.out_of_buffer': 'out_of_buffer',
        'driver.out_of_sequence': 'out_of_sequence', 'driver.icrc_errors': 'rx_icrc_encapsulated',
        'driver.retries_exceeded': 'req_transport_retries_exceeded',
        'driver.rnr_retries_exceeded': 'req_rnr_retries_exceeded'}),
    'bnxt_re': ('''lifespan active_qps rx_pkts rx_bytes tx_pkts tx_bytes recoverable_errors
        tx_roce_errors tx_roce_discards rx_roce_errors rx_roce_discards to_retransmits
        seq_err_naks_rcvd max_retry_exceeded rnr_naks_rcvd missing_resp unrecoverable_err
        bad_resp_err dup_req res_exceed_max oos_drop_count tx_roce_only_pkts rx_roce_only_pkts
        rx_roce_good_pkts rx_out_of_buffer tx_cnp_pkts rx_cnp_pkts rx_ecn_marked_pkts''', '', {
        'tx_packets': 'tx_pkts', 'rx_packets': 'rx_pkts', 'tx_bytes': 'tx_bytes',
        'rx_bytes': 'rx_bytes', 'retransmits.timeout': 'to_retransmits',
        'retransmits.sequence': 'seq_err_naks_rcvd', 'retransmits.rnr': 'rnr_naks_rcvd',
        'retransmits.implied': 'missing_resp', 'duplicates_received': 'dup_req',
        'ce_received': 'rx_ecn_marked_pkts', 'cnps_sent': 'tx_cnp_pkts',
        'cnps_received': 'rx_cnp_pkts', 'driver.out_of_buffer': 'rx_out_of_buffer',
        'driver.out_of_sequence': 'oos_drop_count', 'driver.retries_exceeded': 'max_retry_exceeded',
        'driver.discards': 'rx_roce_discards tx_roce_discards'}),
    'mlx4': ('''lifespan rq_num_lle sq_num_lle rq_num_wrfe sq_num_wrfe sq_num_tree sq_num_rree
        rq_num_rnr sq_num_rnr rq_num_oos sq_num_oos rq_num_dup sq_num_to''', PORT_COUNTERS, {
        **FROM_PORT_COUNTERS,
        'retransmits.timeout': 'sq_num_to', 'retransmits.sequence': 'sq_num_oos',
        'retransmits.rnr': 'sq_num_rnr', 'duplicates_received': 'rq_num_dup',
        'driver.out_of_buffer': 'rq_num_rnr', 'driver.out_of_sequence': 'rq_num_oos',
        'driver.retries_exceeded': 'sq_num_tree', 'driver.rnr_retries_exceeded': 'sq_num_rree'}),
    'irdma': ('''lifespan ip4InDiscards ip4InPkts ip4OutPkts tcpRetransSegs iwInRdmaReads
        cnpHandled cnpIgnored cnpSent RxUDP TxUDP RxECNMrkd''', '', {
        'ce_received': 'RxECNMrkd', 'cnps_sent': 'cnpSent',
        'cnps_received': 'cnpHandled cnpIgnored'}),
}
