"""Races yobu against llama-server, prints the table of docs/performance.md and draws its chart.

Run nothing else on the machine meanwhile. docs/performance.md says how to build the peer.
"""

import argparse
import json
import platform
import re
from pathlib import Path

import mix
import workloads
from contenders import peer_server

from yobu.evaluation.runs import attempt
from yobu.evaluation.targets import server_target

LABELS = {
    "cold": "cold: new tools each time",
    "warm": "warm: 16 fixed tools",
    "clients": "8 clients at once",
    "whole_process": "a whole process, second run",
    "extractions": "50 extractions at once",
    "gguf_cold": "GGUF engine, cold",
    "gguf_warm": "GGUF engine, warm",
    "plain_chat": "plain chat, against Q8_0",
    "tenth_turn": "the tenth turn",
    "python_share": "Python's share of a step",
}


def fastest_flash(options):
    """Flash attention helps the peer on some processors and halves its speed on others, so try both."""
    first, *cases = workloads.warm_cases(options)[:3]
    seconds = {}
    for flash in ("on", "off"):
        with peer_server(options, flash) as url:
            target = server_target(url, 512)
            seconds[flash] = [attempt(first, target).seconds, sum(attempt(case, target).seconds for case in cases)]
    print(f"The peer's seconds by flash attention, reading the tools and then warm: {seconds}", flush=True)
    return {"reading": min(seconds, key=lambda f: seconds[f][0]), "writing": min(seconds, key=lambda f: seconds[f][1])}


def processor():
    info = Path("/proc/cpuinfo")
    fields = (
        dict(re.findall(r"^(model name|cpu family|flags)\s*: (.*)", info.read_text(), re.M)) if info.exists() else {}
    )
    vnni = ", AVX-512 VNNI" if "avx512_vnni" in fields.get("flags", "") else ""
    return (
        f"{fields['model name']} (family {fields['cpu family']}{vnni})"
        if "model name" in fields
        else platform.machine()
    )


def draw(results, path):
    from matplotlib.figure import Figure

    ratios = {LABELS[name]: results[name]["ratio"] for name in LABELS if "ratio" in results.get(name, {})}
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(ratios), list(ratios.values()), color="#2f6f9f"), fmt="%.1fx", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"times as fast as llama-server\nSmolLM2-1.7B-Instruct on {results['processor']}")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="the llama-server program")
    parser.add_argument("--template", required=True, help="a chat template that shows the peer's model its tools")
    parser.add_argument("--q4", required=True, help="the model as a Q4_K_M GGUF")
    parser.add_argument("--q8", required=True, help="the model as a Q8_0 GGUF")
    parser.add_argument("--bfcl", required=True, type=Path, help="the folder bfcl_eval/data")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--split", choices=mix.SPLITS, default="held-out")
    parser.add_argument("--cases", type=int, default=30, help="of the cold workload")
    parser.add_argument("--only", nargs="*", choices=LABELS, default=list(LABELS))
    parser.add_argument("--out", type=Path, default=Path("race.json"), help="results are merged into this file")
    parser.add_argument("--chart", type=Path, default=Path("race.png"))
    options = parser.parse_args()

    results = json.loads(options.out.read_text()) if options.out.exists() else {}
    results["processor"] = processor()
    results["flash"] = results.get("flash") or fastest_flash(options)
    for name in options.only:
        options.flash = results["flash"]["reading" if name == "whole_process" else "writing"]
        results[name] = getattr(workloads, name)(options)
        options.out.write_text(json.dumps(results, indent=1))
        print(LABELS[name], results[name], flush=True)
    print(f"\n{results['processor']}\n")
    print("| Workload | Ratio | Seconds, yobu / peer | Right, yobu / peer |\n|---|---|---|---|")
    for name, label in LABELS.items():
        if "ratio" in (row := results.get(name, {})):
            right = "{} / {} of {}".format(*row["right"], row["cases"]) if "right" in row else ""
            print("| {} | {:.1f}x | {:.3g} / {:.3g} | {} |".format(label, row["ratio"], *row["seconds"], right))
    draw(results, options.chart)


if __name__ == "__main__":
    main()
