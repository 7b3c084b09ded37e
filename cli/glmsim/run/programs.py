"""What a study needs before any fit: its compiled programs, and leave to run its Python."""

from pathlib import Path

from glmsim.design.design import Design
from glmsim.engines.stan import program
from glmsim.engines.stan.program import Program


def require_allowed(design: Design) -> None:
    for code in (code for code in design.codes.values() if code.function):
        code.require_allowed()


def prepare(design: Design) -> Program:
    require_allowed(design)
    texts = {m.code.digest: m.code.text for m in design.methods.values() if m.is_stan}
    own = {digest: program.ensure("own", text, tuned=False) for digest, text in texts.items()}
    # With only Python estimators there is no need for CmdStan.
    main = (
        program.for_models(design.glms.values())
        if design.glms
        else next(iter(own.values()), Program(Path("/"), "none"))
    )
    return Program(main.executable, main.cmdstan_version, {k: p.executable for k, p in own.items()})
