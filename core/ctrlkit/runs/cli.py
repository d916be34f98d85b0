"""The `ctrl-run` command."""

import gc
import io
import json
import os
import sys
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO, cast

from ctrlkit.base.console import SanitizedStream, show, table
from ctrlkit.base.errors import CtrlkitError, UsageError
from ctrlkit.recipes.catalog import copy_recipe, format_catalog
from ctrlkit.recipes.loader import load_for_targets
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.recipes.registry import Registry, get_installed_registry
from ctrlkit.recipes.schema import SchemaBuilder
from ctrlkit.recipes.subcommand import Subcommand
from ctrlkit.runs.api import check_run, train_recipe
from ctrlkit.runs.comparison import compare, prepare_variants
from ctrlkit.runs.progress import report_results, report_statistics
from ctrlkit.runs.record import collect_versions
from ctrlkit.runs.runner import Run

EXIT_SUCCESS, EXIT_DOCUMENTS_FAILED, EXIT_USAGE_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130
GC_THRESHOLD = 100_000
"""torch and transformers allocate many long-lived objects. At the default threshold, scanning them costs seconds."""
EXAMPLES = """examples:
  ctrl-run default --input report.txt targets.length=60 targets.topic=budget
  ctrl-run default --input meeting.vtt --model ollama:qwen3:8b
  ctrl-run paco --input requests.jsonl --output results.jsonl

exit status: 0 done, 1 some documents failed, 2 bad recipe or usage"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv` (default: `sys.argv[1:]`), and return its exit status."""
    gc.set_threshold(GC_THRESHOLD)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    arguments = Namespace()
    try:
        exit_status = _dispatch_command(sys.argv[1:] if argv is None else argv, arguments)
        sys.stdout.flush()
        return exit_status
    except CtrlkitError as error:
        show(str(error))
        return EXIT_USAGE_ERROR
    except KeyboardInterrupt:
        show("Interrupted. The same command resumes." if getattr(arguments, "output", None) else "Interrupted.")
        return EXIT_INTERRUPTED
    except OSError as error:
        # Python would flush standard output once more as it exits, and fail again.
        with suppress(io.UnsupportedOperation):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return EXIT_SUCCESS
        show(f"{error.filename or 'cannot write the output'}: {error.strerror or error}")
        return EXIT_USAGE_ERROR


def _build_shared_parser() -> ArgumentParser:
    """Build a parser of the options that subcommands also take."""
    parser = ArgumentParser("ctrl-run", add_help=False)
    add = parser.add_argument
    add("-m", "--model", metavar="NAME", help="the language model: a hub name, a directory, ollama:NAME or server:NAME")
    add("--plugin", action="append", default=[], metavar="PATH", help="load components from a Python file or directory")
    return parser


def _build_recipe_parser(program: str, description: str, epilog: str | None = None) -> ArgumentParser:
    parser = ArgumentParser(program, None, description, epilog, [_build_shared_parser()], RawTextHelpFormatter)
    parser.add_argument("recipe", nargs="?", help="a YAML file, or a built-in recipe's name")
    parser.add_argument("overrides", nargs="*", metavar="key.path=value", help="change any value of the recipe")
    return parser


def _build_main_parser(subcommands: Iterable[Subcommand]) -> ArgumentParser:
    rows = [(subcommand.name, subcommand.help) for subcommand in subcommands]
    listing = f"subcommands (see ctrl-run NAME --help):\n{table(rows)}\n\n" if rows else ""
    parser = _build_recipe_parser("ctrl-run", "Run a summarization recipe.", listing + EXAMPLES)
    add = parser.add_argument
    add("-i", "--input", action="append", metavar="PATH", help="a file, directory or glob, or - for stdin; repeatable")
    add("-o", "--output", metavar="PATH", help="the result file; an interrupted run resumes from it")
    add("--trace", metavar="FILE", help="write every node of each search as JSONL; a directory in a comparison")
    add("--overwrite", action="store_true", help="replace the output instead of resuming it")
    add("--check", action="store_true", help="validate the recipe, and load no model")
    add("--copy", action="store_true", help="print the recipe with its overrides, to save and edit")
    add("--list", nargs="?", const="", metavar="KIND|NAME", help="list recipes, components and their options")
    add("--schema", action="store_true", help="print a JSON Schema of recipes, for an editor")
    add("--version", action="version", version=f"ctrlkit {version('ctrlkit')}")
    return parser


def _dispatch_command(argv: Sequence[str], arguments: Namespace) -> int:
    """Parse `argv` into `arguments`, and run the command. Plugins load first, since they may add subcommands."""
    _, remaining = _build_shared_parser().parse_known_args(argv, arguments)
    if {"-h", "--help", "--version"} & set(remaining[:2]):
        registry = Registry(arguments.plugin, hooks_only=True)
    else:
        registry = Registry(arguments.plugin) if arguments.plugin else get_installed_registry()
    subcommands = registry.collect_subcommands()
    if remaining and remaining[0] in subcommands:
        return _run_subcommand(subcommands[remaining[0]], remaining[1:], arguments, registry)
    parser = _build_main_parser(subcommands.values())
    parser.parse_intermixed_args(remaining, arguments)
    if arguments.list is not None or arguments.schema:
        return _print_catalog(arguments, registry)
    if not arguments.recipe:
        parser.error("name a recipe, such as 'default'; --list recipes shows them all")
    if arguments.input:  # The shell expands `--input *.txt` to one input and further positional arguments.
        arguments.input += [argument for argument in arguments.overrides if "=" not in argument]
        arguments.overrides = [argument for argument in arguments.overrides if "=" in argument]
    if paths := [argument for argument in arguments.overrides if "=" not in argument and _is_path(argument)]:
        raise UsageError(f"'{paths[0]}' is not an override (key.path=value). To summarize it, pass --input {paths[0]}")
    settings = {key: value for key in ("input", "output", "trace") if (value := getattr(arguments, key))}
    settings |= {} if arguments.model is None else {"model": arguments.model}
    if arguments.copy:
        if arguments.overrides or settings:
            _load_recipe(arguments, settings, registry)  # This validates them.
        print(copy_recipe(arguments.recipe, arguments.overrides, settings, registry), end="")
        return EXIT_SUCCESS
    recipe = _load_recipe(arguments, settings, registry)
    if arguments.check:
        (prepare_variants if recipe.variants else check_run)(recipe, overwrite=arguments.overwrite)
        show(f"{arguments.recipe}: no problems found")
        return EXIT_SUCCESS
    return _run_recipe(recipe, overwrite=arguments.overwrite)


def _is_path(argument: str) -> bool:
    return argument == "-" or os.path.exists(argument)  # noqa: PTH110 (Path.exists raises on an overlong name)


def _run_subcommand(subcommand: Subcommand, argv: Sequence[str], arguments: Namespace, registry: Registry) -> int:
    parser = _build_recipe_parser(f"ctrl-run {subcommand.name}", subcommand.help)
    if subcommand.add_arguments:
        subcommand.add_arguments(parser)
    parser.parse_intermixed_args(argv, arguments)
    if arguments.recipe and "=" in arguments.recipe and not _is_path(arguments.recipe):
        arguments.recipe, arguments.overrides = None, [arguments.recipe, *arguments.overrides]
    arguments.recipe = arguments.recipe or subcommand.default_recipe
    return subcommand.run(_load_recipe(arguments, {"model": arguments.model}, registry), arguments)


def _load_recipe(arguments: Namespace, settings: dict[str, Any], registry: Registry) -> Recipe:
    try:
        recipe = load_for_targets((), arguments.recipe, arguments.overrides, registry, settings)
    except UsageError as error:
        if _is_path(arguments.recipe) and Path(arguments.recipe).suffix not in (".yaml", ".yml"):
            hint = f"The first argument is a recipe. To summarize it, run: ctrl-run default --input {arguments.recipe}"
            raise UsageError(f"{str(error).splitlines()[0]}\n{hint}") from error
        raise
    for package, reason in registry.load_errors.items():
        show(f"The plugin '{package}' failed to load, and is left out: {reason}")
    return recipe


def _run_recipe(recipe: Recipe, *, overwrite: bool) -> int:
    if recipe.variants:
        comparison = compare(recipe, overwrite=overwrite, watch=report_results)
        show(comparison.table() if comparison.estimates else "", sys.stdout)
        return EXIT_DOCUMENTS_FAILED if any(comparison.failed.values()) else EXIT_SUCCESS
    if recipe.sample and not recipe.input:
        show(f"No --input was given, so this is the sample: {', '.join(path.name for path in recipe.sample.input)}")
    if recipe.training:
        show(f"Trained into {train_recipe(recipe, overwrite=overwrite)}")
        return EXIT_SUCCESS
    return _summarize_input(recipe.with_sample(), overwrite=overwrite)


def _summarize_input(recipe: Recipe, *, overwrite: bool) -> int:
    run = Run(recipe, overwrite=overwrite)
    for group, current_versions in collect_versions(recipe).items() if recipe.record else ():
        for name, recorded_version in recipe.record.get(group, {}).items():
            if current_versions.get(name, str(recorded_version)) != str(recorded_version):
                show(f"This run was recorded with {name} {recorded_version}, and here it is {current_versions[name]}.")
    results = report_results(run, summaries=not run.writer)
    if run.writer and not recipe.output:
        run.writer.write(results, cast(TextIO, SanitizedStream(sys.stdout)))
    deque(results, maxlen=0)
    report_statistics(run)
    return EXIT_DOCUMENTS_FAILED if run.statistics.failed_count else EXIT_SUCCESS


def _print_catalog(arguments: Namespace, registry: Registry) -> int:
    if arguments.schema:
        print(json.dumps(SchemaBuilder(registry).build_recipe_schema(), indent=1))
    else:
        print(format_catalog(registry, arguments.list), flush=True)
        if not arguments.list:
            show("For a part of this list, give a kind or a name, as in --list searcher or --list mcts.")
    duplicates = registry.find_duplicates()
    for problem in filter(None, [registry.describe_load_errors().strip(), *duplicates]):
        show(problem)
    return EXIT_USAGE_ERROR if duplicates else EXIT_SUCCESS
