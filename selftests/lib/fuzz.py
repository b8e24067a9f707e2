# SPDX-License-Identifier: GPL-2.0
"""This module builds the harnesses of fuzz/ with libFuzzer, ASan and UBSan, and runs them."""

import functools
import re
import struct
import tempfile
from pathlib import Path

from lib import connects, formats, frames, logs, packets
from lib.lab import scratch
from lib.shell import ROOT, run

HARNESSES = {path.stem: (path.stem,) for path in sorted(ROOT.glob('selftests/fuzz/*.c'))}
CLANG = ('clang-14', '-g', '-O1', '-D_GNU_SOURCE', f'-I{ROOT}/module', f'-I{ROOT}/userspace',
         '-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all')
# A harness is linked with the module's core, and with these sources of the controller.
SOURCES = {
    'capture': ['util/cli.c', *(f'cmd/diagnose/pcap/{name}.c'
                                for name in ('decode', 'ip', 'pcapng', 'rdma', 'tunnel'))],
}
FINDINGS = ['util/table.c', 'model/qp_fields.c',
            *(f'cmd/diagnose/{name}.c' for name in ('findings/finding', 'findings/reject',
                                                    'report/names', 'report/report'))]
SOURCES['log'] = [*FINDINGS, 'util/cli.c', 'util/errno_name.c',
                  *(f'cmd/diagnose/findings/{name}.c' for name in ('event', 'status'))]
SOURCES['connect'] = [*FINDINGS, *SOURCES['capture'],
                      *sorted(ROOT.glob('userspace/cmd/diagnose/connect/*.c'))]
# array_for_each() adds 0 to the null pointer of an empty array, which clang reports.
FLAGS = dict.fromkeys(('connect', 'log'), ['-fno-sanitize=pointer-overflow'])
_objects = tempfile.TemporaryDirectory()


@functools.cache
def _core():
    run(*CLANG, '-c', *(path for path in ROOT.glob('module/core/**/*.c')
                        if path.parent.name != 'verbs'), cwd=_objects.name)
    return list(Path(_objects.name).glob('*.o'))


def _packet_seeds():
    for kind in 'ipv4', 'ipv6', 'v1':
        for tags in (), (1, 2):
            yield b''.join(bytes([len(frame) - 14] * 2) + frame[12:] for frame in (
                frames.roce(0, frames.READ, 2, 5, struct.pack('!QII', 0, 0, 999), kind=kind),
                frames.roce(0, frames.SEND, 2, 9, kind=kind, tags=tags),
                frames.ack(3, 9, kind=kind),
                frames.roce(0, frames.UD_SEND, 1, 0, bytes(9) + b'\7' + bytes(15) + b'\x10' +
                            bytes(102), kind=kind)))


def _capture_seeds():
    inner = [frames.roce(0, frames.READ, 2, 5, bytes(16)), frames.ack(3, 9, kind='v1'),
             frames.roce(0, frames.UD_SEND, 1, 0, bytes(9) + b'\7' + bytes(40), kind='ipv6'),
             formats.as_dc(frames.ack(3, 9, frames.SEQUENCE_NAK)), packets.pfc(3, 1)]
    ethernet = [*inner, *(wrap(inner[0]) for wrap in formats.WRAPPERS.values()),
                formats.with_fcs(inner[0][:64]), formats.icmp_error(inner[0], 3, 4),
                formats.icmp_error(inner[2], 2, 0)]
    links = [*((packets.ETHERNET, frame) for frame in ethernet),
             (packets.ERF, packets.as_erf(1, inner[0])), (packets.COOKED, bytes(2) + inner[0]),
             (packets.COOKED_V2, b'\x08\0' + bytes(18) + inner[0][14:])]
    for link_type, frame in links:
        yield struct.pack('>HB', link_type, 0) + frame
    for order in '<>':
        file = formats.Pcapng(order)
        file.interface(packets.RAW_IP, resolution=9, offset=1)
        file.packet(0, packets.EPOCH, inner[0][14:])
        file.simple_packet(inner[0][14:])
        yield bytes(file.data)


def _connect_seeds():
    for connect in connects.Connect(port=4420), connects.Connect(2, 'fe80::1', '2001:db8::2'):
        req, rep, router = connect.req(), connect.rep(), connect.server[:-1] + '9'
        for story in ([req, connect.rej(28, b'\0\0\6')], [req, req, connect.mra(), rep],
                      [req, rep, connect.rtu(), rep], [req, rep, connect.client_rej()],
                      [connect.sidr_req(), connects.icmp(router, req, 3, 4, 900, quoted=64)]):
            yield b''.join(struct.pack('>HBB', len(frame), 0, 200) + frame for frame in story)


def _predict_seeds():
    """Each is a set-up and plain traffic: WRITEs, SENDs of three packets, READs, and a mix."""
    def step(side, opcode, value=8):
        return bytes([opcode << 3 | 4 | side * 3, 0, 0, value])
    write, read = step(0, 10) + step(1, 0), step(0, 12, 150) + step(1, 3) + step(1, 4) + step(1, 5)
    send = step(0, 0) + step(0, 1) + step(0, 2) + step(1, 0) * 3
    for number in range(64):
        yield bytes([number, number, number * 7 % 256, 0]) + (
            write * 40, send * 15, read * 20, (write + read + send) * 7)[number // 5 % 4]


def _seeds(name):
    if name == 'predict':
        return _predict_seeds()
    if name == 'connect':
        return _connect_seeds()
    if name == 'capture':
        return _capture_seeds()
    if name == 'log':
        return logs.fuzz_seeds()
    if name == 'packet':
        return _packet_seeds()
    if name == 'scenario':
        return (path.read_bytes() for path in ROOT.glob('userspace/catalogue/*'))
    return (line for page in ROOT.glob('Documentation/*.md')
            for line in re.findall(rb'rule add (.*)', page.read_bytes()))


def fuzz(name, *limits):
    """Returns libFuzzer's last line of figures."""
    folder = scratch()
    (folder / 'corpus').mkdir()
    for number, seed in enumerate(_seeds(name)):
        (folder / f'corpus/{number}').write_bytes(seed)
    # A parser's table may point to functions of the controller that parsing never calls.
    run(*CLANG, *FLAGS.get(name, ()), ROOT / f'selftests/fuzz/{name}.c', *_core(),
        *(ROOT / 'userspace' / source for source in SOURCES.get(name, ())), '-ldeflate', '-lz',
        '-o', 'fuzzer', '-no-pie', '-Wl,--unresolved-symbols=ignore-in-object-files', cwd=folder)
    # ASan of clang 14 cannot start under the widest address randomisation.
    said = run('setarch', '--addr-no-randomize', './fuzzer', '-max_len=2048', *limits, 'corpus',
               cwd=folder).stderr
    figures = re.findall(r'^#\d+\s+DONE +cov: (\d+).*', said, re.M)
    assert int(figures[0]) > 200, said
    return re.search(r'^#\d+\s+DONE.*', said, re.M)[0]
