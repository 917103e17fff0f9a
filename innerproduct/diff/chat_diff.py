"""Two chat templates. Other text is the same template only if renders that take every branch of both agree."""

import difflib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jinja2
from jinja2 import meta, nodes

from innerproduct.base.errors import describe
from innerproduct.diff.verdict import Finding, Severity
from innerproduct.formats.transformers_compat import compile_chat_template
from innerproduct.results.stored_comparison import OtherChat

USER, AGAIN = {"role": "user", "content": "What is 2 + 2?"}, {"role": "user", "content": "And 3 + 3?"}
SYSTEM, ANSWER = {"role": "system", "content": "Be brief."}, {"role": "assistant", "content": "It is 4."}
NUMBERS = {"type": "object", "properties": {"x": {"type": "integer", "description": "A term"}}, "required": ["x"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Sums.", "parameters": NUMBERS}} for name in "fg"
]
CALL = {"id": "call00001", "type": "function", "function": {"name": "f", "arguments": {"x": 2}}}
RESULT = {"role": "tool", "name": "f", "tool_call_id": "call00001", "content": "4"}
CHATS = [
    [USER],
    [SYSTEM, USER, ANSWER, AGAIN],
    [USER, ANSWER, USER],
    [SYSTEM, USER, ANSWER],
    [USER, ANSWER | {"content": "", "tool_calls": [CALL]}, RESULT, ANSWER, AGAIN],
    [SYSTEM, USER, ANSWER | {"tool_calls": [CALL, CALL]}, RESULT, RESULT],
    [USER, ANSWER | {"content": "<think>\nAdd.\n</think>\n\nIt is 4."}, AGAIN, ANSWER | {"reasoning_content": "Add."}],
    [SYSTEM | {"content": ""}, USER | {"content": " Two\n\nlines \n"}, ANSWER | {"content": "\n Spaced. "}],
    [USER | {"content": [{"type": "text", "text": "What is this?"}, {"type": "image"}]}],
    [USER, AGAIN, SYSTEM, {"role": "narrator", "content": "Later."}],
    [ANSWER],
]
DOCUMENTS = [{"title": "Sums", "text": "2 + 2 is 4."}]
Variables = dict[str, Any]


@dataclass(frozen=True)
class ChatDiff:
    findings: list[Finding]
    example: OtherChat | None = None  # a chat that is rendered another way


class Template:
    """It notes which way each of its conditions went."""

    def __init__(self, text: str, tokens: dict[str, str]) -> None:
        self.tokens, self.untaken, self.switches = tokens, set[tuple[int, bool]](), set[str]()
        environment = compile_chat_template("").environment  # transformers' own sandbox, filters and functions
        try:
            self.tree, tree = environment.parse(text), environment.parse(text)
            self.switches = meta.find_undeclared_variables(tree) - {"messages", *tokens, *environment.globals}
            for number, node in enumerate([*tree.find_all((nodes.If, nodes.CondExpr, nodes.For))]):
                field = "iter" if isinstance(node, nodes.For) else "test"
                noted = [nodes.Const(number), getattr(node, field)]
                setattr(node, field, nodes.Call(nodes.Name("_took", "load"), noted, [], None, None))
                self.untaken |= {(number, True), (number, field == "iter")}
            self._compiled = environment.from_string(tree.set_lineno(1).set_environment(environment))
        except jinja2.TemplateError as error:
            self.tree, self._compiled = nodes.Const(text), environment.from_string("{{ raise_exception(error) }}")
            self.tokens = {"error": str(error)}

    def render(self, variables: Variables) -> str:
        try:
            return self._compiled.render(self.tokens | variables, _took=self._took)
        except Exception as error:  # a template can raise anything, and some refuse a system message on purpose
            return f"(it fails: {describe(error)})"

    def _took(self, number: int, value: Any) -> Any:
        self.untaken.discard((number, bool(value)))
        return value


def diff_chats(a: Any, b: Any) -> ChatDiff:
    """Of two tokenizers, each of which may have several templates by name."""
    ours, theirs = (
        text if isinstance(text := tokenizer.chat_template, dict) else {"default": text} for tokenizer in (a, b)
    )
    names = [name for name in {**ours, **theirs} if (ours.get(name) or None) != (theirs.get(name) or None)]
    found = [_diff(name, ours.get(name), theirs.get(name), a, b) for name in names]
    examples = (diff.example for diff in found if diff.example)
    return ChatDiff([finding for diff in found for finding in diff.findings], next(examples, None))


def _diff(name: str, ours: str | None, theirs: str | None, *tokenizers: Any) -> ChatDiff:
    a, b = (
        Template(text, tokenizer.special_tokens_map) if text else None
        for text, tokenizer in zip((ours, theirs), tokenizers, strict=True)
    )
    template = "the chat template" + ("" if name == "default" else f" {name!r}")

    def found(summary: str, severity: Severity) -> list[Finding]:
        return [Finding("tokenizer", ["chat_template"], f"{template} {summary}", severity)]

    for variables in _trials({switch for side in (a, b) if side for switch in side.switches}):
        first, second = (side.render(variables) if side else None for side in (a, b))
        if first != second:
            lines = difflib.ndiff((first or "").splitlines(True), (second or "").splitlines(True))
            sides = {"-": "a", "+": "b", " ": "both"}
            shown = [{"in": sides[line[0]], "text": line[2:]} for line in lines if line[0] in sides]
            chat = "a chat with tools" if variables.get("tools") else "a chat"
            findings = found(f"renders {chat} another way", Severity.UNLESS_TRAINED)
            findings = (
                found("is lost", Severity.FAULT) if not b else findings if a else found("is new", Severity.UNEXPLAINED)
            )
            return ChatDiff(findings, {"a": first, "b": second, "lines": shown})
    if a and b and a.tree != b.tree and (a.untaken or b.untaken):
        return ChatDiff(found("has other text, and branches that no chat tried here takes", Severity.UNEXPLAINED))
    return ChatDiff([])


def _trials(switches: set[str]) -> Iterator[Variables]:
    """A switch is a variable that a template reads and the caller may set, such as `enable_thinking`."""
    options: list[Variables] = [{}, {"tools": TOOLS}, {"documents": DOCUMENTS}]
    others = sorted(switches - {"tools", "documents", "add_generation_prompt"})
    options += [more | {switch: on} for switch in others for on in (True, False) for more in options[:2]]
    for option, prompt, chat in itertools.product(options, (True, False), CHATS):
        yield {"messages": chat, "tools": None, "documents": None, "add_generation_prompt": prompt} | option
