# SPDX-License-Identifier: GPL-2.0
"""A NIC answers CE marks with CNPs, and its senders slow down for them."""

from lib import convergence, machine, places
from lib.ktap import equal, test, witness
from lib.profiles import set_profile, tshark
from lib.shell import rdmafault_json
from lib.sniffer import Sniffer
from lib.traffic import Traffic

SENDERS = {f'{count} senders': (count,) for count in convergence.DEPTHS}


def print_shares(rates):
    print('# shares:', *(f'{share:.2f}' for share in convergence.shares(rates)),
          f'of {sum(sum(each[-10:]) for each in rates) / 10:.1f} Mbit/s')


@test(full=True, cases=SENDERS)
def senders_converge_to_fair_shares(count):
    rates = convergence.measure(count, drop_cnps=False)
    print_shares(rates)
    assert all(abs(share - 1) < 0.2 for share in convergence.shares(rates))
    assert sum(sum(each[-10:]) for each in rates) / 10 > 0.7 * convergence.MBIT


@test(fault=True, full=True, cases=SENDERS)
def shares_follow_the_queue_depths_without_cnps(count):
    rates = convergence.measure(count, drop_cnps=True)
    print_shares(rates)
    with witness():
        assert convergence.shares(rates)[0] < 0.6 and convergence.shares(rates)[-1] > 1.4


@test(fault=True, full=True, cases={'requests': ('write', 'rxe0'), 'responses': ('read', 'rxe1')})
def changed_parameters_set_the_rate(operation, sender):
    """Every packet is marked, so the sender falls to its least rate, which is 1 Mbit/s here."""
    set_profile(settings='connectx6 rp_min_rate 100 rp_dce_tcp_g 0 rp_dce_tcp_rtt 1000 '
                'rp_time_reset 9000')
    traffic = Traffic(ops=operation, size=16384, depth=2, timeout=0)
    machine.arm(f'link {sender} opcode write,read_resp ecn')
    traffic.send(8)
    result = traffic.send(8)
    with witness():
        assert 0.8 < 8 * 16384 * 8 / 1000 / result['ms'] < 1, result


@test(fault=True, full=True, cases={'ipv4': (False,), 'ipv6': (True,)})
def tshark_counts_the_same_pauses_and_cnps(ipv6):
    set_profile(settings='connectx6 rate 50mbit')
    traffic = Traffic(ipv6, size=32768, depth=4, traffic_class=26 << 2, timeout=0)
    sniffer = Sniffer('veth0')
    places.arm_in_line('netdev port1 dir tx rate 5mbit buffer 32kb ecn 40% mark 30% pfc 50%')
    traffic.send(16)
    machine.flush()
    capture = sniffer.stop()
    with witness():
        pauses = tshark(capture, 'macc.opcode == 0x0101 && !_ws.expert', 'eth.dst',
                        'macc.cbfc.enbv', 'macc.cbfc.pause_time.c3')
        equal({tuple(row) for row in pauses},
              {('01:80:c2:00:00:01', '0x0008', quanta) for quanta in ('0', '65535')})
        cnps = tshark(capture, 'infiniband.bth.opcode == 0x81 && !_ws.malformed',
                      'ipv6.tclass.dscp' if ipv6 else 'ip.dsfield.dscp', 'infiniband.bth.destqp')
        equal({(int(dscp), int(qpn, 0)) for dscp, qpn in cnps},
              {(48, traffic.ends[0]['client']['qpn'])})
    print(f'# {len(pauses)} PFC frames, {len(cnps)} CNPs')
    [(client, server)] = traffic.stats()
    equal([client['cnps_received'], server['cnps_sent']], [len(cnps)] * 2)
    counts = {row['netdev']: row for row in rdmafault_json('stat', 'show', '--pfc')
              if row['priority'] == 3}
    equal([counts['port0']['pauses_sent'], counts['veth0']['pauses_received']], [len(pauses)] * 2)
