"""Forking and exiting, each in an interpreter of its own."""

import subprocess
import sys

import pytest
import qfuse

SERVE = """
import os, sys, torch, qfuse, qfuse.torch
f = qfuse.Fusion()
x = f.input("x", "f32", ["m", 4096])
f.output("y", qfuse.dequantize(qfuse.quantize(x, qfuse.Format("nf4")), "f32"))

def serve(runs):
    global program, ones, y
    program = qfuse.compile(f)
    ones = torch.ones(8192, 4096, device="cuda")
    y = torch.empty_like(ones)
    for _ in range(runs):
        program.run({"x": ones}, {"y": y})

def in_child(work):
    if (child := os.fork()) == 0:
        os._exit(0 if work() else 1)
    assert os.waitpid(child, 0)[1] == 0
"""


def run(script):
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", SERVE + script],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.gpu
def test_a_fork_works_before_the_first_run_and_is_explained_after_it():
    script = """
qfuse.compile(f, arch="sm_80").ptx({"m": 1})
in_child(lambda: serve(1) or torch.equal(y, ones))
serve(1)
in_child(lambda: print(qfuse.why_no_gpu(), flush=True) is None)
"""
    assert "fork before the first use" in run(script)


@pytest.mark.gpu
def test_a_process_exits_cleanly_with_work_in_flight():
    assert run("serve(500); print(torch.cuda.current_stream().query())") == "False\n"


def test_a_refusal_may_quote_bytes_that_are_not_text(tmp_path):
    (tmp_path / "config.json").write_bytes(b'{"\xff\x00')
    with pytest.raises(qfuse.Error, match=r"config\.json"):
        qfuse.Checkpoint(tmp_path)
