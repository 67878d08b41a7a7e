"""Where a report goes. It replaces an earlier report, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from dtr_jax.data.writing import staged, write_table
from dtr_jax.errors import InputError
from dtr_jax.paths import as_path
from dtr_jax.reports.charts import Chart

MARK = b'<meta name="generator" content="dtr-jax report">'
LIST = ".figures"  # Names the files that the last report wrote in its folder.


@dataclass(frozen=True)
class Destination:
    page: Path
    figures: Path | None

    @classmethod
    def claim(
        cls, page: str | PathLike[str], figures: str | PathLike[str] | None
    ) -> "Destination":
        """Refuses before any work is done."""
        if not isinstance(page, str | PathLike):
            raise InputError("give the page's path second, and the data as data=...")
        page = as_path(page)
        if page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{page}: end the name in .html")
        if page.exists() and not _is_report(page):
            raise InputError(
                f"{page} holds something other than a report; choose another file"
            )
        folder = None if figures is None else as_path(figures)
        if folder and folder.exists() and _holds_others(folder, page):
            raise InputError(
                f"{folder} holds something other than a report's figures; choose a new "
                "folder"
            )
        return cls(page, folder)

    def write(self, html: str, charts: Sequence[Chart]) -> None:
        with staged(self.page) as draft:
            draft.write_text(html, encoding="utf-8")
        if (folder := self.figures) is None:
            return
        for stale in _earlier_figures(folder):
            stale.unlink()
        names = [f"{c.name}.{kind}" for c in charts for kind in ("csv", "png", "pdf")]
        with staged(folder / LIST) as draft:
            draft.write_text("\n".join(names), encoding="utf-8")
        for chart in charts:
            write_table(chart.table, folder / f"{chart.name}.csv")
            for kind in ("png", "pdf"):
                with staged(folder / f"{chart.name}.{kind}") as draft:
                    draft.write_bytes(chart.image(kind))


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return not (top := file.read(200)) or MARK in top


def _holds_others(folder: Path, page: Path) -> bool:
    if not folder.is_dir():
        return True
    own = {path.resolve() for path in (*_earlier_figures(folder), page)}
    return any(p.resolve() not in own for p in folder.iterdir() if p.name[0] != ".")


def _earlier_figures(folder: Path) -> list[Path]:
    if not (folder / LIST).is_file():
        return []
    names = (folder / LIST).read_text(encoding="utf-8", errors="replace").split("\n")
    return [path for path in folder.iterdir() if path.name in names]
