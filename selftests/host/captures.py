# SPDX-License-Identifier: GPL-2.0
"""The module's classifier and ICRC, built for user space, on recorded traffic."""

import json
import os
from pathlib import Path

from lib.ktap import Skip, equal, test
from lib.shell import PROGRAMS, ROOT, run

# The table of captures/README.md.
TABLE = {cells[0]: (cells[0], *map(int, cells[1:6]))
         for line in (ROOT / 'selftests/captures/README.md').read_text().splitlines()
         if len(cells := [cell.strip() for cell in line.split('|')[1:]]) > 5 and cells[1].isdigit()}


def replay(path):
    return json.loads(run(PROGRAMS / 'replay', path).stdout)


@test()
def table_lists_every_capture():
    equal(set(TABLE), {path.stem for path in (ROOT / 'selftests/captures').glob('*.pcap')})


@test(cases=TABLE)
def episodes(name, *wanted):
    found = replay(ROOT / f'selftests/captures/{name}.pcap')
    equal([found[key] for key in ('timeout', 'sequence', 'rnr', 'implied', 'resent', 'unknown',
                                  'bad_icrcs')], [*wanted, 0, 0])


@test()
def icrc_of_other_peoples_devices():
    if not os.environ.get('RDMAFAULT_CAPTURES'):
        raise Skip('RDMAFAULT_CAPTURES names no folder of public captures')
    folder = Path(os.environ['RDMAFAULT_CAPTURES'])
    # Their RoCEv2 packets; the first file also has two of RoCEv1.
    for name, packets in {'connectx4-vectors': 1, 'rdma-cm': 96, 'rping': 65, 'nccl-ring': 184,
                          'pingpong-uc': 10, 'pingpong-ud': 10}.items():
        found = replay(next(folder.glob(f'**/{name}.pcap')))
        equal([found['packets'], found['bad_icrcs']], [packets, 0], name)
