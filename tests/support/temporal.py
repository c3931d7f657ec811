"""Temporal's development server on loopback, and real `callsheet` processes around it."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count
from uuid import uuid4

import callsheet
from tests.support.postgres import program


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Temporal:
    """It keeps its histories in memory, so a restart loses them all."""

    def __init__(self):
        self._program, self._port = program("temporal"), free_port()
        self.address = f"127.0.0.1:{self._port}"

    def start(self):
        options = ["--headless", "--ip", "127.0.0.1", "--port", str(self._port)]
        self._process = subprocess.Popen(
            [self._program, "server", "start-dev", *options, "--log-level", "never"],
            stdout=subprocess.PIPE,
            text=True,
        )
        # It prints its addresses once it serves.
        assert self._process.stdout.readline(), "Temporal must start"

    @property
    def pid(self):
        return self._process.pid

    def stop(self):
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Process(subprocess.Popen):
    def __init__(self, arguments, log, env):
        self._log = log
        with log.open("w") as output:
            command = [sys.executable, "-c", "from callsheet.cli import main; main()", *arguments]
            super().__init__(command, stdout=output, stderr=output, env=env)

    @property
    def said(self):
        return self._log.read_text()

    def until_it_says(self, words):
        deadline = time.monotonic() + 60
        while words not in self.said:
            assert self.poll() is None and time.monotonic() < deadline, self.said
            time.sleep(0.02)
        return self


class Cluster:
    """One store and one task queue. Each process has its own home, unless they share SQLite."""

    def __init__(self, folder, temporal, config, **settings):
        queue = {"address": temporal.address, "taskQueue": uuid4().hex, **settings}
        self.config = {**config, "temporal": queue}
        self._folder, self._numbers, self._processes = folder, count(1), []

    def host(self, **options):
        return callsheet.Host(self._home(), config=self.config, **options)

    def spawn(self, *arguments, env=None):
        number = next(self._numbers)
        config = self._folder / f"config{number}.yaml"
        config.write_text(json.dumps(self.config))
        arguments = [*map(str, arguments), "--home", self._home(), "--config", config]
        self._processes.append(Process(arguments, self._folder / f"process{number}.log", env))
        return self._processes[-1]

    def workers(self, number, *options, env=None):
        started = [self.spawn("worker", *options, env=env) for _ in range(number)]
        return [each.until_it_says("Taking runs") for each in started]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            with suppress(ProcessLookupError):
                process.send_signal(signal.SIGKILL)
            process.wait()

    def _home(self):
        return self._folder / (f"home{next(self._numbers)}" if "store" in self.config else "home")
