# SPDX-License-Identifier: GPL-2.0
"""
Sends RDMA WRITEs between the lab's devices, and prints what each flow achieved. All flows start
together, and none polls busily, so the guest's CPU is left to the switches. The exit status is 3 if
a WRITE failed. A flow is FROM:TO[,SETTING=N]..., such as h1:h5,kb=4,depth=2, with these settings:
"""

import argparse
import os
import random
import subprocess
import sys
import time
from typing import Any, Callable

import pyverbs.enums as verbs
from pyverbs.addr import AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, SendWR

# Each setting has its default, its least and greatest value, and its meaning.
SETTINGS = {
    'kb': (16, 1, 4096, 'the size of a message, in KiB'),
    'depth': (8, 1, 128, 'how many messages are outstanding'),
    'dscp': (26, 0, 63, "the packets' DSCP; their priority is DSCP / 8"),
    'start': (0, 0, 3600000, 'wait this many milliseconds before the first message'),
    'every': (0, 0, 3600000, 'send "depth" messages at once, every so many milliseconds'),
    'timeout': (14, 0, 31, "the QP's ACK timeout, as its code"),
}
FLOWS_MAX, SECONDS_MAX = 64, 3600
IPV4_GID = 1
TICK, JITTER = 0.01, 0.02
FAILED = 3


class End:
    """This is a QP with all that it needs."""

    def __init__(self, device: str, size: int, depth: int) -> None:
        self.context = Context(name=device)
        self.pd = PD(self.context)
        self.cq = CQ(self.context, depth)
        self.mr = MR(self.pd, size, verbs.IBV_ACCESS_LOCAL_WRITE | verbs.IBV_ACCESS_REMOTE_WRITE)
        self.qp = QP(self.pd, QPInitAttr(qp_type=verbs.IBV_QPT_RC, scq=self.cq, rcq=self.cq,
                                         cap=QPCap(max_send_wr=depth)))

    def connect(self, peer: 'End', settings: dict[str, int], psn: int) -> None:
        attr = QPAttr()
        attr.ah_attr = AHAttr(is_global=1, port_num=1, gr=GlobalRoute(
            dgid=peer.context.query_gid(1, IPV4_GID), sgid_index=IPV4_GID, hop_limit=64,
            traffic_class=settings['dscp'] << 2))
        attr.dest_qp_num, attr.sq_psn, attr.rq_psn = peer.qp.qp_num, psn, psn
        attr.path_mtu, attr.qp_access_flags = verbs.IBV_MTU_1024, verbs.IBV_ACCESS_REMOTE_WRITE
        attr.timeout, attr.retry_cnt = settings['timeout'], 7
        self.qp.to_rts(attr)


class Flow:
    def __init__(self, text: str) -> None:
        self.name, *given = text.lower().split(',')
        self.devices = self.name.split(':')
        if len(self.devices) != 2:
            raise argparse.ArgumentTypeError(f'{text!r} does not begin with FROM:TO')
        for device in self.devices:
            if device not in os.listdir('/sys/class/infiniband'):
                raise argparse.ArgumentTypeError(f"there is no device {device!r}; see 'fabric show'")
        self.settings = {name: row[0] for name, row in SETTINGS.items()}
        for name, _, value in (each.partition('=') for each in given):
            if name not in SETTINGS:
                raise argparse.ArgumentTypeError(f'{name!r} is not one of {", ".join(SETTINGS)}')
            _, least, most, _ = SETTINGS[name]
            if not (value.isdecimal() and least <= int(value) <= most):
                raise argparse.ArgumentTypeError(f'{name} takes a number from {least} to {most}')
            self.settings[name] = int(value)
        self.size, self.depth = self.settings['kb'] * 1024, self.settings['depth']
        self.outstanding = self.status = self.bytes = 0
        self.stall = self.progress_at = 0.0

    def connect(self, chance: random.Random) -> None:
        self.sender, self.receiver = (End(device, self.size, self.depth) for device in self.devices)
        psn = chance.getrandbits(24)
        self.sender.connect(self.receiver, self.settings, psn)
        self.receiver.connect(self.sender, self.settings, psn)
        self.request = SendWR(opcode=verbs.IBV_WR_RDMA_WRITE, num_sge=1,
                              sg=[SGE(self.sender.mr.buf, self.size, self.sender.mr.lkey)])
        self.request.set_wr_rdma(self.receiver.mr.rkey, self.receiver.mr.buf)
        self.next_at = self.settings['start'] / 1000 + chance.uniform(0, JITTER)

    def poll(self, now: float) -> int:
        """Returns the bytes that have been acknowledged since the last call."""
        if not self.outstanding:
            return 0
        self.stall = max(self.stall, now - self.progress_at)
        completions: list[Any] = self.sender.cq.poll(self.depth)[1]
        self.outstanding -= len(completions)
        for completion in completions:
            self.status, self.progress_at = self.status or completion.status, now
        return self.size * sum(not completion.status for completion in completions)

    def post(self, now: float) -> None:
        if self.status or now < self.next_at:
            return
        self.next_at += self.settings['every'] / 1000
        if not self.outstanding:
            self.progress_at = now
        for _ in range(self.depth - self.outstanding):
            self.sender.qp.post_send(self.request)
        self.outstanding = self.depth


def run(flows: list[Flow], is_over: Callable[[float], bool], skip: float) -> float:
    """Returns how many seconds the flows ran."""
    began = time.monotonic()
    while not is_over(now := time.monotonic() - began):
        for flow in flows:
            flow.bytes += flow.poll(now) * (now > skip)
            flow.post(now)
        time.sleep(TICK)
    return now


def report(flows: list[Flow], seconds: float) -> None:
    print(f'{"FLOW":<14}{"MBIT/S":>7}{"STALL_MS":>10}{"STATUS":>8}')
    for flow in flows:
        print(f'{flow.name:<14}{flow.bytes * 8e-6 / seconds:>7.2f}{flow.stall * 1000:>10.0f}'
              f'{flow.status:>8}')
    print(f'{"total":<14}{sum(flow.bytes for flow in flows) * 8e-6 / seconds:>7.2f}', flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog='flows', epilog="With '-- COMMAND...' at the end, the flows last as long as COMMAND.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        description=__doc__ + ''.join(f'\n  {name:<9}{row[3]} (default {row[0]})'
                                      for name, row in SETTINGS.items()))
    parser.add_argument('--seconds', type=float, default=4, help='how long to send (default 4)')
    parser.add_argument('--skip', type=float, default=0, metavar='SECONDS',
                        help='leave this much of the beginning out of the rates')
    parser.add_argument('--seed', type=int, help='chooses the PSNs, and delays each start a little')
    parser.add_argument('flows', metavar='FLOW', type=Flow, nargs='+')
    end = [*sys.argv, '--'].index('--')
    options, command = parser.parse_args(sys.argv[1:end]), sys.argv[end + 1:]
    if not 0 <= options.skip < options.seconds <= SECONDS_MAX or len(options.flows) > FLOWS_MAX:
        parser.error(f'the limits are {FLOWS_MAX} flows and {SECONDS_MAX} seconds, and --skip must '
                     'be less than --seconds')
    chance = random.Random(options.seed)
    for flow in options.flows:
        flow.connect(chance)
    try:
        child = subprocess.Popen(command) if command else None
    except OSError as error:
        parser.error(f'cannot start {command[0]!r}: {error.strerror}')
    seconds = run(options.flows, lambda now: child.poll() is not None if child else
                  now >= options.seconds, options.skip)
    report(options.flows, max(seconds - options.skip, TICK))
    sys.exit(FAILED if any(flow.status for flow in options.flows) else child and child.returncode)


main()
