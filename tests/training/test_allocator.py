import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

# Prints whether a large block is mapped on its own: before a trainer, while it is open, and afterwards.
PROGRAM = """
import ctypes

from adtune.settings import Settings
from adtune.training.trainer import Trainer
from tests.support.volumes import generated

class Usage(ctypes.Structure):
    _fields_ = [("others", ctypes.c_int * 3), ("mapped_blocks", ctypes.c_int), ("rest", ctypes.c_int * 6)]

libc = ctypes.CDLL(None)
libc.mallinfo.restype = Usage

def is_mapped():
    before = libc.mallinfo().mapped_blocks
    libc.malloc(2**27)
    return libc.mallinfo().mapped_blocks > before

print(is_mapped())
trainer = Trainer(generated(10, (4, 4, 4)), Settings.from_params({"depth": 1}), seed=0, engine="torch")
print(is_mapped())
trainer.close()
print(is_mapped())
"""


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, "True False True"),
        ({"MALLOC_MMAP_MAX_": "0"}, "False False False"),
        ({"GLIBC_TUNABLES": "glibc.malloc.arena_max=2:glibc.malloc.mmap_max=0x0"}, "False False False"),
    ],
)
def test_a_closed_trainer_leaves_the_allocator_as_the_process_started(environment, expected, pytestconfig):
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=pytestconfig.rootpath, env=os.environ | environment, text=True
    )
    assert printed.split() == expected.split()
