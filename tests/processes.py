"""Forked children for tests that kill a process, cap its resources or drop its rights."""

import os
import signal
import traceback
import warnings

import psutil
import torch


def start(work):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about fork and threads
        if pid := os.fork():
            return pid
    try:
        torch.set_num_threads(1)  # the parent's thread pool did not come along
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def finish(pid):
    """The exit code: 0 if the work raised nothing, or minus the number of a signal."""
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def in_child(work):
    return finish(start(work))


def limit(*, more_memory=None, cpu_seconds=None, file_bytes=None):
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    memory = more_memory and psutil.Process().memory_info().vms + more_memory
    caps = {resource.RLIMIT_AS: memory, resource.RLIMIT_CPU: cpu_seconds, resource.RLIMIT_FSIZE: file_bytes}
    for kind, cap in caps.items():
        if cap:
            resource.setrlimit(kind, (cap, cap))


def as_plain_user(folder):
    """Enter `folder` and give up root, whom permissions don't bind."""
    os.chdir(folder)
    if os.getuid() == 0:
        os.setuid(65534)
