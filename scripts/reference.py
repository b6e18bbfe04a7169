#!/usr/bin/env python3
"""Prints the API reference: the installed headers, without their bodies and their private parts.

scripts/reference.py > docs/reference.md
"""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = {
    "autograd": "Tensors and the tape",
    "ops": "Ops",
    "transforms": "Functions of functions",
    "nn": "Modules, optimizers and data",
    "train": "Training scripts",
    "models": "Pretrained models",
    "onnx": "ONNX",
    "io": "Files",
    "debug": "Debugging tools",
    "core": "Shapes, dtypes, devices and threads",
}
NOT_INSTALLED = {"kernels", "graph", "detail", "gdb", "viewer"}
INTRODUCTION = """# Reference

Every public function and class, with its comment, on one page for searching. All of it is in
`namespace spool`, and comes with `<spool/spool.h>` unless its header's section says otherwise.
A name in `detail` may change, but the calls that it allows stay.
`scripts/reference.py > docs/reference.md` makes this page from the headers.
"""

INTERNAL = re.compile(r"detail::(Array|DeviceId|Pass|Ref|Samples|TensorImpl|kernels)\b")
NOT_CODE = re.compile(
    r"""//.*|/\*.*?\*/|"(?:\\.|[^"\\])*"|(?<!\w)'(?:\\.|[^'\\])'|^#.*""", re.MULTILINE
)


def flattened(code: str) -> str:
    """With blanks for whatever is inside brackets."""
    code = re.sub(r"operator\b(\(\)|[^(]*)|->", lambda found: "o" * len(found[0]), code)
    while (flat := re.sub(r"\([^()]*\)", lambda m: "@" * len(m[0]), code)) != code:
        code = flat
    while (flat := re.sub(r"<[^<>]*>", lambda m: " " * len(m[0]), code)) != code:
        code = flat
    return code


class Header:
    """It relies on clang-format, by which each declaration starts a line."""

    def __init__(self, path: Path) -> None:
        self.text = path.read_text()
        self.code = NOT_CODE.sub(lambda found: " " * len(found[0]), self.text)

    def find(self, wanted: str, start: int) -> int:
        """The first of the wanted characters that is in no bracket opened since `start`."""
        depth = 0
        for place in range(start, len(self.code)):
            if depth == 0 and self.code[place] in wanted:
                return place
            depth += (self.code[place] in "({") - (self.code[place] in ")}")
        raise ValueError(f"none of {wanted} after {self.text[start : start + 80]!r}")

    def line_end(self, place: int) -> int:
        return self.text.index("\n", place) + 1

    def members(self, place: int, end: int, shown: bool = True) -> Iterator[str]:
        """The public declarations between two places, each with the comments above it."""
        comments = ""
        while self.code[place:end].strip():
            line = self.text[place : self.line_end(place)]
            if not self.code[place : place + len(line)].strip():
                comments += "" if line.startswith("#") else line
                place += len(line)
                continue
            if line.strip() in ("public:", "protected:", "private:"):
                shown = "private" not in line
                declaration, place = line, place + len(line)
            else:
                declaration, place = self.declaration(place)
            if shown:
                general, gap, _ = comments.rpartition("\n\n")
                yield comments + declaration if declaration else general + gap
            comments = ""

    def declaration(self, start: int) -> tuple[str, int]:
        """Its public form, which may be empty, and the start of the next line."""
        stop = self.find(";{", start)
        head = self.code[start:stop]
        flat = flattened(head)
        is_class = re.match(r"\s*(template\s+)?(class|struct)\b", flat)
        if self.code[stop] == "{" and (is_class or head.startswith("namespace")):
            return self.scope(start, stop)
        if self.code[stop] == "{" and "@" in flat and "=" not in flat:
            initializers = re.search(r"\s:\s", flat)
            signature = self.text[start : start + initializers.start() if initializers else stop]
            close = self.find("}", stop + 1)
            while self.code[close + 1 :].lstrip()[:1] in (",", "{"):  # that was an initializer
                close = self.find("}", self.find("{", close + 1) + 1)
            end = self.line_end(close)
            text = signature.rstrip() + ";" + self.text[close + 1 : end]
        else:
            end = self.line_end(self.find(";", start))
            text = self.text[start:end]
        is_hidden = is_class or INTERNAL.search(text) or re.search(r"\bfriend [^@]*$", flat)
        return "" if is_hidden else text, end

    def scope(self, start: int, brace: int) -> tuple[str, int]:
        head, close = self.code[start:brace], self.find("}", brace + 1)
        end = self.line_end(close)
        if "formatter" in head or head.startswith(("namespace std", "namespace fmt")):
            return "", end
        if close < self.line_end(brace):
            return self.text[start:end], end
        opening = self.text[start : self.line_end(brace)]
        is_open = not re.match(r"\s*(template\s+)?class\b", flattened(head))
        members = self.members(start + len(opening), close, is_open)
        if re.match(r"namespace.*\bdetail\b", head):
            members = filter(self.is_passed_on, members)
        body = "".join(members).strip("\n")
        if head.startswith("namespace") and (not body or head.split()[1] == "spool"):
            return body + "\n", end
        closing = self.text[self.text.rindex("\n", 0, close) + 1 : end]
        return f"{opening.replace('namespace spool::', 'namespace ')}{body}\n{closing}", end

    def is_passed_on(self, member: str) -> bool:
        """Whether it is a class whose members users reach through a subclass or an alias."""
        name = re.search(r"^(?:class|struct) (\w+)", member, re.MULTILINE)
        return bool(name and re.search(rf"(public|=|:) detail::{name[1]}( \{{|;)", self.code))

    def public_text(self) -> str:
        text = "".join(self.members(0, len(self.text)))
        text = re.sub(r"  // (namespace|NOLINT).*|^ *// NOLINT.*\n", "", text, flags=re.MULTILINE)
        text = re.sub(r"\[\[gnu::\w+\]\] |\binline (?!constexpr)", "", text)
        return re.sub(r"\n{3,}", "\n\n", text).strip()


def included_by(name: str) -> set[Path]:
    path = ROOT / name
    names = re.findall(r"#include <spool/(.*)>", path.read_text()) if path.exists() else []
    return {path}.union(*map(included_by, names))


def main() -> None:
    print(INTRODUCTION, end="")
    usual = included_by("spool.h")
    for folder, title in FOLDERS.items():
        print(f"\n## {title}")
        for path in sorted((ROOT / folder).rglob("*.h")):
            name = path.relative_to(ROOT)
            if NOT_INSTALLED.isdisjoint(name.parts) and (text := Header(path).public_text()):
                note = "" if path in usual else f"Include `<spool/{name}>`.\n\n"
                print(f"\n### {name}\n\n{note}```cpp\n{text}\n```")


if __name__ == "__main__":
    main()
