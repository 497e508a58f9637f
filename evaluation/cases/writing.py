"""Writes a case as YAML that people can read, and that reads back as the same case."""

from typing import Any

import yaml

from runs.hiding.redaction import MASK

_MASKED = f"# {MASK} stands for a secret. It fits any value; in `input`, a live model may need a made-up one.\n"


def dump(case: dict[str, Any]) -> str:
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "default_flow_style": None, "width": 120}
    text = yaml.dump(case, Dumper=_Dumper, explicit_start=True, **options)
    # Only double quotes ever hold these, so an escape means the same, and cannot deceive whoever reads the file.
    text = "".join(each if each.isprintable() or each == "\n" else f"\\U{ord(each):08x}" for each in text)
    return text.replace("---\n", f"---\n{_MASKED}", 1) if MASK in text else text


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def text(self, text: str) -> yaml.Node:
        style = None if text.isprintable() else "|" if text.replace("\n", "").isprintable() and text.strip() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_representer(str, _Dumper.text)
