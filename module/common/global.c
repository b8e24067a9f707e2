// SPDX-License-Identifier: GPL-2.0
#include "global.h"
#include "plane.h"

DEFINE_MUTEX(rf_control_lock);	/* global.h says what it guards. */
struct workqueue_struct *rf_wq __ro_after_init;
const struct rf_plane_ops *rf_wire_plane __ro_after_init, *rf_verbs_plane __ro_after_init;
