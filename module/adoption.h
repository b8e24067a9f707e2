/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_ADOPTION_H
#define RF_ADOPTION_H

struct rf_device;

int rf_adoptions_init(void);
void rf_adoptions_wait(void);
void rf_adoptions_exit(void);
void rf_adoption_start(struct rf_device *dev);
void rf_adoption_stop(struct rf_device *dev);

#endif
