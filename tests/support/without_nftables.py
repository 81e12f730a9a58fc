"""Runs a program as on a kernel that was built without nftables, by a seccomp filter that its children inherit."""

import ctypes
import errno
import os
import socket
import sys

ALLOW, FAIL_WITH, EQUAL, NETLINK_NETFILTER = 0x7FFF0000, 0x50000, 4, 12


class Comparison(ctypes.Structure):
    _fields_ = [("argument", ctypes.c_uint), ("operator", ctypes.c_int), ("values", ctypes.c_uint64 * 2)]


seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
netfilter = (Comparison * 2)((0, EQUAL, (socket.AF_NETLINK, 0)), (2, EQUAL, (NETLINK_NETFILTER, 0)))
call = seccomp.seccomp_syscall_resolve_name(b"socket")
assert seccomp.seccomp_rule_add_array(rules, FAIL_WITH | errno.EPROTONOSUPPORT, call, 2, netfilter) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
