"""Compiles a Protobuf schema's text, since not every registry can give it compiled."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")
SECONDS = 30


def compile_texts(texts: dict[str, str]) -> list[FileDescriptorProto]:
    """From each file's text by its name, to their descriptors in the same order."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        for name, text in texts.items():
            path = (folder / "source" / name).resolve()
            if not path.is_relative_to(folder / "source"):
                raise ValueError("a reference's name isn't a relative path")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        imported = {name for text in texts.values() for name in IMPORT.findall(text)} - texts.keys()
        (folder / "built-in").write_bytes(FileDescriptorSet(file=_built_in(imported)).SerializeToString())

        options = ["--proto_path=source", "--descriptor_set_in=built-in", "--descriptor_set_out=compiled"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, *(f"source/{name}" for name in texts)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=SECONDS, check=False)
        if done.returncode:
            raise ValueError(
                next((line for line in done.stderr.splitlines() if "warning" not in line), "protoc failed")
            )
        compiled = {file.name: file for file in FileDescriptorSet.FromString((folder / "compiled").read_bytes()).file}
    return [compiled[name] for name in texts]


def _built_in(names: set[str]) -> list[FileDescriptorProto]:
    """Those of these files that registries take as known, and what they import in turn."""
    found: dict[str, FileDescriptorProto] = {}
    wanted = sorted(names)
    while wanted:
        name = wanted.pop()
        try:
            file = FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb)
        except KeyError:  # protoc will say so, unless the import is in a comment
            continue
        found[name] = file
        wanted += [each for each in file.dependency if each not in found]
    return list(found.values())
