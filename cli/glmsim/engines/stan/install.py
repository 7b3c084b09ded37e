"""Install conda-forge's CmdStan and its compiler, with no conda needed."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from glmsim.errors import GlmsimError

_SPEC, _CHANNEL = "cmdstan>=2.37,<3", "conda-forge"
# In seconds: for the list of packages, which is small, and for downloading them all.
SOLVE_SECONDS, _DOWNLOAD_SECONDS = 120.0, 3600.0


def install(prefix: Path, cache: Path) -> None:
    import rattler

    async def solve_and_link() -> None:
        client = rattler.Client.from_config(rattler.Config.load_from_default_locations("pixi"))
        solving = rattler.solve(
            [channel()],
            [_SPEC],
            gateway=rattler.Gateway(cache_dir=cache, client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        records = await asyncio.wait_for(solving, SOLVE_SECONDS)
        linking = rattler.install(
            records, prefix, cache_dir=cache, client=client, show_progress=False
        )
        await asyncio.wait_for(linking, _DOWNLOAD_SECONDS)

    # In a thread of its own, because a notebook's already runs an event loop.
    pool = ThreadPoolExecutor(1)
    try:
        pool.submit(lambda: asyncio.run(solve_and_link())).result()
    except Exception as error:  # rattler's errors share no base class
        cause = "there was no answer in time" if isinstance(error, TimeoutError) else error
        raise GlmsimError(
            f"could not install CmdStan from {_CHANNEL}: {cause}\nCheck your proxy, or name your "
            "site's mirror in .condarc or CONDA_CHANNEL_ALIAS. Or run glmsim setup on a machine "
            "with internet access, or set CMDSTAN to a CmdStan of version 2.37 or later."
        ) from error
    finally:
        pool.shutdown(wait=False)
    (prefix / "complete").touch()


def channel() -> str:
    """conda-forge, or the mirror of it that conda's settings name. Later files win, as in conda."""
    roots = [os.environ.get(name) for name in ("CONDA_ROOT", "MAMBA_ROOT_PREFIX", "CONDA_PREFIX")]
    system, own = (
        [Path(root) / ".condarc" for root in part if root] for part in (roots[:2], roots[2:])
    )
    home = [
        Path.home() / name for name in (".config/conda/.condarc", ".conda/.condarc", ".condarc")
    ]
    paths = [Path("/etc/conda/.condarc"), Path("/etc/conda/condarc"), *system, *home, *own]
    paths += [Path.home() / ".mambarc", Path(os.environ.get("CONDARC", ""))]
    settings: dict[str, Any] = {}
    for path in filter(Path.is_file, paths):
        settings |= YAML(typ="safe").load(path) or {}
    if mirrors := (settings.get("mirrored_channels") or {}).get(_CHANNEL):
        return str(mirrors[0])
    base = (
        (settings.get("custom_channels") or {}).get(_CHANNEL)
        or os.environ.get("CONDA_CHANNEL_ALIAS")
        or settings.get("channel_alias")
    )
    listed = [c for c in settings.get("channels") or [] if c.rstrip("/").endswith(f"/{_CHANNEL}")]
    return f"{base.rstrip('/')}/{_CHANNEL}" if base else [*listed, _CHANNEL][0]
