#!/usr/bin/env python3
"""Writes THIRD-PARTY-NOTICES.txt, for the code of others in the binary and its agent.

With --check, it fails if that file is out of date. The notices are the files that each crate ships,
since a licence's standard text lacks the copyright lines and the NOTICE files.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOTICES = ROOT / "THIRD-PARTY-NOTICES.txt"
TARGETS = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"]
NOTICE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice)(?!.*\.rs$)", re.IGNORECASE)
# Of a choice of licences, the first of these is taken. pyproject.toml lists them too.
ACCEPTED = ["Apache-2.0", "MIT", "ISC", "BSD-3-Clause", "BSL-1.0"]
# Where a crate under Apache-2.0 has the other choices.
OTHER_CHOICE = re.compile(r"LICENSE-(MIT|ZLIB|0BSD|ISC|BSD|Apache-2.0_WITH.*)(\.md|\.txt)?")
APACHE_TERMS = re.compile(
    r"\A\s*Apache License\s+Version 2\.0.*?END OF TERMS AND CONDITIONS", re.DOTALL
)
APACHE_APPENDIX = re.compile(r"\A\s*APPENDIX:.*?third-party archives\.", re.DOTALL)
BLANK_COPYRIGHT = re.compile(r"\A\s*Copyright .yyyy.*?limitations under the License\.", re.DOTALL)
RULE = "=" * 80

INTRODUCTION = """\
Third-party notices

The kernelscope binary, and the agent that it embeds, contain the software below.
Where its authors offer a choice of licences, the table has the one that applies.
The text of Apache-2.0 is in LICENSE-APACHE. The other licences, and the authors'
notices, follow the table. scripts/notices.py writes this file.
"""


@dataclass(frozen=True)
class Component:
    name: str
    licences: list[str]
    notices: list[str]


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=ROOT, text=True)


def chosen(expression: str, name: str) -> list[str]:
    """One licence for each part of an SPDX expression that applies."""
    licences = []
    for part in expression.split(" AND "):
        choices = [choice.strip("() ") for choice in re.split(" OR |/", part)]
        accepted = [licence for licence in ACCEPTED if licence in choices]
        if not accepted:
            sys.exit(f"{name} is under {expression}: review that licence, and add it to ACCEPTED")
        licences.append(accepted[0])
    return licences


def notice(file: Path) -> str:
    """The file without what LICENSE-APACHE already says."""
    text = file.read_text(encoding="utf-8")
    for standard in (APACHE_TERMS, APACHE_APPENDIX, BLANK_COPYRIGHT):
        text = standard.sub("", text)
    return "\n".join(line.rstrip() for line in text.splitlines()).strip("\n")


def crates() -> list[Component]:
    """The crates that are linked. The agent is a dependency of the binary's package."""
    targets = [f"--target={target}" for target in TARGETS]
    tree = cargo("tree", "-pkernelscope-cli", "-enormal,no-proc-macro", "--prefix=none", *targets)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    platforms = [f"--filter-platform={target}" for target in TARGETS]
    components = []
    for package in json.loads(cargo("metadata", "--format-version=1", *platforms))["packages"]:
        if not package["source"] or (package["name"], f"v{package['version']}") not in linked:
            continue
        name, folder = (
            f"{package['name']} {package['version']}",
            Path(package["manifest_path"]).parent,
        )
        licences = chosen(package["license"] or "no stated licence", name)
        files = [file for file in sorted(folder.rglob("*")) if NOTICE_FILE.match(file.name)]
        if licences == ["Apache-2.0"]:
            files = [file for file in files if not OTHER_CHOICE.fullmatch(file.name)]
        notices = [notice(file) for file in files if file.is_file()]
        if not files and licences != ["Apache-2.0"]:
            notices = [
                f"Its package has no licence file. Its authors are {', '.join(package['authors'])}."
            ]
        components.append(Component(name, licences, notices))
    return components


def others() -> list[Component]:
    vendored = ROOT / "crates/export/src/html/vendor/LICENSE"
    return [
        Component(
            "Rust's standard library", ["Apache-2.0"], ["Copyright The Rust Project Contributors"]
        ),
        Component("uPlot", ["MIT"], [notice(vendored)]),
    ]


def document(components: list[Component]) -> str:
    table = "".join(f"{it.name:<40}{' AND '.join(it.licences)}\n" for it in components)
    # Texts that differ only in their spacing are given once.
    owners: dict[str, list[str]] = defaultdict(list)
    texts: dict[str, str] = {}
    for component in components:
        for text in filter(None, component.notices):
            words = " ".join(text.split())
            texts.setdefault(words, text)
            owners[words].append(component.name)
    parts = [f"{RULE}\n{', '.join(owners[key])}\n{RULE}\n\n{text}\n" for key, text in texts.items()]
    return "\n".join([INTRODUCTION, table, *parts])


def main() -> None:
    text = document(sorted(crates(), key=lambda it: it.name) + others())
    if sys.argv[1:] == []:
        NOTICES.write_text(text, encoding="utf-8")
    elif sys.argv[1:] != ["--check"]:
        sys.exit("usage: scripts/notices.py [--check]")
    elif NOTICES.read_text(encoding="utf-8") != text:
        sys.exit(f"{NOTICES.name} is out of date: run scripts/notices.py, and commit the file")


if __name__ == "__main__":
    main()
