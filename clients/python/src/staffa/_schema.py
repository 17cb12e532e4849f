"""A table's families and settings."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from staffa._rows import Text, to_bytes
from staffa._selection import listed
from staffa.v1 import admin_pb2 as pb

Settings = Mapping[str, object]
"""By HBase's names, as in `{"VERSIONS": 3}`."""
Families = Text | Iterable[Text] | Mapping[str, Settings] | Mapping[bytes, Settings]


class Schema(NamedTuple):
    name: str
    families: dict[bytes, dict[str, str]]
    settings: dict[str, str]
    is_enabled: bool


def schema_of(table: pb.Table) -> Schema:
    families = {family.name: dict(family.settings) for family in table.schema.families}
    return Schema(table.schema.name, families, dict(table.schema.settings), table.state == pb.TABLE_STATE_ENABLED)


def spelled(settings: Settings | None) -> dict[str, str]:
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in (settings or {}).items()
    }


def family_messages(families: Families) -> list[pb.Family]:
    if isinstance(families, Mapping):
        return [pb.Family(name=to_bytes(name), settings=spelled(settings)) for name, settings in families.items()]
    return [pb.Family(name=name) for name in listed(families)]
