"""Formulas, parsed by formulaic and restricted so that they cannot run code.

formulaic evaluates the pieces of a formula as Python. Before it sees one, every column name is
swapped for a placeholder, so the only other names left are those of FUNCTIONS; the syntax tree of
each piece is then checked against a short list of what arithmetic needs.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace

from glmsim.distributions.parameters import MODELLED
from glmsim.errors import InputError, unknown
from glmsim.formula import operators
from glmsim.formula.arithmetic import ELEMENTWISE, is_comparison, is_stateless
from glmsim.formula.formula import (
    INTERCEPT,
    PLACEHOLDER,
    Formula,
    GroupTerm,
    SmoothTerm,
    placeholder,
    quoted,
)
from glmsim.formula.group_terms import split_groups

FUNCTIONS: tuple[str, ...] = (
    *ELEMENTWISE,
    "I",
    "C",
    "Treatment",
    "center",
    "scale",
    "poly",
    "bs",
    "ns",
    "s",
)
FUNCTIONS += ("offset", "trials")
MAX_LENGTH, MAX_BASIS = 4000, 50
QUOTE_HINT = "inside [ ] or { }, a value with a comma in it needs quotes"

_SPELLINGS = {"factor": "C", "as.factor": "C", "TRUE": "True", "FALSE": "False"}
_WORD = re.compile(r"""`([^`]+)`|('[^']*'|"[^"]*")|(?<![\w.])([^\W\d][\w.]*)(\s*\(|\s*=(?!=))?""")
_PIECE = re.compile(r"""(?:`[^`]*`|'[^']*'|"[^"]*"|[^;])+""")
_ARITHMETIC = (
    *(ast.Expression, ast.Load, ast.Name, ast.Call, ast.keyword, ast.Constant),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UnaryOp, ast.USub, ast.UAdd),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_OPTIONS = ("k", "df", "degree", "raw", "center", "scale", "reference", "by")


_DOT = re.compile(r"""(`[^`]*`|'[^']*'|"[^"]*")|(?<![\w.])\.(?![\w.])""")


def with_dot_as(text: str, columns: Sequence[str]) -> str:
    """With each lone . spelled out as these columns."""
    every = f"({' + '.join(map(quoted, columns)) or '1'})"
    return _DOT.sub(lambda found: found[1] or every, text)


def parse_formula(text: str, sort: bool = True) -> Formula:
    """With `sort`, the order of the terms makes no difference."""
    try:
        formula = _parse_all(text.strip(), sort)
        return _parse_all(formula.text, sort) if sort else formula  # now the columns are in order
    except InputError as error:
        raise InputError(f"formula {text[:200]!r}: {error}") from None


def _parse_all(text: str, sort: bool) -> Formula:
    if len(text) > MAX_LENGTH:
        raise InputError(f"it is longer than {MAX_LENGTH} characters")
    if with_dot_as(text, []) != text:
        raise InputError("list the columns by name; only check and init --from take a . for them")
    first, *rest = [piece for piece in _PIECE.findall(text) if piece.strip()] or [""]
    main, parts = _with_groups(first, sort), {}
    for piece in rest:
        name, tilde, right = (side.strip() for side in piece.partition("~"))
        if not tilde or name.lower() not in MODELLED:
            hint = "; a spread or shape is called phi" * (name in ("sigma", "shape", "disp"))
            raise InputError(f"after a ; comes {', '.join(MODELLED)}, as in y ~ x; phi ~ x{hint}")
        if (name := name.lower()) in parts:
            raise InputError(f"{name} has two formulas")
        parts[name] = _parse(f"{name} ~ {right}", sort)
    # A constant is what a parameter is without any formula.
    kept = tuple(parts[n] for n in MODELLED if n in parts and parts[n].text != f"{n} ~ 1")
    formula = replace(main, text="; ".join(f.text for f in (main, *kept)), parts=kept)
    if set(formula.outcome_columns) <= set(formula.predictors):
        raise InputError(f"the response {formula.response!r} is also a predictor")
    return formula


def _with_groups(text: str, sort: bool) -> Formula:
    rest, found = split_groups(text)
    main = _parse(rest, sort)
    groups = [
        GroupTerm(columns, _parse(f"effects ~ {effects}", sort)) for effects, columns in found
    ]
    seen: set[object] = set()
    for term in sorted(groups, key=lambda term: term.text):
        effects = term.effects
        if effects.smooths or effects.offsets:
            raise InputError(f"{term.text} cannot hold s() or offset()")
        if {*term.columns, *effects.own_predictors} & {main.response}:
            raise InputError(f"{term.text} holds the response")
        own = [
            *map(effects.readable, map(":".join, effects.terms)),
            *[INTERCEPT] * effects.intercept,
        ]
        for name in own:
            if (key := (frozenset(term.columns), name)) in seen:
                raise InputError(
                    f"{name} varies by {term.name} twice; write (0 + x | g) for a slope alone"
                )
            seen.add(key)
    if sort:
        groups.sort(
            key=lambda term: (len(term.columns), term.name, not term.effects.intercept, term.text)
        )
    return replace(
        main, text=" + ".join([main.text, *(t.text for t in groups)]), groups=tuple(groups)
    )


def _parse(text: str, sort: bool) -> Formula:
    columns: list[str] = []
    code = _WORD.sub(lambda word: _disguise(word, columns), text).replace("^", "**")
    if code.count("(") != code.count(")"):
        raise InputError(f"its brackets do not match ({QUOTE_HINT})")
    left, tilde, right = code.partition("~")
    if not tilde or "~" in right:
        raise InputError("it needs one ~, as in y ~ x + z1; put a ; before a formula for phi")
    outcome, trials = _left_side(left)

    def spell(term: tuple[str, ...]) -> str:
        return PLACEHOLDER.sub(lambda found: quoted(columns[int(found[1])]), ":".join(term))

    terms = _terms(right)
    intercept = ("1",) in terms
    checked = {factor: _checked(factor) for factor in {f for t in terms if t != ("1",) for f in t}}
    terms = [tuple(checked[factor] for factor in term) for term in terms if term != ("1",)]
    tests = {f for f in checked.values() if is_comparison(ast.parse(f, mode="eval").body)}
    operators.require_margins(terms, intercept, tests)
    if any(spell(term) == INTERCEPT for term in terms):
        raise InputError(
            f"a column called {INTERCEPT} would be taken for the intercept; write I({INTERCEPT})"
        )
    if sort:
        terms = [tuple(sorted(term, key=lambda factor: spell((factor,)))) for term in terms]
        terms.sort(key=lambda term: (len(term), spell(term)))
    smooths, offsets = (
        [term for term in terms if any(re.search(rf"\b{name}\(", factor) for factor in term)]
        for name in ("s", "(offset|trials)")
    )
    if len(terms) == len(offsets) and not intercept:
        raise InputError("it has no terms")
    left = spell((outcome,)) + (f" | trials({spell((trials,))})" if trials else "")
    return Formula(
        text=f"{left} ~ {' + '.join(map(spell, terms)) or '1'}{'' if intercept else ' - 1'}",
        response=columns[0],
        columns=tuple(columns),
        terms=tuple(term for term in terms if term not in smooths + offsets),
        smooths=tuple(_smooth(term, columns) for term in smooths),
        intercept=intercept,
        offsets=tuple(_argument("offset", ":".join(term)) for term in offsets),
        outcome=outcome,
        trials=trials,
    )


def _left_side(code: str) -> tuple[str, str | None]:
    outcome, bar, trials = (piece.strip() for piece in code.partition("|"))
    if not PLACEHOLDER.search(outcome):
        raise InputError("the left side must name the response")
    outcome = _checked(ast.unparse(_tree(outcome)))
    if not is_stateless(outcome):
        raise InputError(f"the left side may use only arithmetic and {', '.join(ELEMENTWISE)}")
    if not bar:
        return outcome, None
    trials = _argument("trials", trials)
    return outcome, trials if trials.isdigit() else _checked(trials)


def _argument(function: str, code: str) -> str:
    """What stands inside `offset()` or `trials()`."""
    if re.fullmatch(rf"{function}\([^,:]+\)", code):
        call = _tree(code).body
        is_call = isinstance(call, ast.Call) and call.args and isinstance(call.func, ast.Name)
        if is_call and is_stateless(inner := ast.unparse(call.args[0])):  # type: ignore[attr-defined]
            return inner
    raise InputError(
        "offset() and trials() stand alone and hold only arithmetic, as in "
        "k | trials(m) ~ x or y ~ x + offset(log(t))"
    )


def _tree(code: str) -> ast.Expression:
    try:
        return ast.parse(code, mode="eval")
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError("it cannot be read; check its operators and brackets") from None


def _disguise(word: re.Match[str], columns: list[str]) -> str:
    backticked, literal, name, suffix = word.groups()
    if literal:
        if not re.fullmatch(r"[\w .+-]*", literal[1:-1]) or PLACEHOLDER.search(literal):
            raise InputError(f"the text {literal} may hold only letters, digits, spaces and . + -")
        return literal
    spelling = _SPELLINGS.get(name, (name or "").removeprefix("np."))
    if suffix:
        kind, valid = ("function", FUNCTIONS) if "(" in suffix else ("option", _OPTIONS)
        if name == "cbind":
            raise InputError("write k successes out of m as k | trials(m) ~ x")
        if spelling not in valid:
            raise InputError(unknown(kind, name, valid))
        return spelling + suffix.strip()
    if spelling in ("True", "False"):
        return spelling
    name = backticked or name
    if name not in columns:
        columns.append(name)
    return placeholder(columns.index(name))


def _terms(right: str) -> list[tuple[str, ...]]:
    import formulaic  # slow to import, and workers are sent formulas ready parsed

    if re.search(r"[|\[\]`%@;#\\]|(?<!\d)\.(?!\d)", re.sub(r"'.*?'|\".*?\"", "", right)):
        raise InputError(
            "indexing and %in% are not supported, and only the first formula takes (1 | g)"
        )
    try:
        if tree := formulaic.parser.DefaultFormulaParser(include_intercept=False).get_ast(right):
            operators.count_terms(tree)
        parsed = formulaic.SimpleFormula.from_spec(right)
        if len(parsed) > operators.MAX_TERMS:
            raise operators.too_many()
        return [tuple(factor.expr for factor in term.factors) for term in parsed]
    except (formulaic.errors.FormulaicError, SyntaxError, RecursionError, MemoryError):
        raise InputError("it cannot be read; check its operators and brackets") from None


def _checked(factor: str) -> str:
    tree = _tree(factor)
    labels = {
        id(child)
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.Call | ast.keyword)
        for child in ast.iter_child_nodes(node)
    }
    for node in ast.walk(tree):
        if not isinstance(node, _ARITHMETIC) or _is_unsafe(node, labels):
            raise InputError("it may hold only arithmetic on columns and the listed functions")
    if not PLACEHOLDER.search(factor):
        raise InputError(f"the term {factor} uses no column")
    is_bare = isinstance(tree.body, ast.Name | ast.Call)
    return factor if is_bare else f"I({factor})"


def _is_unsafe(node: ast.AST, labels: set[int]) -> bool:
    if isinstance(node, ast.Name):
        return node.id not in FUNCTIONS and not PLACEHOLDER.fullmatch(node.id)
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str | bytes) and id(node) not in labels
    if isinstance(node, ast.Compare):
        return len(node.ops) > 1  # R has no a < b < c
    if isinstance(node, ast.Call):
        if not isinstance(node.func, ast.Name) or node.func.id not in FUNCTIONS:
            return True
        if node.func.id in ("poly", "bs", "ns", "s"):
            named = (k for k in node.keywords if (node.func.id, k.arg) != ("s", "by"))
            sizes = [*node.args[1:], *(keyword.value for keyword in named)]
            return not all(
                isinstance(size, ast.Constant)
                and isinstance(size.value, int)
                and size.value <= MAX_BASIS
                for size in sizes
            )
        # NumPy takes a second argument as the place to write its result.
        return node.func.id in (*ELEMENTWISE, "I") and len(node.args) + len(node.keywords) != 1
    return False


def _smooth(term: tuple[str, ...], columns: list[str]) -> SmoothTerm:
    found = re.fullmatch(r"s\(([^,:]+)((?:, k=\d+|, by=_v\d+_)*)\)", ":".join(term))
    options = dict(re.findall(r"(\w+)=(\w+)", found[2])) if found else {}
    if not (
        found
        and is_stateless(found[1])
        and PLACEHOLDER.search(found[1])
        and int(options.get("k", 10)) >= 3
    ):
        raise InputError(
            "a smooth stands alone, as s(x), s(log(x), k=20) or s(x, by=g), with k of 3 or more"
        )
    column, *by = (
        columns[int(PLACEHOLDER.findall(code)[0])] for code in (found[1], options.get("by")) if code
    )
    code = "" if PLACEHOLDER.fullmatch(found[1]) else found[1]
    return SmoothTerm(column, int(options.get("k", 10)), code, *by)
