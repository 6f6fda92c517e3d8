"""The package finds its own binary, and `python -m kernelscope` is that binary."""

import shutil
import signal
import subprocess
import sys

from conftest import BINARY

MODULE = [sys.executable, "-m", "kernelscope"]


def test_every_python_runs_the_binary_and_reads_a_trace(execute, python, trace):
    version = execute(BINARY, "--version").stdout
    assert execute(python, "-W", "error", "-m", "kernelscope", "--version").stdout == version
    code = """
import kernelscope, sys
run = kernelscope.open(sys.argv[1])
print(kernelscope.__version__, run.report(steps=(2, 3))["window"]["steps"], run._repr_html_()[:7])
"""
    assert execute(python, "-W", "error", "-c", code, trace).stdout == "1.2 [2, 3] <iframe\n"


def test_the_exit_status_and_the_signals_are_the_binarys(execute, environment):
    assert "none.kscope" in execute(*MODULE, "report", "none.kscope", status=2).stderr
    execute(*MODULE, "run", "--no-trace", "sh", "-c", "exit 7", status=7)
    signals = ["run", "--no-trace", "grep", "^Sig[IB]", "/proc/self/status"]
    assert execute(*MODULE, *signals).stdout == execute(BINARY, *signals).stdout != ""

    program = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    command = [*MODULE, "run", "--no-trace", "sh", "-c", program]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait(timeout=300) == 9


def test_an_install_into_a_folder_works_and_a_broken_one_says_so(execute, install, tmp_path):
    install("--target", tmp_path)
    execute(*MODULE, "--version", PYTHONPATH=str(tmp_path))
    for removed, words in [("bin", "is gone"), ("kernelscope-1.2.dist-info", "not installed")]:
        shutil.rmtree(tmp_path / removed)
        message = execute(*MODULE, status=127, PYTHONPATH=str(tmp_path)).stderr
        assert words in message and message.count("\n") == 1
