"""What every test and doctest starts with."""

import math
import random

import numpy as np
import pytest

import deap_gepx as gx


@pytest.fixture(autouse=True)
def _seeded(doctest_namespace):
    random.seed(0)
    doctest_namespace.update(gx=gx, np=np, math=math)
