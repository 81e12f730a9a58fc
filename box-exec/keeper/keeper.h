/*
 * The keeper owns one sandbox: its limits, its idle timer, its commands and the clean-up. It trusts its clients, which
 * are the same user, and distrusts box-init. It has one thread, because backends clone it.
 */
#pragma once

/* The main function of `box-exec --keeper`. */
int keeper_main(void);
