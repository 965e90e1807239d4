"""`yobu eval`."""

import hashlib
import io
import re
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from yobu.cli.options import ModelOptions
from yobu.cli.terminal import note
from yobu.printable import json_line, printable
from yobu.resumable import locked
from yobu.texts import read_argument


def eval(
    model: str,
    /,
    *cases: Path,
    tools: tuple[Path, ...] = (),
    output: Path | None = None,
    against: Path | None = None,
    max_tokens: int = 512,
    withhold: bool = True,
    served_model: str = "default",
    api_key: Annotated[str | None, Parameter(env_var="YOBU_EVAL_KEY")] = None,
    json: Annotated[bool, Parameter(negative=())] = False,
    loading: ModelOptions = ModelOptions(),  # noqa: B008 - it is frozen
) -> int:
    """Measure how often a model calls the right tool with the right arguments.

    Args:
        model: A model, or the URL of any OpenAI-compatible server, which is measured as it is.
        cases: JSON Lines files of cases, or BFCL's files.
        tools: A Python file of tools, for cases that list none. They are never run.
        output: Where each case's result is kept. A run resumes from it; delete it to start again.
        against: The results of another run, to compare with case by case.
        max_tokens: The most tokens in one reply.
        withhold: Let yobu hold back calls that look needless or have invented values.
        served_model: The model's name at the URL.
        api_key: The key for the URL.
        json: Print the report as JSON.
    """
    from yobu.evaluation import report, runs, targets
    from yobu.evaluation.cases import read_cases
    from yobu.progress import track
    from yobu.tools.files import load_tools
    from yobu.tools.fingerprints import first_spec

    with redirect_stdout(sys.stderr):  # a file of tools may print
        loaded = [tool for path in tools for tool in load_tools(path)]
        listed = read_cases(cases, [tool.spec for tool in loaded])
    first_specs = {repr(tool.spec): first_spec(tool) for tool in loaded}
    baseline = runs.read_results(against) if against else None
    settings = {key: value for key, value in vars(loading).items() if value != getattr(ModelOptions(), key)}
    settings.pop("upstream_key", None)
    settings |= {} if withhold else {"withhold": False}
    label = (
        f"{model} (model={served_model}, max_tokens={max_tokens}{''.join(f', {k}={v}' for k, v in settings.items())})"
    )
    digest = hashlib.sha256(label.encode()).hexdigest()[:6]
    output = output or Path(f"{cases[0].stem}.{re.sub(r'[^A-Za-z0-9.]+', '-', model)[-40:]}-{digest}.results.jsonl")
    with locked(output), ExitStack() as stack:
        if re.match("https?://", model, re.IGNORECASE):
            key = api_key and read_argument(api_key, "--api-key")
            target = targets.server_target(model, max_tokens, served_model, key, withhold)
        else:
            target = targets.model_target(stack.enter_context(loading.load(model)), max_tokens, withhold)
        note(f"Results are kept in {output}")
        results = list(track(runs.run(listed, target, label, output, first_specs), "Cases", len(listed)))
    figures = report.summarise(results) | ({"against": report.compare(results, baseline)} if baseline else {})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as the other commands write, whatever the locale
    print(json_line(figures) if json else printable("\n".join(_lines(figures))))
    if failed := [result for result in results if result.error]:
        note(f"{failed[0].id}: {failed[0].error}", "red")
        note(f"{len(failed):,} of {len(results):,} cases got no reply. Run this again to retry them.", "red")
    return 1 if failed else 0


def _lines(figures: dict[str, Any]) -> list[str]:
    rows = [*figures["categories"].items(), ("all", figures["all"])]
    width = max(len(name) for name, _ in [("category", None), *rows])
    lines = [f"{'category':{width}}  cases  right  95% interval  median s   p90 s"]
    for name, row in rows:
        interval = "{:.0%} to {:.0%}".format(*row["interval"])
        accuracy = f"{row['cases']:5} {row['right'] / row['cases']:6.1%} {interval:>13}"
        lines.append(f"{name:{width}}  {accuracy} {row['median_seconds']:9.2f} {row['p90_seconds']:7.2f}")
    failures = ", ".join(f"{count} {kind}" for kind, count in figures["failures"].items())
    lines += ["", f"Failures: {failures or 'none'}", f"Invalid calls: {figures['invalid_calls']}"]
    if withheld := figures["withheld"]:
        lines.append(f"Withheld calls: {len(withheld)}, of which {sum(call['right'] for call in withheld)} were right")
        lines += [f"  {call['id']}: {call['name']}{' (right)' * call['right']}. {call['reason']}" for call in withheld]
    if figures["confidence_auroc"] is not None:
        lines.append(f"Confidence, right against wrong calls: AUROC {figures['confidence_auroc']:.2f}")
    if against := figures.get("against"):
        changes = f"{len(against['gained'])} gained, {len(against['lost'])} lost"
        lines += ["", f"Against the other run, on {against['cases']} cases: {changes} (p = {against['p_value']:.3f})"]
        lines += [f"  + {id_} (was: {kind})" for id_, kind in against["gained"].items()]
        lines += [f"  - {id_} (now: {kind})" for id_, kind in against["lost"].items()]
    return lines
