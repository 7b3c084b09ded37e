"""What a cluster allows, and a profile completed to suit it."""

import getpass
import os
import re

from glmsim.cluster import slurm
from glmsim.cluster.profile import Profile, minutes
from glmsim.errors import GlmsimError, InputError

_DEFAULT_MINUTES = 60
_DEFAULT_ARRAY_SIZE = 1001


def clusters(profile: Profile) -> list[str | None]:
    """Those to choose from, where None is this machine's own."""
    stated = (
        profile.sbatch.get("clusters")
        or os.environ.get("SBATCH_CLUSTERS")
        or os.environ.get("SLURM_CLUSTERS")
    )
    if stated == "all" and slurm.is_available():
        return [*slurm.call("sacctmgr", "-nP", "show", "clusters", "format=cluster").split()]
    if stated and not re.fullmatch(r"[\w.-]+(,[\w.-]+)*", stated):
        raise InputError(f"{stated!r} is not a list of clusters, such as first,second")
    return [*stated.split(",")] if stated else [None]


def completed(profile: Profile, cluster: str | None) -> Profile:
    """With its time and array size filled in. Without Slurm, by Slurm's defaults."""
    # Sites often set these three for their users; the other SBATCH_ variables are hidden.
    site = {key: os.environ.get(f"SBATCH_{key.upper()}") for key in ("partition", "account", "qos")}
    profile = profile.model_copy(
        update={k: v for k, v in site.items() if v and not getattr(profile, k)}
    )
    limits, size = [], _DEFAULT_ARRAY_SIZE
    if slurm.is_available():
        limits, size = _time_limits(cluster, profile.partition), _array_size(cluster)
    # A job that names several partitions starts in any one that allows it.
    longest = max(limits, default=float("inf"))
    if profile.time and profile.time > longest and not _overrides_partitions(profile, cluster):
        raise InputError(
            f"the profile's time is {profile.time} minutes, but the partition allows {longest}; "
            "Slurm would keep the jobs waiting for ever"
        )
    changes = {
        "time": profile.time or min([_DEFAULT_MINUTES, *limits]),
        "max_array_size": min(size, profile.max_array_size or size),
        "sbatch": profile.sbatch | ({"clusters": cluster} if cluster else {}),
    }
    return profile.model_copy(update=changes)


def _array_size(cluster: str | None) -> int:
    config = slurm.call("scontrol", "show", "config", cluster=cluster)
    sizes = re.findall(r"(?:^MaxArraySize\s*|\bmax_array_tasks)=\s*(\d+)", config, re.M | re.I)
    return max(min(map(int, sizes), default=_DEFAULT_ARRAY_SIZE), 1)  # 0 turns arrays off


def _time_limits(cluster: str | None, partition: str | None) -> list[float]:
    """In minutes, for each named partition or the default one."""
    rows = slurm.table(slurm.call("sinfo", "-ah", "-o", "%P|%l", cluster=cluster))
    limits = {name.removesuffix("*"): limit for name, limit in rows}
    names = partition.split(",") if partition else [n[:-1] for n, _ in rows if n.endswith("*")]
    for name in names:
        if name not in limits:
            raise InputError(
                f"there is no partition {name!r}; {cluster or 'this cluster'} has "
                f"{', '.join(limits)}"
            )
    return [minutes(limits[n]) if limits[n][0].isdigit() else float("inf") for n in names]


def _overrides_partitions(profile: Profile, cluster: str | None) -> bool:
    """Whether the job's QOS lets it run past its partition's time limit."""

    def accounts(*query: str) -> list[list[str]]:
        return slurm.table(slurm.call("sacctmgr", "-nP", "show", *query, timeout=20))

    try:
        lifting = {
            q for q, flags in accounts("qos", "format=name,flags") if "PartitionTime" in flags
        }
        if profile.qos or not lifting:
            return profile.qos in lifting
        where = {"user": getpass.getuser(), "account": profile.account, "cluster": cluster}
        terms = (f"{key}={value}" for key, value in where.items() if value)
        own = accounts("associations", *terms, "format=defaultqos,qos")
    except (GlmsimError, FileNotFoundError):  # no accounts, so no QOS
        return False
    # Without a default, Slurm takes the only QOS that is allowed, or else "normal".
    return any(
        (default or ("normal" if "," in allowed else allowed)) in lifting
        for default, allowed in own
    )
