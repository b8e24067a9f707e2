# SPDX-License-Identifier: GPL-2.0
"""Random rules. None is unsafe, and none reaches the kernel's own defects that warn."""

# This option delivers wrong data on purpose, and the torture checks every byte.
LEFT_OUT = ('keep_icrc',)
TRIGGERS = ('prob 2%', 'prob 20% times 5', 'every 7 times 3', 'nth 3', 'times 2 per qp',
            'gemodel 2 40', 'prob 1% burst 3', 'after 50 every 100',
            'period 300ms duty 20% for 1s', 'start 200ms for 300ms')
# Each of these selects much of the traffic, so that its rule still fires.
OF_ANY_PLANE = ('type rc,ud', 'not lqpn 2', 'rqpn 2-0xffffff', 'peer 192.0.2.0/24', 'src 192.0.2.1',
                'not dst 192.0.2.1', 'round 1', 'not len 1', 'opcode send,write,ack')
OF_PACKETS = ('part first,last', 'psn +0-1000', 'dscp 0', 'sport 49152-65535', 'not vlan 5',
              'not pcp 3')
OF_ENDPOINTS = ('state rts', 'not pid 1', 'tree 1', 'cgroup /', 'rank 0-3')


def _hold(chance):
    return f'{chance.choice((1, 5, 20, 100, 300))}ms'


def _pfc_port(chance):
    pick = chance.choice
    return (f'rate {pick(("10kbit", "100kbit", "1mbit"))} buffer 16384 ecn 1% '
            f'pfc {pick(("1%", "1%", "20% xon 10%", "99%"))} {pick(("", "default"))}')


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
            f'ghost {_hold(chance)}', 'duplicate',
            f'reorder {pick((1, 2, 5))} {pick(("", "within 50ms"))}',
            f'nak {pick(("sequence", "sequence", "invalid", "access", "operation"))}', 'ecn', 'cnp',
            f'pause {_hold(chance)} {pick(("", "discard"))}',
            f'rate {pick((1, 10))}mbit buffer 16384 ecn 50% {pick(("", "mark 30%"))}',
            f'{_pfc_port(chance)} {pick(("", "watchdog 50ms"))}']


def _verbs_actions(chance):
    pick = chance.choice
    verb = pick(('post_recv', 'post_srq_recv', 'create_qp', 'modify_qp', 'create_cq', 'create_srq',
                 'create_ah', 'reg_mr', 'alloc_mr', 'map_mr_sg', 'alloc_pd', 'req_notify_cq'))
    cm_verb = pick(('create_id', 'resolve_addr', 'resolve_route', 'listen', 'connect', 'accept'))
    event = pick(('QP_FATAL', 'COMM_EST', 'CQ_ERR', 'SRQ_LIMIT_REACHED', 'PORT_ACTIVE',
                  'GID_CHANGE'))
    # DEVICE_REMOVAL is left to load.devices(), which is ready for it.
    cm_event = pick(('ADDR_ERROR', 'ROUTE_ERROR', 'UNREACHABLE', 'DISCONNECTED', 'ADDR_CHANGE'))
    return ['drop', f'delay {_hold(chance)}', f'rnr hold {_hold(chance)}', 'corrupt psn',
            'corrupt rkey', 'corrupt lkey', f'fail {verb}',
            # Not SENDs: nvme-rdma warns if one for an asynchronous event fails.
            'opcode write,read,reg_mr fail post_send',
            f'{pick(("", "dir rx"))} status {pick(("RETRY_EXC_ERR", "LOC_LEN_ERR vendor_err 7"))}',
            'qp_error', f'event {event}', 'set timeout 16 retry_cnt 5 min_rnr_timer 14',
            f'stall {pick((verb, cm_verb))} {_hold(chance)}',
            pick((f'fail {cm_verb}', f'event {cm_event}', f'reject reason {pick((8, 10, 28))}')),
            f'not caller nvme_rdma_post_send delay {_hold(chance)}']


def _actions_for(chance, target):
    pick = chance.choice
    # NVMe-oF fails an I/O for most errnos. The consumer's messages fit in any MTU.
    own = {'owner consumer': [f'fail {pick(("post_send", "create_qp", "connect"))} errno EIO',
                              'set path_mtu 256 max_rd_atomic 1 rnr_retry 5'],
           'comm traffic': [f'fail reg_mr alloc {pick((1, 2))}']}
    return [*(f'at wire {pick(("", "dir both"))} {each}' for each in _wire_actions(chance)),
            *(f'at verbs {each}' for each in 2 * _verbs_actions(chance) + own.get(target, []))]


def _link_state(chance):
    state = chance.choice(('down', 'at verbs down', 'at verbs down period 100ms', 'fatal'))
    return f'link {chance.choice(("rxe0", "rxe1"))} {state} for {_hold(chance)}'


def random_rule(chance, netdevs=()):
    """For these netdevs if there are any. The module refuses some, which is a test too."""
    pick = chance.choice
    if not netdevs and not chance.randrange(40):
        return _link_state(chance)
    if netdevs:
        target = f'netdev {pick(netdevs)} dir {pick(("rx", "tx"))}'
        action, selectors = pick(_wire_actions(chance)), OF_ANY_PLANE + OF_PACKETS
    else:
        # NVMe-oF is seldom hit, because it takes seconds to connect again.
        target = pick(('comm traffic', 'owner consumer') * 8 +
                      ('all', 'link rxe0', 'link rxe1', 'owner nvme_rdma', 'owner nvmet_rdma'))
        action = pick(_actions_for(chance, target))
        selectors = OF_ANY_PLANE + OF_ENDPOINTS + OF_PACKETS * ('at wire' in action)
    return (f'{target} {pick(selectors) if chance.random() < 0.25 else ""} {action} '
            f'{pick(TRIGGERS)} seed {chance.randrange(1 << 32)}')


def sure_rules(chance):
    """Returns a rule for every action, which fires as soon as the kernel's consumer meets it."""
    return [*(f'owner consumer {action} times 2'
              for action in _actions_for(chance, 'owner consumer')),
            _link_state(chance), _link_state(chance)]
