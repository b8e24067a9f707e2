# SPDX-License-Identifier: GPL-2.0
"""
This program uses rdma-core's own bindings. It WRITEs from rxe0 to rxe1, eight at a time, and prints
the statuses of the first batch that has an error. The distribution's programs print only the first
status.
"""

import pyverbs.enums as verbs
from pyverbs.addr import AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, SendWR

DEPTH, BATCHES = 8, 200
ACCESS = verbs.IBV_ACCESS_LOCAL_WRITE | verbs.IBV_ACCESS_REMOTE_WRITE


class End:
    def __init__(self, device):
        self.context = Context(name=device)
        self.pd, self.cq = PD(self.context), CQ(self.context, DEPTH)
        self.mr = MR(self.pd, 64, ACCESS)
        self.qp = QP(self.pd, QPInitAttr(verbs.IBV_QPT_RC, scq=self.cq, rcq=self.cq,
                                         cap=QPCap(max_send_wr=DEPTH)))

    def connect(self, peer):
        attr = QPAttr()
        attr.dest_qp_num, attr.qp_access_flags = peer.qp.qp_num, ACCESS
        attr.timeout, attr.retry_cnt = 16, 7
        attr.ah_attr = AHAttr(is_global=1,
                              gr=GlobalRoute(peer.context.query_gid(1, 1), sgid_index=1))
        self.qp.to_rts(attr)


client, server = End('rxe0'), End('rxe1')
client.connect(server)
server.connect(client)
request = SendWR(opcode=verbs.IBV_WR_RDMA_WRITE, num_sge=1,
                 sg=[SGE(client.mr.buf, 64, client.mr.lkey)])
request.set_wr_rdma(server.mr.rkey, server.mr.buf)
for _ in range(BATCHES):
    statuses = []
    for _ in range(DEPTH):
        client.qp.post_send(request)
    while len(statuses) < DEPTH:
        statuses += [completion.status for completion in client.cq.poll(DEPTH)[1]]
    if any(statuses):
        print('statuses', *statuses)
        break
