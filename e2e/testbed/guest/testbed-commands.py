"""Runs the harness's commands in a virtual machine. commands.go is the other end."""

import ctypes
import fcntl
import glob
import json
import os
import select
import signal
import subprocess
import threading

F_GETPIPE_SZ = 1032
MCL_CURRENT = 1
# Commands must not inherit this service's immunity from the OOM killer.
AS_ORDINARY_PROCESS = ["/bin/sh", "-c", 'echo 0 >/proc/self/oom_score_adj; exec "$@"', "sh"]

port = os.open(glob.glob("/dev/vport*")[0], os.O_RDWR)
incoming = open(port, "rb", closefd=False)
outgoing = open(port, "wb", closefd=False)
sending = threading.Lock()
running = {}


def reply(request_id, code=0, stdout=b"", stderr=b"", error=""):
    header = {"id": request_id, "code": code, "stdout": len(stdout), "stderr": len(stderr), "error": error}
    with sending:
        outgoing.writelines([json.dumps(header).encode(), b"\n", stdout, stderr])
        outgoing.flush()


def start(request, stdin):
    with open(os.memfd_create("stdin"), "w+b") as file:
        file.write(stdin)
        file.seek(0)
        return subprocess.Popen(
            AS_ORDINARY_PROCESS + request["argv"],
            env=dict(pair.split("=", 1) for pair in request["env"]),
            stdin=file,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )


def read_ready(fds, open_pipes):
    """Yields all that the pipes among fds hold now, and forgets those at their end."""
    for fd in open_pipes.intersection(fds):
        data = os.read(fd, fcntl.fcntl(fd, F_GETPIPE_SZ))
        if not data:
            open_pipes.remove(fd)
        yield fd, data


def finish(request_id, process):
    with process:
        output = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
        open_pipes = set(output)
        exited = os.pidfd_open(process.pid)
        ready = []
        while exited not in ready:
            # select looks at descriptors one by one, so look at the pipes again after an exit.
            ready = select.select([exited, *open_pipes], [], [])[0]
            for fd, data in read_ready(select.select(open_pipes, [], [], 0)[0], open_pipes):
                output[fd] += data
        os.close(exited)
        del running[request_id]
        code = process.wait()
        reply(request_id, code if code >= 0 else 128 - code, *output.values())

        # Background children may go on writing, and must not get SIGPIPE.
        while open_pipes:
            for _ in read_ready(select.select(open_pipes, [], [])[0], open_pipes):
                pass


def cancel(request_id):
    try:
        os.killpg(running[request_id].pid, signal.SIGKILL)
    except (KeyError, ProcessLookupError):
        pass


def main():
    # Stay responsive when a test squeezes the page cache.
    ctypes.CDLL(None).mlockall(MCL_CURRENT)
    reply(0)
    for line in incoming:
        request = json.loads(line)
        request_id, stdin = request["id"], incoming.read(request["stdin"])
        if request["cancel"]:
            cancel(request_id)
            continue
        try:
            running[request_id] = start(request, stdin)
            threading.Thread(target=finish, args=(request_id, running[request_id]), daemon=True).start()
        except (OSError, ValueError, RuntimeError, MemoryError) as error:
            reply(request_id, error=repr(error))


main()
