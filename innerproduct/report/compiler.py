"""Where a template is compiled otherwise than Jinja would compile it."""

from collections.abc import Iterable, Iterator

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame


class Compiler(CodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        for name in _forgotten(node):
            mend = "Use a filter such as `sum` or `max`, or a `namespace`"
            self.fail(f"Jinja forgets this `set` of {name.name!r} at the end of each turn. {mend}", name.lineno)
        super().visit_Template(node, frame)

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        self._call("environment.glue", node.nodes, frame)

    def visit_Add(self, node: nodes.BinExpr, frame: Frame) -> None:
        self._call("environment.add", [node.left, node.right], frame)

    def _call(self, function: str, arguments: Iterable[nodes.Expr], frame: Frame) -> None:
        self.write(f"{function}(")
        for argument in arguments:
            self.visit(argument, frame)
            self.write(", ")
        self.write(")")


def _forgotten(template: nodes.Template) -> Iterator[nodes.Name]:
    """What a loop sets as if it would last: a running total, or a value that starts as a constant and is read after."""
    names = list(template.find_all(nodes.Name))  # in the order in which they are written
    places = {id(name): place for place, name in enumerate(names)}
    values = {id(assign.target): assign.node for assign in template.find_all(nodes.Assign)}
    for loop in template.find_all(nodes.For):
        inside = list(loop.find_all(nodes.Name))
        first_set = {name.name: name for name in reversed(inside) if name.ctx != "load"}
        for name in (name for name in first_set.values() if id(name) in values):
            before = [other for other in names[: places[id(inside[0])]] if other.name == name.name]
            after = [other for other in names[places[id(inside[-1])] + 1 :] if other.name == name.name]
            starts = [values.get(id(other)) for other in before if other.ctx != "load"]
            value = values[id(name)]
            terms = value.find_all(nodes.Name) if isinstance(value, nodes.Add | nodes.Sub) else ()
            is_read_after = bool(after) and after[0].ctx == "load"
            if starts and starts[-1] is not None:
                is_constant = not any(starts[-1].find_all(nodes.Name)) and not isinstance(starts[-1], nodes.Name)
                if any(term.name == name.name for term in terms) or (is_constant and is_read_after):
                    yield name
