"""Files of format version 2 still open, and mean the same. Never write these files again."""

import json
import shutil

import pytest
from support import ROOT, gep_toolbox, individual_class, rich_set, table, typed_set

import deap_gepx as gx

SAVED = ROOT / "tests" / "saved"


@pytest.mark.parametrize(("name", "pset"), [("population", rich_set), ("typed", typed_set)])
def test_individuals(name, pset):
    expected = json.loads((SAVED / "formulas_2.json").read_text())[name]
    assert list(map(str, gx.load(SAVED / f"{name}_2.json", pset=pset()))) == expected


def first_generation():
    cls, pset = individual_class(gx.PrefixChromosome), gx.PrimitiveSet(2, ["add", "mul"])
    return [cls.random(pset, 5) for _ in range(6)], gep_toolbox(gx.Evaluator(*table()))


def test_a_checkpoint_with_a_cache(tmp_path):
    path = shutil.copy(SAVED / "checkpoint_2.npz", tmp_path)
    _, log = gx.eaGEP(*first_generation(), 2, cache=True, checkpoint=path)
    assert log.select("nevals") == [6, 2, 0]


def test_ask_tell(tmp_path):
    run = gx.AskTell(
        *first_generation(), checkpoint=shutil.copy(SAVED / "ask_tell_2.json", tmp_path)
    )
    assert (run.n_evals, run.best.fitness.values, len(run.ask())) == (2, (0.25,), 3)
