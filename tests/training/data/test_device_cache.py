"""PyTorch's meta device stands in for a GPU: it takes copies, which have a shape and no values."""

import weakref
from dataclasses import replace

import pytest
import torch

from adtune.training.data import device_cache
from adtune.training.data.device_cache import cached, cached_scans
from tests.support.volumes import generated

DEVICE, AMPLE = torch.device("meta"), 10**9


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch):
    monkeypatch.setattr(device_cache, "_cache", {})


@pytest.fixture
def data():
    return generated(10, (4, 5, 6), key="first")


def test_a_cohort_is_copied_to_the_device_once(data):
    first = cached_scans(data, DEVICE, AMPLE)
    assert first.device == DEVICE
    assert cached_scans(replace(data, folds=data.folds[::-1]), DEVICE, AMPLE // 2) is first


def test_another_cohort_gets_a_copy_of_its_own(data):
    cached_scans(data, DEVICE, AMPLE)
    assert len(cached_scans(generated(12, (4, 5, 6), key="second"), DEVICE, AMPLE)) == 12


def test_a_cohort_without_a_key_is_never_cached(data):
    unnamed = replace(data, key="")
    assert cached_scans(unnamed, DEVICE, AMPLE) is not cached_scans(unnamed, DEVICE, AMPLE)


def test_scans_are_on_the_device_only_while_they_fit(data):
    size = data.scans.nbytes
    places = [cached_scans(data, DEVICE, spare).device.type for spare in (size, size - 1, size)]
    assert places == ["meta", "cpu", "meta"]


def test_a_slots_tensor_is_freed_before_its_successor_is_made():
    first = weakref.ref(cached("scans", "first", None, lambda: torch.zeros(1)))
    cached("features", "first", None, lambda: torch.zeros(1))
    assert first() is not None
    assert cached("scans", "second", None, lambda: torch.tensor(first() is None))
