"""What every test and doctest starts with."""

import gc
import math
import random

import numpy as np
import pytest
from numba.core.registry import CPUDispatcher

import deap_gepx as gx


@pytest.fixture(autouse=True)
def _seeded(doctest_namespace):
    random.seed(0)
    doctest_namespace.update(gx=gx, np=np, math=math)


@pytest.fixture(autouse=True, scope="session")
def _one_signature_per_cached_kernel():
    """Processes that fill the disk cache at the same time could mix up two signatures."""
    yield
    for each in gc.get_objects():
        if type(each) is CPUDispatcher and each.stats.cache_path:
            assert len(each.signatures) < 2, (each, each.signatures)
