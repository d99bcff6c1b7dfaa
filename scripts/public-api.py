#!/usr/bin/env python3
"""Compares what is public, and so for ever, with `public-api.txt`.

The Rust part is read from the facade's rustdoc pages, since they hold exactly
what a user can name, under the paths that a user writes.
"""

import argparse
import difflib
import html
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SNAPSHOT = ROOT / "public-api.txt"
HEADING = """\
What oparg promises to keep. `scripts/public-api.py --renew` writes this file.
The C interface is in capi/include/oparg.h and what `oparg header` writes, and
Python's is in the package's stubs. Names that start with `__`, the items of traits
that cannot be named, and the crates behind the facade are not promised."""

# Their methods are the other crate's promise.
REEXPORTS = {"oparg::f16": "half::f16", "oparg::bf16": "half::bf16"}
FOREIGN_ITEMS = {
    "bytemuck": "bytemuck::Pod, which the value in a ByValue must implement",
    "half": "half::f16, half::bf16",
}
AUTO_TRAITS = {"Send", "Sync"}
UNSTABLE_TRAITS = {"StructuralPartialEq"}

PAGE_PART = re.compile(
    r'<h2 id="(?P<section>[\w-]+)"[^>]*section-header'
    r'|<h3 class="code-header">(?P<header>.*?)</h3>'
    r'|<h4 class="code-header">(?P<member>.*?)</h4>',
    re.DOTALL,
)


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def plain(markup: str) -> str:
    """The text of some HTML, on one line, with `Result` as its alias has it."""
    markup = re.sub(r'<a [^>]*class="tooltip".*?</a>', "", markup)
    text = html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</?div[^>]*>", " ", markup)))
    text = " ".join(text.split()).replace("( ", "(").replace(", )", ")")
    return text.replace(", Error>", ">").removesuffix(",")


def declaration(page: str, kind: str) -> Iterator[str]:
    """An item as declared, with a line for each field, variant, method or rule."""
    markup = re.findall(r'<pre class="rust item-decl">(.*?)</pre>', page, re.DOTALL)[0]
    markup = re.sub(r"<details.*?</summary>|</details>", "", markup)
    markup = re.sub(r'<div class="code-attribute">( +)(.*?)</div> *', r"\1\2 ", markup)
    for line in [markup] if kind == "fn" else re.split(r"\n(?= {4}[^ )}]|})", markup):
        if text := plain(line):
            yield f"    {text}" if line.startswith(" ") else text


def impls(page: str, section: str) -> list[tuple[str, list[str]]]:
    """Each impl in one section of a page, with its members."""
    found: list[tuple[str, list[str]]] = []
    current = ""
    for part in PAGE_PART.finditer(page):
        current = part["section"] or current
        if current == section and part["header"]:
            found.append((plain(part["header"]), []))
        elif current == section and part["member"] and found:
            found[-1][1].append(plain(part["member"]))
    return found


def inherent_impls(page: str) -> Iterator[str]:
    """Merged and sorted, so that moving a method changes nothing."""
    merged: dict[str, list[str]] = {}
    for header, members in impls(page, "implementations"):
        merged.setdefault(header, []).extend(members)
    for header, members in sorted(merged.items()):
        yield header
        members.sort(key=lambda member: re.findall(r"(\w+)[(<:]", member)[0])
        yield from (f"    {member.removeprefix('pub ')}" for member in members)


def trait_impls(page: str, name: str) -> Iterator[str]:
    """Those that hold for every form of the type share one line."""
    automatic = [
        (header, members)
        for header, members in impls(page, "synthetic-implementations")
        if re.findall(r"(\w+) for ", header)[0] in AUTO_TRAITS
    ]
    simple = re.compile(rf"impl(?:<['\w, ]+>)? (\S+) for {name}(?:<['\w, ]+>)?")
    traits, others = [], []
    for header, members in impls(page, "trait-implementations") + automatic:
        types = [member for member in members if member.startswith("type ")]
        if re.findall(r"(\S+) for ", header)[0] in UNSTABLE_TRAITS:
            continue
        if (match := simple.fullmatch(header)) and not types:
            traits.append(match[1])
        else:
            others.append(f"{header} {{ {'; '.join(types)} }}" if types else header)
    if traits:
        yield f"impl {', '.join(sorted(traits))}"
    yield from sorted(others)


def item(page: str, kind: str, module: str, name: str) -> Iterator[str]:
    path = f"{module}::{name}"
    if path in REEXPORTS:
        yield f"pub use {REEXPORTS[path]} as {path}"
        return
    first, *rest = declaration(page, kind)
    yield re.sub(rf"\b{name}\b", path, first, count=1)
    yield from rest
    if kind == "trait":
        implementors = impls(page, "foreign-impls") + impls(page, "implementors")
        yield from sorted(f"    {header}" for header, _ in implementors)
    elif kind != "type":
        lines = [*inherent_impls(page), *trait_impls(page, name)]
        yield from (f"    {line}" for line in lines)


def rust_module(folder: Path, module: str) -> Iterator[str]:
    """Follows the index, since the folder keeps the pages of items that have gone."""
    index = (folder / "index.html").read_text()
    yield f"\n== mod {module}\n"
    for reexport in re.findall(r"<dt[^>]*><code>(pub use .*?)</code>", index):
        yield plain(reexport)
    links = re.findall(r'<dt[^>]*><a class="(\w+)" href="([^"]+)"', index)
    for kind, file in links:
        if kind != "mod":
            page = (folder / file).read_text()
            yield from item(page, kind, module, file.split(".")[1])
    for child in (Path(file).parent.name for kind, file in links if kind == "mod"):
        yield from rust_module(folder / child, f"{module}::{child}")


def document() -> Path:
    """The feature `hip-sys` adds no item, and needs ROCm to build."""
    output("cargo", "doc", "-q", "--no-deps", "-p", "oparg", "--features", "testing")
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "doc"


def op_parameters() -> list[str]:
    """From the C header, which a test keeps equal to the ops.

    A parameter may come to take both tensors and scalars. Its op's earlier line is then
    still promised, and stays.
    """
    header = (ROOT / "capi/include/oparg.h").read_text().replace("\n * ", " ")
    current = re.findall(r"^/\* (\w+\(.* => .*\)) \*/$", header, re.MULTILINE)
    either = "(?:Tensor|Scalar|TensorOrScalar)"
    forms = [re.escape(line).replace("TensorOrScalar", either) for line in current]
    kept = re.findall(f"^(?:{'|'.join(forms)})$", SNAPSHOT.read_text(), re.MULTILINE)
    return sorted({*current, *kept})


def op_promises() -> Iterator[str]:
    """Defaults and in-place pairs, from the manual, which a test keeps equal to the ops."""
    entries = manual_section("ops.md", "Every op").split("\n### ")[1:]
    for name, _, signature, *rest in sorted(entry.splitlines() for entry in entries):
        defaults = re.findall(r"(\w+): \w+( = (?:\[.*?\]|[^, ]+))", signature)
        yield from (f"{name}: {parameter}{value}" for parameter, value in defaults)
        pairs = (line for line in rest if line.startswith("- in place"))
        yield from (f"{name}: {line[2:].replace('`', '')}" for line in pairs)


def op_attributes() -> list[str]:
    """Rustdoc shows only the macro's name, so the manual's tables are the promise."""
    section = manual_section("declaring.md", "Attributes").replace("`", "")
    return re.findall(r"^\| (?!attribute |option )(.*?) \| ", section, re.MULTILINE)


def commands(program: Path | None) -> Iterator[str]:
    built = ["cargo", "run", "--quiet", "--package", "oparg-cli", "--"]
    launcher = [str(program.resolve())] if program else built
    for name in re.findall(r"^  ([a-z-]+)  ", output(*launcher, "-h"), re.MULTILINE):
        if name != "help":
            text = output(*launcher, name, "-h")
            yield re.findall(r"^Usage: (.*)", text, re.MULTILINE)[0]
            flags = re.findall(r"^ +((?:-\w, )?-\S+(?: <\S+>)?)", text, re.MULTILINE)
            yield from (f"    {flag}" for flag in flags if "--help" not in flag)


def environment() -> list[str]:
    sources = "".join(file.read_text() for file in ROOT.glob("*/src/**/*.rs"))
    headers = "".join(file.read_text() for file in ROOT.glob("*/include/**/*.h"))
    c_macros = re.findall(r"OPARG_\w+", re.sub(r"(?s)/\*.*?\*/|//.*?\n", "", headers))
    names = re.findall(r'"(OPARG_[A-Z_]+|[A-Z]+_PATH|XDG_[A-Z_]+|CXX)"', sources)
    return sorted(set(names) - set(c_macros) - {"LD_LIBRARY_PATH"})


def features() -> Iterator[str]:
    declared = tomllib.loads((ROOT / "Cargo.toml").read_text())["features"]
    default = declared.pop("default")
    yield from (f"{name} (default)" if name in default else name for name in declared)


def argument_types() -> list[str]:
    """Sealed traits hide these from rustdoc, so the manual's table is the promise."""
    section = manual_section("arguments.md", "Kinds").replace("`", "")
    return re.findall(r"^\| (.*?) ?\|$", section, re.MULTILINE)[1:]


def template_arguments() -> Iterator[str]:
    """A sealed trait hides these from rustdoc, so they are read from its impls."""
    source = (ROOT / "runtime/src/compile/kernel.rs").read_text()
    for types in re.findall(
        r"^    (\S.*?) => \|value\| TemplateArg", source, re.MULTILINE
    ):
        yield from types.split(", ")
    yield from re.findall(r"^impl.* Append for (.*) {$", source, re.MULTILINE)
    longest = re.findall(r"^tuples!\((.*)\);", source, re.MULTILINE)[0].split()
    yield from (f"a tuple of {count}" for count in range(len(longest) + 1))


def foreign_items() -> Iterator[str]:
    """A new major version of one of these crates would break callers."""
    manifest = tomllib.loads((ROOT / "Cargo.toml").read_text())
    for crate, items in FOREIGN_ITEMS.items():
        major = manifest["workspace"]["dependencies"][crate]["version"].split(".")[0]
        yield f"{crate} {major}: {items}"


def manual_section(page: str, title: str) -> str:
    manual = (ROOT / "docs" / page).read_text()
    return manual.split(f"## {title}\n")[1].split("\n## ")[0]


def prelude() -> Iterator[str]:
    """The headers hold more than is for use, so the manual's table is the promise."""
    manual = (ROOT / "docs/kernels.md").read_text()
    yield from documented_names("kernels.md", "The prelude")
    yield from re.findall(r"`(oparg::\w+<.*?>)`", manual)


def documented_names(page: str, title: str) -> Iterator[str]:
    """The first column of each table in a section."""
    for names in re.findall(
        r"^\| (`.*?) \|", manual_section(page, title), re.MULTILINE
    ):
        yield names.replace("`", "")


def snapshot(pages: Path, program: Path | None) -> str:
    lines = [HEADING, *rust_module(pages / "oparg", "oparg")]
    for title, section in {
        "cargo features": features(),
        "arguments: value | kind | read as | in a planner": argument_types(),
        "what TemplateArgs takes, where T is any of these": template_arguments(),
        "items of other crates, by major version": foreign_items(),
        "parameters of the built-in ops": op_parameters(),
        "their defaults and in-place pairs": op_promises(),
        "attributes and options of #[op]": op_attributes(),
        "the command": commands(program),
        "environment variables": environment(),
        "the kernel prelude, in the namespace oparg": prelude(),
        "the tile header, in the namespace oparg::tile": documented_names(
            "tiles.md", "Reference"
        ),
    }.items():
        lines += [f"\n== {title}\n", *section]
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--renew", action="store_true", help="replace the file")
    parser.add_argument("--cli", type=Path, help="a built `oparg`, to save a build")
    parser.add_argument("--docs", type=Path, help="rustdoc's pages, likewise")
    arguments = parser.parse_args()
    current = snapshot(arguments.docs or document(), arguments.cli)
    if arguments.renew:
        SNAPSHOT.write_text(current)
    kept = SNAPSHOT.read_text()
    if kept == current:
        return 0
    old, new = kept.splitlines(keepends=True), current.splitlines(keepends=True)
    sys.stdout.writelines(difflib.unified_diff(old, new, SNAPSHOT.name, "the code"))
    print("The public API has changed. If that is meant: scripts/public-api.py --renew")
    return 1


if __name__ == "__main__":
    sys.exit(main())
