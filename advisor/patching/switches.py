"""The program's own switches: an option of its command line, a key of Hydra's, or a constant."""

import re

import libcst as cst

from advisor.patching import edits
from advisor.patching.edits import Edit
from advisor.patching.interface import Option
from advisor.patching.project import At, Project
from advisor.patching.source import Source, argument, is_literal, last_name, method, rebinds, text


def _string(node: cst.CSTNode | None) -> str | None:
    return str(node.evaluated_value) if isinstance(node, cst.SimpleString) else None


def _flags(call: cst.Call) -> list[str]:
    """The long one first."""
    words = (_string(each.value) for each in call.args if not each.keyword)
    return sorted((word for word in words if word and word.startswith("-")), key=lambda word: word[1:2] != "-")


def _declared(project: Project, name: str) -> At | None:
    def stores(call: cst.Call) -> bool:
        flags = _flags(call) if method(call, "add_argument") else []
        return bool(flags) and name == (_string(argument(call, "dest")) or flags[0].lstrip("-").replace("-", "_"))

    found = [At(source, call) for source in project.mentioning("add_argument") for call in source.calls if stores(call)]
    return found[0] if len(found) == 1 else None


def flag(project: Project, *names: str) -> Option | None:
    """The first of these that is an option without a value, and is not given."""
    for found in filter(None, (_declared(project, name) for name in names)):
        action, word = argument(found.node, "action"), _flags(found.node)[0]
        if action and re.search("store_true|BooleanOptional", text(action)) and word not in project.run.command:
            return Option(word)
    return None


def given(project: Project, name: str, old: str, new: str) -> Option | None:
    """For a command that holds `--name=old`, both of them patterns. The last of two is the one that counts."""
    found = (re.fullmatch(rf"(-*(?:[\w.]+\.)?(?:{name}))=(?:{old})", word) for word in project.run.command)
    return next((Option(f"{each[1]}={new}") for each in found if each), None)


def _with_default(declared: At, old: str, new: str) -> Edit:
    """Its help may repeat the default."""

    def change(call: cst.Call) -> cst.Call:
        call = edits.with_keyword(call, "default", new)
        if isinstance(words := argument(call, "help"), cst.SimpleString) and new.isalnum():
            return edits.with_keyword(
                call, "help", re.sub(rf"(default\W+){re.escape(old)}\b", rf"\g<1>{new}", words.value)
            )
        return call

    return Edit(*declared, "node", change)


def _passed(project: Project, source: Source, name: cst.BaseExpression) -> tuple[Source, cst.BaseExpression] | None:
    """What a parameter is given, if its function is called at just one place."""
    function = source.scope(name)
    if not isinstance(function, cst.FunctionDef) or source.scope(function) is not source.module:
        return None
    parameters, own = {each.name.value: each for each in function.params.params}, function.name.value
    if (word := text(name)) not in parameters or rebinds(word, function):
        return None
    calls = [At(each, call) for each in project.mentioning(own) for call in each.calls if last_name(call.func) == own]
    if len(calls) != 1 or any(each.star for each in calls[0].node.args):
        return None
    if value := argument(calls[0].node, word, list(parameters).index(word)):
        return (calls[0].source, value) if calls[0].source.scope(value) is not function else None
    return (source, default) if (default := parameters[word].default) else None


def turn(
    project: Project, source: Source, setting: cst.BaseExpression, value: str, like: str, keeps_default: bool = False
) -> Edit | Option:
    """Gives an expression such as `args.workers` or `USE_AMP` this value, where it comes from.

    Its name must match `like`: a setting by another name may decide other things too.
    """
    is_cast = isinstance(setting, cst.Call) and text(setting.func) in ("int", "bool") and len(setting.args) == 1
    inner = setting.args[0].value if isinstance(setting, cst.Call) and is_cast else setting
    name = last_name(inner) or "?"
    unknown = source.left(setting, f"the program has its own switch: set `{' '.join(text(inner).split())}` to {value}")
    word = value.strip('"')
    if not (is_literal(inner) or re.search(like, name, re.IGNORECASE)):
        raise unknown
    if option := given(project, re.escape(name), ".*", word) or (value == "True" and flag(project, name)):
        return option
    keys = [key for key in project.places.settings if key.rpartition(".")[2] == name]
    if len(keys) == 1 and isinstance(source.value_of(inner), cst.Attribute):
        return Option(f"{keys[0]}={word}")
    if passed := _passed(project, source, inner):
        return turn(project, *passed, value, like, keeps_default)
    if is_literal(constant := source.value_of(inner)):
        if text(constant) == value:
            raise source.left(constant, "the program's own switch is on, but has no effect")
        return edits.replace(source, constant, value)
    if declared := _declared(project, name):
        flags, default = _flags(declared.node), argument(declared.node, "default")
        if keeps_default or any(word.partition("=")[0] in flags for word in project.run.command):
            return Option(f"{flags[0]}={word}")
        if default and is_literal(default) and not argument(declared.node, "action"):
            return _with_default(declared, text(default), value)
    raise unknown
