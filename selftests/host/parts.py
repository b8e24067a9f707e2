# SPDX-License-Identifier: GPL-2.0
"""The files of a rotated capture must give the same report as the whole capture."""

import gzip
import random

from host.captures import PUBLIC, public_capture
from lib.ktap import contains, equal, test
from lib.lab import scratch
from lib.packets import MS, SEQUENCE_NAK, US, Story, read_pcap, write_pcap
from lib.shell import ROOT, rdmafault, rdmafault_json, run

FOLDER = ROOT / 'selftests/captures'
RECORDED = {path.stem: (path,) for path in sorted(FOLDER.glob('*.pcap'))}
RNR = FOLDER / 'rnr.pcap'
SECOND = 1000 * MS


def outcome(*paths):
    """This returns the report without file names, and without the sentences that hold them."""
    report = rdmafault_json('diagnose', *paths)
    for capture in report['captures']:
        capture.update(file=None, parts=None)
    for finding in report['findings']:
        del finding['evidence']
    return {key: report[key] for key in ('captures', 'totals', 'connections', 'findings')}


def cut(path, *ranges):
    folder = scratch()
    for frames in ranges:
        run('editcap', '-r', path, folder / frames, frames)
    return [folder / frames for frames in ranges]


def pieces(frames, cuts):
    return [frames[first:end] for first, end in zip([0, *cuts], [*cuts, None])]


def saved(parts, dice):
    """The files get random names, so that their names give no hint."""
    folder = scratch()
    return [write_pcap(folder / str(name), part)
            for name, part in zip(dice.sample(range(100, 1000), len(parts)), parts)]


def shuffled(paths, dice):
    return dice.sample(paths, len(paths))


def lossy(rounds=12):
    """This returns the frames at both ends. In each round, one request is lost and NAKed."""
    story, lost = Story(), set()
    for psn in range(0, 20 * rounds, 20):
        story.exchange(range(psn, psn + 18), rtt=40 * US)
        story.request(psn + 18)
        lost.add(story.frames[-1])
        story.request(psn + 19)
        story.respond(psn + 18, syndrome=SEQUENCE_NAK)
        story.exchange([psn + 18, psn + 19])
        story.wait(3 * MS)
    return story.frames, [(time + (US if frame[29] == 1 else -US), frame)
                          for time, frame in story.frames if (time, frame) not in lost]


@test()
def two_rotated_parts_are_not_two_ends():
    first, second = cut(RNR, '1-6', '7-10')
    for paths in (first, second), (second, first):
        contains(rdmafault('diagnose', *paths).stdout, '3 retransmissions (3 rnr)',
                 'Frame 7 is frame 1 of ', '/7-10.')
        equal(outcome(*paths), outcome(RNR))


@test(cases=RECORDED)
def cut_at_any_frame_or_at_all(path):
    frames, whole, dice = read_pcap(path), outcome(path), random.Random(1)
    places = range(1, len(frames))
    for cuts in (*([place] for place in places), places):
        equal(outcome(*shuffled(saved(pieces(frames, cuts), dice), dice)), whole, f'cut at {cuts}')


@test()
def resends_without_ipv4_ids_are_not_taken_for_the_other_end():
    dice = random.Random(2)
    for frames in lossy(2):
        whole = outcome(*saved([frames], dice))
        for place in range(1, len(frames)):
            equal(outcome(*saved(pieces(frames, [place]), dice)), whole, f'cut at {place}')


@test()
def overlapping_repeated_gzipped_and_empty_parts():
    first, middle, last, inner = cut(RNR, '1-6', '4-8', '6-10', '2-3')
    packed, empty, bare = (scratch() / name for name in ('packed.gz', 'empty', 'bare'))
    packed.write_bytes(gzip.compress(middle.read_bytes()))
    empty.touch()
    write_pcap(bare, [])
    dice = random.Random(3)
    for paths in ([first, last], [RNR, RNR], [RNR, inner], [first, first, packed, last, inner],
                  [first, middle, packed, last, empty, bare, RNR]):
        for _ in range(4):
            equal(outcome(*shuffled(paths, dice)), outcome(RNR), str(paths))
    contains(rdmafault('diagnose', empty, RNR).stdout, 'empty holds no frames')
    contains(rdmafault('diagnose', empty, bare, status=1).stderr, 'none of the 2 files')


@test()
def a_part_that_is_cut_off_does_not_end_the_reading():
    first, second = cut(RNR, '1-7', '7-10')
    first.write_bytes(first.read_bytes()[:-20])
    report = rdmafault_json('diagnose', second, first)
    equal(report['totals'], outcome(RNR)['totals'])
    contains(report['notes'][0], 'is cut off after frame 6')


@test(cases={f'{ms}ms': (ms * MS,) for ms in (0, 2, -30, 5000, -3_600_000)})
def parts_from_both_ends_with_clocks_apart_by(skew):
    near, far = lossy()
    far = [(time + skew, frame) for time, frame in far]
    dice = random.Random(skew)
    whole = outcome(*saved([near, far], dice))
    equal([whole['connections'][0][key] for key in ('capture', 'requests_lost')], [0, 12])
    # In the first, both ends rotate at the same instants, as with tcpdump -G.
    for near_cuts, far_cuts in (([129, 258], [126, 252]), ([], [100, 300]), ([250], []),
                                *([sorted(dice.sample(range(20, 480, 20), 4)) for _ in 'nf']
                                  for _ in range(8))):
        first, *others = saved(pieces(near, near_cuts) + pieces(far, far_cuts), dice)
        equal(outcome(first, *shuffled(others, dice)), whole, f'cut at {near_cuts}, {far_cuts}')


@test()
def a_part_with_no_counterpart_goes_by_its_name():
    near, far = lossy()
    folder = scratch()
    paths = [write_pcap(folder / name, frames) for name, frames in (
        ('client.pcap', near[:258]), ('server.pcap', far[:252]), ('client.pcap1', near[258:]))]
    equal(outcome(*paths), outcome(write_pcap(folder / 'whole', near), paths[1]))


@test()
def a_short_capture_at_the_requester_does_not_hide_the_other_ends_resends():
    near, far = lossy()
    [connection] = outcome(*saved([near[:30], far], random.Random(6)))['connections']
    equal(connection['retransmits']['sequence'], 12)


@test()
def three_sniffers_are_refused():
    near, _ = lossy()
    paths = saved([[(time + skew, frame) for time, frame in near] for skew in (0, US, 2 * US)],
                  random.Random(4))
    contains(rdmafault('diagnose', *paths, status=1).stderr, 'more than two sniffers')


@test(cases={'short': (1000,), 'long': (1_000_000,)})
def a_missing_part_is_no_stall(packets):
    story = Story()
    story.exchange(range(50))
    story.request(50)
    cut_at = len(story.frames)
    story.wait(30 * SECOND)
    story.exchange(range(packets, packets + 2))
    story.request(packets + 2)
    story.wait(70 * MS)
    story.exchange(range(packets + 2, packets + 50))
    paths = saved(pieces(story.frames, [cut_at]), random.Random(5))
    report = rdmafault_json('diagnose', *reversed(paths))
    [finding] = report['findings']
    equal([finding['cause'], finding['count'], finding['time_lost_ns'] // MS], ['timeout', 1, 70])
    contains(' '.join(report['notes']), 'seems to lack a file before ', f'/{paths[1].name}.')


@test()
def other_peoples_devices():
    for path in map(public_capture, PUBLIC):
        folder = scratch()
        run('editcap', '-c', 7, path, folder / 'part.pcapng')
        equal(outcome(*sorted(folder.iterdir(), reverse=True)), outcome(path), path.name)
