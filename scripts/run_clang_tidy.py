"""Runs clang-tidy on the targets of a CMake unity build.

Some checks, such as misc-unused-using-decls, inspect only the main file, and a unity file only #includes its sources.
Parsing every source separately repeats the cost of the headers. So this script concatenates the sources of each unity
file into one main file, and maps the locations in the diagnostics back to the sources.
"""

import argparse
import bisect
import json
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CONFIG_FILE = Path(__file__).resolve().parent.parent / ".clang-tidy"
QUOTED_DIRECTIVE = re.compile(r'^([ \t]*#[ \t]*(?:include|embed)[ \t]*)"([^"]+)"', re.MULTILINE)
# Any #undef resets readability-duplicate-include, which then checks each source separately.
SOURCE_SEPARATOR = "#undef LOOPCURB_NEXT_SOURCE\n"


@dataclass
class TranslationUnit:
    target: str
    sources: list[Path]
    compiler_flags: list[str]
    main_file: Path


def load_translation_units(build_dir: Path) -> list[TranslationUnit]:
    """Returns the units in compile_commands.json, except those of generated sources."""
    units = []
    for index, entry in enumerate(json.loads((build_dir / "compile_commands.json").read_text())):
        file = Path(entry["file"])
        is_unity_file = file.parent.name == "Unity"
        sources = [Path(path) for _, path in QUOTED_DIRECTIVE.findall(file.read_text())] if is_unity_file else [file]
        sources = [source for source in sources if not source.is_relative_to(build_dir)]
        if not sources:
            continue
        target = next(part for part in Path(entry["output"]).parts if part.endswith(".dir")).removesuffix(".dir")
        arguments = shlex.split(entry["command"])
        main_file = build_dir / "concatenated" / f"{target}_{index}.cpp"
        units.append(TranslationUnit(target, sources, arguments[1 : arguments.index("-o")], main_file))
    return units


def read_with_absolute_includes(source: Path) -> str:
    """Returns the text of `source`, with each #include and #embed path that is relative to it made absolute."""

    def resolve_path(directive: re.Match[str]) -> str:
        path = source.parent / directive[2]
        return f'{directive[1]}"{path}"' if path.is_file() else directive[0]

    return QUOTED_DIRECTIVE.sub(resolve_path, source.read_text())


def write_main_file(unit: TranslationUnit) -> list[int]:
    """Writes `unit.main_file`, and returns the number of lines that precede each source in it."""
    line_offsets = []
    text = ""
    for source in unit.sources:
        line_offsets.append(text.count("\n"))
        text += f"{read_with_absolute_includes(source)}\n{SOURCE_SEPARATOR}"
    unit.main_file.parent.mkdir(exist_ok=True)
    unit.main_file.write_text(text)
    return line_offsets


def lint_unit(unit: TranslationUnit) -> bool:
    """Prints the diagnostics of `unit`, and returns whether it passed."""
    start_time = time.monotonic()
    line_offsets = write_main_file(unit)
    command = ["clang-tidy-22", "--quiet", f"--config-file={CONFIG_FILE}", str(unit.main_file)]
    command += ["--", *unit.compiler_flags, "-fno-caret-diagnostics"]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)

    def map_location(location: re.Match[str]) -> str:
        line = int(location[1])
        index = bisect.bisect_left(line_offsets, line) - 1
        return f"{unit.sources[index]}:{line - line_offsets[index]}"

    diagnostics = re.sub(rf"{re.escape(str(unit.main_file))}:(\d+)", map_location, result.stdout)
    # The line numbers beside code excerpts refer to the main file.
    diagnostics = re.sub(r"(?m)^ *\d+(?= \|)", lambda number: " " * len(number[0]), diagnostics)
    outcome = "passed" if result.returncode == 0 else "FAILED"
    print(f"{diagnostics}{unit.target} {outcome} in {time.monotonic() - start_time:.0f} s\n", end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1, help="number of parallel clang-tidy processes")
    parser.add_argument("build_dir", type=Path, help="a build directory that is configured for Clang")
    parser.add_argument("targets", nargs="*", help="CMake targets, such as loopcurb_wire or wire_tests; default: all")
    options = parser.parse_args()

    units = load_translation_units(options.build_dir.resolve())
    known_targets = sorted({unit.target for unit in units})
    for target in options.targets:
        if target not in known_targets:
            parser.error(f"unknown target '{target}': expected one of {', '.join(known_targets)}")
    units = [unit for unit in units if unit.target in (options.targets or known_targets)]
    # Largest first, so that the jobs finish at about the same time.
    units.sort(key=lambda unit: sum(source.stat().st_size for source in unit.sources), reverse=True)
    with ThreadPoolExecutor(options.jobs) as executor:
        results = list(executor.map(lint_unit, units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
