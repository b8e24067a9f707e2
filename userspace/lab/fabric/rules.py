# SPDX-License-Identifier: GPL-2.0
"""This module gives the kernel module a fabric's standing rules and its hosts' profiles."""

import os
import re
from typing import Iterable

from .model import Fabric, Refusal
from .network import inside

RULES = '/sys/kernel/debug/rdmafault/rules'


def check_module() -> None:
    if not os.path.exists(RULES):
        raise Refusal("the switches' ports are rules of the rdmafault module, which is not loaded")


def command(lines: Iterable[str]) -> None:
    with open(RULES, 'r+b', buffering=0) as file:
        try:
            file.write(''.join(f'{line}\n' for line in lines).encode())
        except OSError as error:
            reply = re.search('# error: [^:]*: (.*)', os.pread(file.fileno(), 4096, 0).decode())
            raise Refusal(f'the module refused: {reply[1] if reply else error.strerror}') from None


def standing(fabric: Fabric) -> list[str]:
    """Returns the IDs of the ports' rules."""
    with open(RULES) as file:
        found = re.findall(r'^id (\d+) .* rule netdev (\S+) .* default\b', file.read(), re.M)
    return [number for number, netdev in found if netdev in fabric.netdevs]


def remove(fabric: Fabric) -> None:
    if os.path.exists(RULES):
        command(f'del {number}' for number in standing(fabric))


def install(fabric: Fabric) -> None:
    """Every port stays watched, so that a rule can name it from any namespace."""
    remove(fabric)
    for rail in fabric.rails:
        for switch in rail.switches:
            with inside(switch):
                command(line for port in rail.ports_of(switch) for line in (
                    f'watch {port.netdev}',
                    f'add netdev {port.netdev} dir tx {port.settings} default'))
        for host, port in rail.hosts.items():
            rate = f' rate {port.rate}' if fabric.nic != 'none' else ''
            command([f'link {host} profile {fabric.nic}{rate}'])
