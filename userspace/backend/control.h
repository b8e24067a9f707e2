/* SPDX-License-Identifier: GPL-2.0 */
/* Control, through the module's debugfs files. Any failure is fatal, but that to delete. */
#ifndef RF_BACKEND_CONTROL_H
#define RF_BACKEND_CONTROL_H

#include "backend.h"

bool module_is_ours(void);
int control_open(const char *file);
u32 control_add(int fd, char *const *rules, size_t count, bool with_notes);
bool control_delete(int fd, u32 id);
void control_write(const char *file, const char *command);

#endif
