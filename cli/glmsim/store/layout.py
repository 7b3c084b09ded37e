"""The files of a study, and the guards that keep them and the user's own apart."""

import re
from pathlib import Path

from glmsim.errors import InputError

RECORD, SHARDS, JOBS, LOCK = "study.json", "shards", "slurm", ".lock"
RESULTS, EXCLUDED, ESTIMATES = "results.parquet", "excluded.parquet", "estimates.parquet"
PAGE, ASSETS, ASSET_INDEX = "report.html", "report", ".written"
_OWN = (RECORD, SHARDS, JOBS, LOCK, RESULTS, EXCLUDED, ESTIMATES, PAGE)


def listing(folder: Path) -> list[Path]:
    """Unlike a glob, this does not take an unreadable folder for an empty one."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except FileNotFoundError:
        return []


def is_shard(path: Path) -> bool:
    """Whether glmsim gave the file this name."""
    return bool(re.fullmatch(r"shard-\d{4,}-[0-9a-f]{12}\.(parquet|damaged)", path.name))


def require_free(folder: Path) -> None:
    """Refuse a folder without a record where a study would meet files that are not glmsim's."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; a study needs a folder")
    require_not_own(folder)
    taken = [path for path in listing(folder) if path.name in (*_OWN, ASSETS)]
    shards, jobs = (listing(p) if p.is_dir() else [p] for p in (folder / SHARDS, folder / JOBS))
    if any(map(is_shard, shards)) or any(path.name.startswith("glmsim-") for path in jobs):
        return  # a study that has lost its record
    for path in (path for path in taken if not path.is_dir() or listing(path)):
        raise InputError(
            f"{folder} is not a study, and its {path.name} is not glmsim's to write; "
            "choose another folder"
        )


def require_not_own(*outputs: Path) -> None:
    """Refuse to write where any study keeps a file of its own."""
    for output in outputs:
        path = output.resolve()
        for folder in path.parents:
            first, *rest = (part.casefold() for part in path.relative_to(folder).parts)
            is_own = first in _OWN or (first == ASSETS and path.name in written_assets(path.parent))
            if (is_own or (first == ASSETS and not rest)) and is_study(folder):
                raise InputError(f"{output} belongs to the study in {folder}; choose another name")


def is_study(folder: Path) -> bool:
    shards = folder / SHARDS
    return (folder / RECORD).is_file() or (shards.is_dir() and any(map(is_shard, listing(shards))))


def written_assets(assets: Path) -> list[str]:
    """The files that the last page put there."""
    index = assets / ASSET_INDEX
    return index.read_text(errors="replace").split() if index.is_file() else []
