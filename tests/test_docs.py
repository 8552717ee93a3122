"""Runs the `python` and `sh` examples of the docs, each against an empty default gallery."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import samples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(language, code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL))
    if "-m venv" not in code  # setting up is what .ci/run does
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(api, remote, tmp_path, language, code):
    people = {f"people/{one}/{shot}.jpg": samples.hand(one, shot) for one in (1, 2, 3) for shot in (0, 1)}
    samples.write(tmp_path, {"first.jpg": samples.hand(1), "later.jpg": samples.hand(1, 1), **people})
    environment = remote | {"PATH": f"{Path(sys.executable).parent}:{remote['PATH']}", "no_proxy": "127.0.0.1"}
    command = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", code]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    api.delete("/subjects/a-17")
    assert done.returncode == 0, done.stderr
    assert done.stdout


@pytest.mark.parametrize("page", [*PAGES, ROOT / "models" / "MODEL_CARD.md"], ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
