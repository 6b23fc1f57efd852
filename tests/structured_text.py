"""Runs the few constructs of Structured Text that plc/SorterLink.st uses, by turning each line into Python.

It is no compiler: it checks no types. It does wrap every stored value to its declared width, and refuses an index
that is out of bounds.
"""

import copy
import re
from types import SimpleNamespace

WRAPS = {
    "BOOL": bool,
    "LREAL": float,
    "WORD": lambda value: int(value) % 2**16,
    "DWORD": lambda value: int(value) % 2**32,
    "UDINT": lambda value: int(value) % 2**32,
    "DINT": lambda value: (int(value) + 2**31) % 2**32 - 2**31,
}
BUILT_IN = {"MAX": max, "MIN": min, "ABS": abs, "TRUE": True, "FALSE": False}
BUILT_IN |= {"SEL": lambda which, no, yes: yes if which else no, "SHL": int.__lshift__, "SHR": int.__rshift__}
BUILT_IN |= {f"{old}_TO_{new}": wrap for old in WRAPS for new, wrap in WRAPS.items()}
DECLARATION = re.compile(r"(\w+) : (?:ARRAY\[(\d+)\.\.(\d+)\] OF )?(\w+)(?: := (.+))?;")


def expression(text, is_condition):
    text = re.sub(r"16#(\w+)", r"0x\1", text).replace("DWORD#", "")
    # AND and OR work on bits in a word, and inside the brackets of `(... ) <> 0`. Elsewhere they join conditions.
    text = re.sub(r"\((\w+) (AND|OR) (\w+)\) <>", lambda m: f"({m[1]} {'&' if m[2] == 'AND' else '|'} {m[3]}) <>", text)
    words = {"AND": "and", "OR": "or"} if is_condition else {"AND": "&", "OR": "|"}
    text = re.sub(r"\b[A-Z]+\b", lambda m: (words | {"NOT": "not", "XOR": "^", "MOD": "%"}).get(m[0], m[0]), text)
    return text.replace(" = ", " == ").replace("<>", "!=").replace(" / ", " / " if "REAL" in text else " // ")


def python(lines, types):
    out, depth = [], 0
    for line in lines:
        depth -= line.startswith(("END_", "ELS"))
        if match := re.fullmatch(r"(ELS)?IF (.+) THEN", line):
            code = f"{'el' * bool(match[1])}if {expression(match[2], True)}:"
        elif match := re.fullmatch(r"WHILE (.+) DO", line):
            code = f"while {expression(match[1], True)}:"
        elif match := re.fullmatch(r"FOR (\w+) := (.+) TO (.+?)(?: BY (-1))? DO", line):
            code = f"for {match[1]} in range({match[2]}, {match[3]} + {match[4] or 1}, {match[4] or 1}):"
        elif match := re.fullmatch(r"(.+?) := (.+);", line):
            kind = types[re.sub(r"\[.*\]", "", match[1]).split(".")[-1]]
            code = f"{expression(match[1], False)} = wrap_{kind}({expression(match[2], 'WORD' not in kind + match[2])})"
        else:
            code = {"ELSE": "else:", "EXIT;": "break", "END_IF;": "", "END_WHILE;": "", "END_FOR;": ""}[line]
        out.append("    " * depth + code)
        depth += code.endswith(":")
    return compile("\n".join(out), "SorterLink.st", "exec")


class Array(dict):
    def __setitem__(self, index, value):
        self[index]  # an index that is out of bounds raises KeyError
        super().__setitem__(index, value)


class InterpretedBlock:
    def __init__(self, path):
        self._variables, self.scan = load(path)

    def __getitem__(self, name):
        value = self._variables[name]
        return list(value.values()) if isinstance(value, Array) else value

    def __setitem__(self, name, value):
        old = self._variables[name]
        self._variables[name] = Array(zip(old, value, strict=True)) if isinstance(old, Array) else value


def load(path):
    """The function block's variables, and a function that runs one scan on them."""
    source = re.sub(r"\(\*.*?\*\)", "", path.read_text(), flags=re.DOTALL)
    names = BUILT_IN | {f"wrap_{kind}": wrap for kind, wrap in WRAPS.items()}
    fields, makers = {}, dict(WRAPS)

    def value(low, high, kind, initial):
        if low:
            return Array({index: makers[kind](0) for index in range(int(low), int(high) + 1)})
        return makers[kind](eval(expression(initial or "0", False)))

    for name, body in re.findall(r"TYPE (\w+) :(.*?)END_TYPE", source, re.DOTALL):
        fields |= {field[0]: field[3] for field in DECLARATION.findall(body)}
        makers[name] = lambda _, fields=fields: SimpleNamespace(
            **{field: WRAPS[kind](0) for field, kind in fields.items()}
        )
        names[f"wrap_{name}"] = copy.copy
    for block, name, kind, text in re.findall(
        r"^FUNCTION(_BLOCK)? (\w+)(?: : (\w+))?(.*?)^END_FUNCTION", source, re.S | re.M
    ):
        head, _, body = text.rpartition("END_VAR")
        declared = DECLARATION.findall(head)
        types = fields | {each[0]: each[3] for each in declared} | {name: kind}
        code = python([line.strip() for line in body.splitlines() if line.strip()], types)
        if block:
            variables = names | {each[0]: value(*each[1:]) for each in declared}
            return variables, lambda: exec(code, variables)  # noqa: B023 - it returns at once

        def function(*arguments, code=code, name=name, declared=declared):
            own = dict(zip((each[0] for each in declared), arguments, strict=True))
            exec(code, names, own)
            return own[name]

        names[name] = function
    raise AssertionError("no function block")
