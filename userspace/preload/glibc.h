/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The library is loaded into containers, whose glibc may be older than the one that it was built
 * with. glibc 2.32 and 2.34 gave these functions new versions when it moved them out of libpthread
 * and libdl, and did not change them. So we ask for the first versions, which every glibc has.
 */
#ifndef RF_GLIBC_H
#define RF_GLIBC_H

#if defined(__x86_64__)
#define FIRST_VERSION(name, on_x86_64) __asm__(".symver " #name "," #name "@GLIBC_" on_x86_64)
#elif defined(__aarch64__)
#define FIRST_VERSION(name, on_x86_64) __asm__(".symver " #name "," #name "@GLIBC_2.17")
#endif

#ifdef FIRST_VERSION
FIRST_VERSION(dladdr, "2.2.5");
FIRST_VERSION(dlerror, "2.2.5");
FIRST_VERSION(dlopen, "2.2.5");
FIRST_VERSION(pthread_condattr_setclock, "2.3.3");
FIRST_VERSION(pthread_create, "2.2.5");
FIRST_VERSION(pthread_detach, "2.2.5");
FIRST_VERSION(pthread_mutex_trylock, "2.2.5");
FIRST_VERSION(pthread_setaffinity_np, "2.3.4");
FIRST_VERSION(pthread_setname_np, "2.12");
FIRST_VERSION(pthread_sigmask, "2.2.5");
FIRST_VERSION(pthread_timedjoin_np, "2.3.3");
#endif

#endif
