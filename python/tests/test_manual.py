"""The code in the manual's pages about Python."""

import os
import re
import subprocess
import sys
from pathlib import Path

import torch
from torch.testing import assert_close

ROOT = Path(__file__).parents[2]


def blocks(page):
    return re.findall(r"```(\S+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run(page):
    names = {"__name__": "__main__"}
    exec("\n".join(code for language, code in blocks(page) if language == "python"), names)
    return names


def test_the_examples_of_calls_run():
    names = run("docs/python.md")
    a, b = names["a"], names["b"]
    assert_close(names["product"], a @ b.T)
    assert_close(names["block"](a), torch.nn.functional.rms_norm(a, [8]) + a)


def test_the_examples_of_planners_run():
    assert "gated" in run("docs/python-ops.md")
    assert run("README.md")["result"].tolist() == [0, 1, 4]


def test_the_tutorial_can_be_followed_in_an_empty_folder(tmp_path):
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    commands = 0
    for language, text in blocks("docs/python-tutorial.md"):
        if language == "python":
            (tmp_path / text.splitlines()[0].removeprefix("# ")).write_text(text)
        elif language == "diff":
            before, after = ("".join(line[1:] for line in text.splitlines(True) if line[0] != mark) for mark in "+-")
            (tmp_path / "normalize.py").write_text((tmp_path / "normalize.py").read_text().replace(before, after))
        elif language == "console":
            command, *shown = text.removeprefix("$ ").splitlines()
            done = subprocess.run(command, shell=True, cwd=tmp_path, env=variables, capture_output=True, text=True)
            printed = done.stdout + done.stderr
            assert all(part in printed for line in shown for part in line.split("…")), printed
            assert (done.returncode != 0) == ("Error" in text), printed
            commands += 1
    assert commands == 5
