"""What do QA comments become? Run `python -m benchmarks.lessons FOLDER`, with or without MPR_MODEL.

It takes each set of comments through the installed `mpr` command, prints what can be counted, and writes each comment
with its expected and actual results to FOLDER, for a judge to read. The product is given no expected result.
"""

import argparse
import csv
import json
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tests.site_process import Site

CASES = Path(os.environ.get("MPR_TEST_DATA", "../shared")).resolve() / "cases"
MODEL = os.environ.get("MPR_MODEL", "")
WORDS = ("tool", "title", "spec")

Row = dict[str, Any]


class Desk:
    """A new site with one project. Only its commands have the model, so its server asks for no constraint."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.reviewer = site.token("reviewer", "reviewer")
        site.token("qa", "qa")

    def run(self, *arguments: object, model: str = MODEL) -> None:
        self.site.env["MPR_MODEL"] = model
        self.site.run(*arguments, "--project", "desk", "--user", "qa")
        self.site.env["MPR_MODEL"] = ""

    def study(self, comments: list[Row]) -> list[Row]:
        """Each comment's reflection, with its proposals and the rules that it concerns."""
        table = self.site.folder / "feedback.csv"
        with table.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, ["episode", "step", "feedback"], extrasaction="ignore")
            writer.writeheader()
            writer.writerows(comments)
        self.run("feedback", table)
        self.run("reflect")
        with self.serving():
            rules = {rule["id"]: rule for rule in self.read("bundle")["rules"]}
            reflections = sorted(self.read("reflections?limit=200")["results"], key=lambda each: each["id"])
            return [self._result(each, rules) for each in reflections[-len(comments) :]]

    def approve(self, ids: list[int] | None = None) -> None:
        """These proposals, or all that are open."""
        with self.serving():
            for each in self.read("proposals?state=open&limit=200")["results"]:
                if ids is None or each["id"] in ids:
                    approval = {"action": "approve", "digest": each["digest"]}
                    self.site.request("POST", f"proposals/{each['id']}/reviews", self.reviewer, approval)

    def read(self, path: str) -> Any:
        return self.site.request("GET", path, self.reviewer).json()

    @contextmanager
    def serving(self) -> Iterator[None]:
        with self.site.start():
            yield

    def _result(self, reflection: Row, rules: dict[int, Row]) -> Row:
        def words(rule: int | None) -> Row | None:
            return {name: rules[rule][name] for name in WORDS} if rule in rules else None

        proposals = [self.read(f"proposals/{pk}") for pk in reflection["proposals"]]
        shown = ("id", "kind", "needs_wording", "unsourced", *WORDS)
        return {name: reflection[name] for name in ("operation", "diagnosis", "merged", "error")} | {
            "proposals": [
                {name: each[name] for name in shown} | {"revises": words(each["rule"])} for each in proposals
            ],
            "counted_against": None if proposals else words(reflection["rule"]),
        }


@contextmanager
def desk_with(episodes: Path) -> Iterator[Desk]:
    with tempfile.TemporaryDirectory() as folder, Site(folder, MPR_MODEL="", MPR_EMBEDDINGS="local") as site:
        site.run("import", episodes, "--project", "desk")
        yield Desk(site)


def lessons(folder: Path) -> list[Row]:
    """Every lesson's first wording, and then the second ones."""
    known = json.loads((folder / "lessons.json").read_text(encoding="utf-8"))
    rows = [
        {"lesson": each["id"], "wording": wording + 1, "kind": each["kind"], "expected_tool": each["tool"] or ""}
        | {"episode": said["episode"], "step": said["step"], "feedback": said["text"]}
        for wording in (0, 1)
        for each in known
        for said in each["feedback"][wording : wording + 1]
    ]
    with desk_with(folder / "episodes.jsonl") as desk:
        return [row | result for row, result in zip(rows, desk.study(rows), strict=True)]


def revisions(folder: Path, *, importer: str = MODEL) -> list[Row]:
    """The runbook's rules are approved first, and after each round the proposals that the case calls for."""
    lines, rows = _lines(folder), []
    with desk_with(folder / "episodes.jsonl") as desk:
        desk.run("policy", folder / "policy.md", model=importer)
        due = None
        for number in dict.fromkeys(line["round"] for line in lines):
            desk.approve(due)
            own = [line for line in lines if line["round"] == number]
            results = [line | result for line, result in zip(own, desk.study(own), strict=True)]
            wanted = [row for row in results if "already" not in row["expected"].lower() and row["expected"] != "omit"]
            due = [each["id"] for row in wanted for each in row["proposals"] if not each["needs_wording"]]
            rows += results
    return rows


def two_lessons(folder: Path) -> list[Row]:
    """The comments on two tools, in a project that has no rule to cover either."""
    lines = [line for line in _lines(folder) if "+" in line["expected_tool"]]
    with desk_with(folder / "episodes.jsonl") as desk:
        return [line | result for line, result in zip(lines, desk.study(lines), strict=True)]


def _lines(folder: Path) -> list[Row]:
    with (folder / "feedback.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def report(name: str, rows: list[Row]) -> None:
    proposals = {each["id"]: each for row in rows for each in row["proposals"]}.values()
    counts = {
        "comments": len(rows),
        "with no proposal and no rule": sum(not row["proposals"] and not row["counted_against"] for row in rows),
        "proposals": len(proposals),
        "revisions": sum(each["kind"] == "revise" for each in proposals),
        "that need wording": sum(each["needs_wording"] for each in proposals),
    }
    if faults := [row for row in rows if row.get("kind", "not_agents_fault") != "not_agents_fault"]:
        first = {row["lesson"]: row["proposals"][:1] for row in faults if row["wording"] == 1}
        second = [row for row in faults if row["wording"] == 2]
        right = sum(any((each["tool"] or "") == row["expected_tool"] for each in row["proposals"]) for row in faults)
        joined = sum(bool(row["proposals"]) and row["proposals"] == first[row["lesson"]] for row in second)
        counts |= {f"on the right tool, of {len(faults)}": right, f"second wordings joined, of {len(second)}": joined}
    print(f"{name}: {'; '.join(f'{label}: {count}' for label, count in counts.items())}", flush=True)


def main() -> None:
    sets = {each.name: (lessons, each) for each in sorted((CASES / "lessons").iterdir())}
    sets["revisions"] = (revisions, CASES / "revisions")
    if MODEL:
        # Without a model the importer gives each rule several clauses, which a revision must keep.
        sets["revisions-of-long-rules"] = (partial(revisions, importer=""), CASES / "revisions")
        sets["two-lessons"] = (two_lessons, CASES / "revisions")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=sets, action="append")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    def measure(name: str) -> None:
        run, folder = sets[name]
        rows = run(folder)
        (options.folder / f"{name}.json").write_text(json.dumps(rows, indent=1, ensure_ascii=False), encoding="utf-8")
        report(name, rows)

    with ThreadPoolExecutor() as pool:
        list(pool.map(measure, options.only or sets))


if __name__ == "__main__":
    main()
