# SPDX-License-Identifier: GPL-2.0
"""The commands of Documentation/defects.md still show the kernel's bugs that they are there for."""

import re
import shlex

from lib.ktap import contains, test
from lib.lab import scratch
from lib.shell import CONTROLLER, ROOT, rdmafault

# Each command's call site, and what the lab then prints. The page says that nvmet-rdma's bug did
# not show on 6.12, and that RDS's use of a removed device is a race.
SIGNS = {
    'rds_ib_xmit': 'kernel BUG at net/rds/ib_send.c',
    'rds_ib_xmit_rdma': 'references to rds',
    'complete_rdma_req': 'submit_bio_wait',
    'srp_map_finish_fr': 'srp_map_finish_fr',
    'srpt_zerolength_write': 'srpt_cm_rtu_recv',
    'svc_rdma_post_send': 'memory leak in svc_rdma_send_ctxt_get',
    'smc_ib_get_memory_region': '1 mr of smc',
    'smc_wr_tx_v2_send': 'memory leak in smc_wr_alloc_link_mem',
}


@test(limit=900, cases={site: (site, sign) for site, sign in SIGNS.items()})
def replays(site, sign):
    page = (ROOT / 'Documentation/defects.md').read_text()
    command, = re.findall(rf'^ +rdmafault (workload run .* caller {site} .*)', page, re.M)
    out = scratch()
    done = rdmafault('lab', '--kernel', 'debug', '--cpus', 1, '--strict', '--timeout', '12m',
                     '--out', out, '--', CONTROLLER, *shlex.split(command), status=None)
    assert done.returncode, 'the workload passed'
    said = done.stdout + done.stderr + (out / 'console.log').read_text(errors='replace')
    contains(said.replace(f'caller {site}', ''), sign)
