"""The one command that runs each example."""

import os
import re
import subprocess

import pytest
from conftest import EXAMPLES

from snippets import ROOT
from support import PATIENCE, Server, free_port, receive, send


@pytest.mark.parametrize("example", EXAMPLES)
def test_one_command_serves_an_example(example):
    headers = [("Idempotency-Key", "k"), ("Content-Type", "application/json")]
    with Server([ROOT / "examples/run", example], free_port()) as server:
        first, retry = (
            receive(send(server.port, "POST", "/payments", headers, b'{"amount": 1099}'))
            for _ in range(2)
        )
    assert (first.json, retry.replayed) == ({"id": 1, "amount": 1099}, True)


def test_one_command_shows_a_recovery():
    env = os.environ | {"PORT": str(free_port())}
    command = [ROOT / "examples/run", "provider"]
    output = subprocess.check_output(command, env=env, text=True, timeout=PATIENCE)
    assert re.findall(r"^(\w+) (?:null|{)", output, re.M) == ["unknown", "done", "replay"]
    assert "(1 row)" in output
