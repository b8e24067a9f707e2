/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CLIENT_H
#define RF_CLIENT_H

int rf_client_init(void);
void rf_client_exit(void);

#endif
