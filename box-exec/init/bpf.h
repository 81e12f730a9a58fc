/* The instructions of a command's own seccomp filter. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define LOAD_UPPER_HALF(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + sizeof(__u32))
#define IF(test, value, skip_if_so, skip_if_not) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, skip_if_so, skip_if_not)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
