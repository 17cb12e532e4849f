"""Generates the package `staffa.v1` from the protos, at each build or when it is run."""

import shutil
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
NOT_API = {"internal", "journal", "multiplex"}


def generate() -> None:
    package = ROOT / "src/staffa/v1"
    shutil.rmtree(package, ignore_errors=True)
    protos = [str(file) for file in sorted(ROOT.glob("proto/staffa/v1/*.proto")) if file.stem not in NOT_API]
    outputs = [f"--{kind}_out={ROOT / 'src'}" for kind in ("python", "pyi", "grpc_python")]
    if protoc.main(["protoc", f"-I{ROOT / 'proto'}", *outputs, *protos]) != 0:
        raise RuntimeError("protoc failed")
    (package / "__init__.py").touch()


class GenerateStubs(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        generate()


if __name__ == "__main__":
    generate()
