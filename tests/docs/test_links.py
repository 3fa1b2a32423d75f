# SPDX-License-Identifier: MIT
"""Every link between the pages leads somewhere, and so does every mention of a page in the code."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_broken(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return not target.exists() or bool(anchor and anchor not in anchors(target))


def test_links_lead_to_a_file_and_a_heading():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((.*?)\)", page.read_text())
    ]
    assert len(links) > 50
    assert not [(page.name, link) for page, link in links if is_broken(page, link)]


def test_the_code_names_only_pages_that_exist():
    folders = ("man", "module", "python", "scripts", "tests", "userspace")
    files = [file for name in folders for file in (CHECKOUT / name).rglob("*") if file.is_file()]
    texts = [file.read_bytes() for file in files if file.suffix != ".pyc"]
    named = {name.decode() for text in texts for name in re.findall(rb"docs/[\w/-]+\.md", text)}
    assert named and not [name for name in named if not (CHECKOUT / name).exists()]
