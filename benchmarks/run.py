"""`make bench`: time every job beside its peer, and write build/bench.json."""

import argparse
import json
import subprocess
import sys
import venv

from benchmarks import jobs, timing
from benchmarks.sides import ROOT, Side, time_sides

BUILD = ROOT / "build"
FIGURES = "seconds", "first_call_seconds", "peak_mib"


def peer_python(peer: str, device: str) -> str:
    """The interpreter of the peer's own environment, which is made if need be."""
    home = BUILD / "peers" / peer
    wanted = (ROOT / "benchmarks" / "peers" / f"{peer}.txt").read_text().split()
    if device == "cuda":
        wanted = [line.replace("jax==", "jax[cuda13]==") for line in wanted]
    python, installed = home / "bin" / "python", home / "installed.txt"
    if not installed.exists() or installed.read_text().split() != wanted:
        print(f"installing {peer}", file=sys.stderr)
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *wanted], check=True)
        installed.write_text("\n".join(wanted))
    return str(python)


def row_of(
    job: jobs.Job,
    ours: timing.Result,
    peak: timing.Result,
    peer: timing.Result | None = None,
) -> timing.Result:
    row = {"job": job.name, "size": job.size, "dtype": job.dtype, "target": job.target}
    row |= {name: ours[name] for name in FIGURES}
    gflops, most = ours["flops"] / ours["seconds"] / 1e9, 1 / peak["seconds"]
    row |= {"flops": ours["flops"], "peak_gflops": most, "share_of_peak": gflops / most}
    if peer is None:
        return row | {"peer": None, "peer_seconds": None}
    row |= {"peer": job.peer, "peer_dtype": job.peer_dtype}
    return row | {f"peer_{name}": peer[name] for name in (*FIGURES, "form", "forms")}


def cells(row: timing.Result) -> dict[str, str]:
    def both(figure: str, digits: int) -> str:
        names = [figure, f"peer_{figure}"] if row["peer"] else [figure]
        return " / ".join(f"{row[name]:.{digits}f}" for name in names)

    size = row["size"] + ("" if row["dtype"] == "float32" else f", {row['dtype']}")
    shown = {
        "Job": f"`{row['job']}`",
        "Size": size,
        "Ours, ms": f"{1e3 * row['seconds']:.4g}",
        "Share of peak": f"{row['share_of_peak']:.0%}",
        "Peak, GFLOP/s": f"{row['peak_gflops']:.0f}",
    }
    if row["peer"]:
        only = f"; {row['peer_dtype']} only" * (row["peer_dtype"] != row["dtype"])
        shown["Peer"] = f"{row['peer']} ({row['peer_form']}{only})"
        shown["Peer, ms"] = f"{1e3 * row['peer_seconds']:.4g}"
        ratio = row["peer_seconds"] / row["seconds"]
        shown["Ratio"], shown["Target"] = f"{ratio:.2f}x", f"{row['target']}x"
        share = row["share_of_peak"]
        shown["At the peak"] = f"{ratio / share:.1f}x" if share else ""
    return shown | {
        "First call, s": both("first_call_seconds", 1),
        "Peak MiB": both("peak_mib", 0),
    }


def markdown(rows: list[dict[str, str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    names = list(dict.fromkeys(job.name for job in jobs.JOBS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", action="append", choices=names, help="only this job")
    parser.add_argument("--size", choices=["small", "large"], help="only this size")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--peers",
        choices=["install", "here", "none"],
        default="install",
        help="give each an environment, find them in this one, or time ours alone",
    )
    args = parser.parse_args()

    chosen = [
        job
        for job in jobs.JOBS
        if job.name in (args.job or names)
        and args.device in job.devices
        and args.size in (None, "small" if job.small else "large")
    ]
    needs = {
        job: [
            Side(sys.executable, ours.module, ours, args.device)
            for ours in (job, jobs.PEAKS[job.dtype])
        ]
        for job in chosen
    }
    for job in chosen if args.peers != "none" else ():
        here = args.peers == "here"
        python = sys.executable if here else peer_python(job.peer, args.device)
        module = f"benchmarks.peers.run_{job.peer}"
        needs[job].append(Side(python, module, job.peer_job, args.device))
    sides = list(dict.fromkeys(side for pair in needs.values() for side in pair))
    timed = time_sides(sides, together=args.device == "cuda")
    rows = [
        row_of(job, *map(timed.get, needed))
        for job, needed in needs.items()
        if set(needed) <= timed.keys()
    ]
    BUILD.mkdir(exist_ok=True)
    (BUILD / "bench.json").write_text(json.dumps(rows, indent=2) + "\n")
    if rows:
        print(markdown(list(map(cells, rows))))
    if len(rows) < len(chosen):
        sys.exit("some jobs failed, and are left out")


if __name__ == "__main__":
    main()
