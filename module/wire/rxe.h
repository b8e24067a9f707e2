/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_WIRE_RXE_H
#define RF_WIRE_RXE_H

#include "tap.h"

int rf_rxe_tables_init(struct rf_tap *tap);
void rf_rxe_tables_destroy(struct rf_tap *tap);
void rf_rxe_attach(struct rf_qp *qp);
void rf_rxe_detach(struct rf_qp *qp);
bool rf_rxe_process(struct rf_frame *frame);
void rf_rxe_note_fault(struct rf_qp *qp, enum rdmafault_plane plane,
		       const struct rf_rule_entry *entry, const struct rf_item *item);

#endif
