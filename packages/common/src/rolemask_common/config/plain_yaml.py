"""YAML without the surprises of version 1.1, which PyYAML follows."""

from collections.abc import Hashable

import yaml
from yaml.constructor import ConstructorError

_NAMES = ("baseline", "title")
"""Keys whose values are names, whatever they look like."""


class PlainLoader(yaml.SafeLoader):
    """A key is text as it was typed, and may stand once. `010` is ten, and `no` is a word.

    An option that is true or false still takes `yes` and `no`, since its own parser reads them.
    """

    def construct_mapping(
        self, node: yaml.MappingNode, deep: bool = False
    ) -> dict[Hashable, object]:
        seen: set[str] = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ConstructorError(None, None, "a key must be a name", key.start_mark)
            if key.value in seen:
                raise ConstructorError(None, None, f"{key.value} is given twice", key.start_mark)
            seen.add(key.value)
        self.flatten_mapping(node)
        return {
            key.value: value.value
            if key.value in _NAMES and isinstance(value, yaml.ScalarNode)
            else self.construct_object(value, deep)
            for key, value in node.value
        }

    def _integer(self, node: yaml.ScalarNode) -> int | str:
        if ":" in node.value:
            return node.value
        return (
            int(node.value)
            if node.value.lstrip("+-").isdecimal()
            else self.construct_yaml_int(node)
        )

    def _text(self, node: yaml.ScalarNode) -> str:
        return node.value

    def _boolean(self, node: yaml.ScalarNode) -> bool | str:
        word = node.value.lower()
        return word == "true" if word in ("true", "false") else node.value


PlainLoader.add_constructor("tag:yaml.org,2002:int", PlainLoader._integer)
PlainLoader.add_constructor("tag:yaml.org,2002:bool", PlainLoader._boolean)
PlainLoader.add_constructor("tag:yaml.org,2002:timestamp", PlainLoader._text)
