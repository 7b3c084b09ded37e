"""Formulas, parsed by formulaic and restricted so that they cannot run code.

formulaic evaluates the pieces of a formula as Python. Before it sees one, every column name is
swapped for a placeholder, so the only other names left are those of FUNCTIONS; the syntax tree of
each piece is then checked against a short list of what arithmetic needs.
"""

import ast
import re
from dataclasses import dataclass

from glmsim.errors import InputError, unknown
from glmsim.model import operators
from glmsim.model.arithmetic import ELEMENTWISE, is_comparison
from glmsim.model.priors import INTERCEPT

FUNCTIONS = (*ELEMENTWISE, "I", "C", "Treatment", "center", "scale", "poly", "bs", "s")
MAX_LENGTH, MAX_BASIS = 4000, 50
QUOTE_HINT = "inside [ ] or { }, a value with a comma in it needs quotes"

_SPELLINGS = {"factor": "C", "as.factor": "C", "TRUE": "True", "FALSE": "False"}
_WORD = re.compile(r"""`([^`]+)`|('[^']*'|"[^"]*")|(?<![\w.])([^\W\d][\w.]*)(\s*\(|\s*=(?!=))?""")
_PLACEHOLDER = re.compile(r"_v(\d+)_")
_ARITHMETIC = (
    *(ast.Expression, ast.Load, ast.Name, ast.Call, ast.keyword, ast.Constant),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UnaryOp, ast.USub, ast.UAdd),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_OPTIONS = ("k", "df", "degree", "raw", "center", "scale", "reference")


@dataclass(frozen=True)
class Formula:
    text: str  # one spelling for all that mean the same
    response: str
    columns: tuple[str, ...]  # column i is `_v{i}_` in `terms`
    terms: tuple[tuple[str, ...], ...]  # each a product of factors
    smooths: tuple[tuple[str, int], ...]  # column and basis size
    intercept: bool

    @property
    def predictors(self) -> list[str]:
        used = {name for term in self.terms for name in self.columns_in(term)}
        used.update(name for name, _ in self.smooths)
        return [name for name in self.columns if name in used]

    @property
    def categorical(self) -> list[str]:
        """The columns that the formula wraps in C()."""
        code = " ".join(factor for term in self.terms for factor in term)
        return [self.columns[int(index)] for index in re.findall(r"\bC\(_v(\d+)_", code)]

    def columns_in(self, term: tuple[str, ...]) -> list[str]:
        return [self.columns[int(index)] for index in _PLACEHOLDER.findall(" ".join(term))]

    def is_column(self, factor: str) -> bool:
        return bool(_PLACEHOLDER.fullmatch(factor))

    def readable(self, code: str) -> str:
        return _PLACEHOLDER.sub(lambda found: self.columns[int(found[1])], code)


def placeholder(index: int) -> str:
    return f"_v{index}_"


def quoted(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def parse_formula(text: str, sort: bool = True) -> Formula:
    """With `sort`, the order of the terms makes no difference."""
    try:
        formula = _parse(text.strip(), sort)
        return _parse(formula.text, sort) if sort else formula  # now the columns are in order too
    except InputError as error:
        raise InputError(f"formula {text[:200]!r}: {error}") from None


def _parse(text: str, sort: bool) -> Formula:
    if len(text) > MAX_LENGTH:
        raise InputError(f"it is longer than {MAX_LENGTH} characters")
    columns: list[str] = []
    code = _WORD.sub(lambda word: _disguise(word, columns), text).replace("^", "**")
    if code.count("(") != code.count(")"):
        raise InputError(f"its brackets do not match ({QUOTE_HINT})")
    left, tilde, right = code.partition("~")
    if not tilde or "~" in right:
        raise InputError("it needs one ~, as in y ~ x + z1")
    if left.strip() != placeholder(0):
        raise InputError(
            "the left side must be one column; to model log(y), use transformed_normal:log"
        )
    if placeholder(0) in right:
        raise InputError(f"the response {columns[0]!r} is also a predictor")

    def spell(term: tuple[str, ...]) -> str:
        return _PLACEHOLDER.sub(lambda found: quoted(columns[int(found[1])]), ":".join(term))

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
    if not terms and not intercept:
        raise InputError("it has no terms")
    spelled = " + ".join(map(spell, terms)) or "1"
    smooths = [term for term in terms if any(re.search(r"\bs\(", factor) for factor in term)]
    return Formula(
        text=f"{quoted(columns[0])} ~ {spelled}{'' if intercept else ' - 1'}",
        response=columns[0],
        columns=tuple(columns),
        terms=tuple(term for term in terms if term not in smooths),
        smooths=tuple(_smooth(term, columns) for term in smooths),
        intercept=intercept,
    )


def _disguise(word: re.Match[str], columns: list[str]) -> str:
    backticked, literal, name, suffix = word.groups()
    if literal:
        if not re.fullmatch(r"[\w .+-]*", literal[1:-1]) or _PLACEHOLDER.search(literal):
            raise InputError(f"the text {literal} may hold only letters, digits, spaces and . + -")
        return literal
    spelling = _SPELLINGS.get(name, (name or "").removeprefix("np."))
    if suffix:
        kind, valid = ("function", FUNCTIONS) if "(" in suffix else ("option", _OPTIONS)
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
        raise InputError("list the columns by name; random effects and indexing are not supported")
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
    try:
        tree = ast.parse(factor, mode="eval")
    except SyntaxError:
        raise InputError("it cannot be read; check its operators and brackets") from None
    labels = {
        id(child)
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.Call | ast.keyword)
        for child in ast.iter_child_nodes(node)
    }
    for node in ast.walk(tree):
        if not isinstance(node, _ARITHMETIC) or _is_unsafe(node, labels):
            raise InputError("it may hold only arithmetic on columns and the listed functions")
    if not _PLACEHOLDER.search(factor):
        raise InputError(f"the term {factor} uses no column")
    is_bare = isinstance(tree.body, ast.Name | ast.Call)
    return factor if is_bare else f"I({factor})"


def _is_unsafe(node: ast.AST, labels: set[int]) -> bool:
    if isinstance(node, ast.Name):
        return node.id not in FUNCTIONS and not _PLACEHOLDER.fullmatch(node.id)
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str | bytes) and id(node) not in labels
    if isinstance(node, ast.Compare):
        return len(node.ops) > 1  # R has no a < b < c
    if isinstance(node, ast.Call):
        if not isinstance(node.func, ast.Name) or node.func.id not in FUNCTIONS:
            return True
        if node.func.id in ("poly", "bs", "s"):
            sizes = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
            return not all(
                isinstance(size, ast.Constant)
                and isinstance(size.value, int)
                and size.value <= MAX_BASIS
                for size in sizes
            )
        # NumPy takes a second argument as the place to write its result.
        return node.func.id in ELEMENTWISE and len(node.args) + len(node.keywords) != 1
    return False


def _smooth(term: tuple[str, ...], columns: list[str]) -> tuple[str, int]:
    found = re.fullmatch(r"s\(_v(\d+)_(?:, k=(\d+))?\)", ":".join(term))
    if not found or int(found[2] or 10) < 3:
        raise InputError("a smooth stands alone, as s(x) or s(x, k=20), with k of 3 or more")
    return columns[int(found[1])], int(found[2] or 10)
