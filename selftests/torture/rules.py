# SPDX-License-Identifier: GPL-2.0
"""Random rules. None is unsafe, and none reaches the kernel's own defects that warn."""


def _hold(chance):
    return f'{chance.choice((1, 5, 20, 100, 300))}ms'


def _pfc_port(chance):
    pick = chance.choice
    return (f'rate {pick(("10kbit", "100kbit", "1mbit"))} buffer 16384 ecn 1% '
            f'pfc {pick((1, 1, 20, 99))}% {pick(("", "default"))}')


def standing_port(chance):
    """This port takes all the traffic of one direction for a while, so that pauses spread."""
    where = chance.choice(('netdev port0', 'netdev port1 dir tx watchdog 50ms', 'link rxe0',
                           'netdev port0,port1 dir tx', 'link rxe1 dir rx'))
    return f'{where} {_pfc_port(chance)} for {chance.choice((1, 3))}s'


def random_profile(chance):
    return chance.choice(('none', 'connectx6', 'connectx6', 'connectx6 rate 2mbit scale 1',
                          'connectx6 rate 10gbit rp_time_reset 1 np_min_time_between_cnps 0'))


def _wire_actions(chance):
    pick = chance.choice
    return ['drop', f'delay {_hold(chance)}', 'delay 20ms jitter 10ms', 'rnr timer 14',
            f'corrupt psn by {pick((1, 3))}',
            *(f'corrupt {field}' for field in ('icrc', 'payload', 'udp_csum', 'ip_csum',
                                               'ethertype', 'qpn', 'pkey')),
            f'ghost {_hold(chance)}', f'reorder {pick((1, 2, 5))}', 'duplicate',
            f'nak {pick(("sequence", "sequence", "invalid", "access", "operation"))}', 'ecn', 'cnp',
            f'pause {_hold(chance)} {pick(("", "discard"))}',
            f'rate {pick((1, 10))}mbit buffer 16384 ecn 50%', _pfc_port(chance)]


def _verbs_actions(chance):
    pick = chance.choice
    verb = pick(('post_recv', 'post_srq_recv', 'create_qp', 'modify_qp', 'create_cq', 'create_srq',
                 'create_ah', 'reg_mr', 'alloc_mr', 'map_mr_sg', 'alloc_pd', 'req_notify_cq'))
    cm_verb = pick(('create_id', 'resolve_addr', 'resolve_route', 'listen', 'connect', 'accept'))
    event = pick(('QP_FATAL', 'COMM_EST', 'CQ_ERR', 'SRQ_LIMIT_REACHED', 'PORT_ACTIVE',
                  'GID_CHANGE'))
    # The torture removes devices itself, at times when it is ready for that.
    cm_event = pick(('ADDR_ERROR', 'ROUTE_ERROR', 'UNREACHABLE', 'DISCONNECTED', 'ADDR_CHANGE'))
    return ['drop', f'delay {_hold(chance)}', f'rnr hold {_hold(chance)}', 'corrupt psn',
            'corrupt rkey', 'corrupt lkey', f'fail {verb}',
            # Not SENDs: nvme-rdma warns if one for an asynchronous event fails.
            'opcode write,read,reg_mr fail post_send',
            f'{pick(("", "dir rx"))} status {pick(("RETRY_EXC_ERR", "LOC_LEN_ERR"))}', 'qp_error',
            f'event {event}', 'set timeout 16 retry_cnt 5 min_rnr_timer 14',
            f'stall {pick((verb, cm_verb))} {_hold(chance)}',
            pick((f'fail {cm_verb}', f'event {cm_event}', f'reject reason {pick((8, 10, 28))}')),
            f'not caller nvme_rdma_post_send delay {_hold(chance)}']


def random_rule(chance, netdevs=()):
    """For these netdevs if there are any. The module refuses some, which is a test too."""
    pick = chance.choice
    trigger = pick(('prob 2%', 'prob 20% times 5', 'every 7 times 3', 'nth 3', 'times 2 per qp',
                    'gemodel 2 40', 'prob 1% burst 3', 'period 300ms duty 20% for 1s',
                    'start 200ms for 300ms'))
    if not netdevs and not chance.randrange(40):
        state = pick(('down', 'at verbs down', 'at verbs down period 100ms', 'fatal'))
        return f'link {pick(("rxe0", "rxe1"))} {state} for {_hold(chance)}'
    if netdevs:
        where = f'netdev {pick(netdevs)} dir {pick(("rx", "tx"))}'
        action = pick(_wire_actions(chance))
    else:
        # NVMe-oF is seldom hit, because it takes seconds to connect again.
        where = pick(('comm traffic', 'owner consumer') * 8 +
                     ('all', 'link rxe0', 'link rxe1', 'owner nvme_rdma', 'owner nvmet_rdma'))
        wire = [f'at wire {pick(("", "dir both"))} {each}' for each in _wire_actions(chance)]
        action = pick(wire + 2 * [f'at verbs {each}' for each in _verbs_actions(chance)])
    return f'{where} {action} {trigger} seed {chance.randrange(1 << 32)}'
