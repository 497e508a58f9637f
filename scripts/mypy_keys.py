"""A mypy plugin that reports `data.get("key")` and `"key" in data` when no TypedDict that `data` may be has the key.

mypy itself checks only `data["key"]`. Most fields of events are optional and are read in those other two ways, where a
misspelt key would pass as a field that is absent.
"""

from collections.abc import Callable
from functools import partial

from mypy.errorcodes import TYPEDDICT_ITEM
from mypy.nodes import CallExpr, ComparisonExpr, Expression, MemberExpr
from mypy.plugin import MethodContext, Plugin
from mypy.plugins.default import DefaultPlugin
from mypy.typeops import try_getting_str_literals
from mypy.types import Type, TypedDictType, flatten_nested_unions, get_proper_type

Hook = Callable[[MethodContext], Type]
# When `__contains__` fails, mypy drops the error and tries `in` as an iteration, so that must fail too.
METHODS = ("typing.Mapping.get", "typing.Mapping.__contains__", "typing.Iterable.__iter__")


class KeysPlugin(Plugin):
    def get_method_hook(self, fullname: str) -> Hook | None:
        # Only one plugin's hook runs, and mypy's own is what gives `get` the type of its field.
        return (
            partial(check_key, DefaultPlugin(self.options).get_method_hook(fullname)) if fullname in METHODS else None
        )


def check_key(default: Hook | None, ctx: MethodContext) -> Type:
    if isinstance(ctx.type, TypedDictType) and (found := mapping_and_key(ctx.context)):
        mapping, key = found
        # The hook is called for each member of a union, so the whole type is looked up again.
        members = map(get_proper_type, flatten_nested_unions([ctx.api.get_expression_type(mapping)]))
        declared = {name for each in members if isinstance(each, TypedDictType) for name in each.items}
        for name in try_getting_str_literals(key, ctx.api.get_expression_type(key)) or []:
            if declared and name not in declared:
                ctx.api.fail(f'No TypedDict that this may be has the key "{name}"', ctx.context, code=TYPEDDICT_ITEM)
    return default(ctx) if default else ctx.default_return_type


def mapping_and_key(expression: object) -> tuple[Expression, Expression] | None:
    if isinstance(expression, CallExpr) and isinstance(expression.callee, MemberExpr) and expression.args:
        return (expression.callee.expr, expression.args[0]) if expression.callee.name == "get" else None
    return (expression.operands[1], expression.operands[0]) if isinstance(expression, ComparisonExpr) else None


def plugin(version: str) -> type[Plugin]:
    return KeysPlugin
