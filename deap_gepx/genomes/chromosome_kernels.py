"""What a chromosome's layout runs. Each is bound to the functions of a kind."""

import numpy as np

from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import Record, allocating, helper
from deap_gepx._jit.randomness import below
from deap_gepx.genomes.genes import grow, put_symbol, span_of, write_gene
from deap_gepx.genomes.layout import BY_KIND, VALUE, Context, unpack
from deap_gepx.genomes.menus import offer_of
from deap_gepx.ir.batch import prune
from deap_gepx.ir.lowering import Buffers, Grammar, put_pair

READ_GENE = LOWER_GENE = FILL_SITES = BY_KIND
# In place of the least and the most size of a new gene.
ANY_SIZE, UNGROWN = (0, 0), (-1, -1)
_ATTEMPTS = 1000


@allocating
def buffers_for(spec: Record) -> Buffers:
    scratch = np.zeros((3, spec.room), np.int32)
    return Buffers(scratch[0], scratch[1], scratch[2])


@helper
def _link_cell(
    nodes: np.ndarray, start: int, end: int, roots: np.ndarray, spec: Record, symbols: np.ndarray
) -> int:
    """Make a cell's nodes use the genes that its leaves name. Return its root."""
    for node in range(start, end):
        for k in range(1, 1 + symbols[nodes[node, 0]].arity):
            code = nodes[nodes[node, k], 0]
            if code > spec.literal:
                nodes[node, k] = roots[code - spec.literal - 1]
    code = nodes[end - 1, 0]
    return roots[code - spec.literal - 1] if code > spec.literal else end - 1


def decode(
    sites: np.ndarray, chosen: np.ndarray, packed: bytes,
    nodes: np.ndarray, values: np.ndarray, starts: np.ndarray, outputs: np.ndarray,
) -> None:  # fmt: skip
    spec, symbols = unpack(packed)
    buffers, roots = buffers_for(spec), np.empty(spec.genes, np.int32)
    # The genes that cells use come first, and the linker joins what follows.
    first_part = spec.genes - spec.cells if spec.cells else 0
    parts = roots[first_part:]
    for program in range(len(chosen)):
        genome = sites[chosen[program]]
        own, own_values = nodes[starts[program] :], values[starts[program] :]
        constants = genome[:, VALUE]
        at, wasteful, n_roots = 0, first_part > 0, 0
        for number in range(spec.genes):
            gene, start = span_of(spec, number), at
            buffers.places[0] = gene.start
            grammar = Grammar(
                symbols, spec.pad != 0, offer_of(spec, gene.menu).filler, spec.literal
            )
            count, _, _ = READ_GENE(genome, gene, spec, symbols, buffers)
            at, dead = LOWER_GENE(buffers, count, constants, grammar, own, own_values, at)
            wasteful |= dead
            if number < first_part:
                roots[number] = at - 1
                continue
            parts[n_roots] = at - 1
            if first_part:
                parts[n_roots] = _link_cell(own, start, at, roots, spec, symbols)
            n_roots += 1
            if spec.linker >= 0 and n_roots == symbols[spec.linker].arity:
                put_pair(own, at, spec.linker, parts[0], parts[1])
                for k in range(2, n_roots):
                    own[at, 1 + k] = parts[k]
                parts[0], n_roots = at, 1
                at += 1
        for k in range(n_roots):
            outputs[program, k] = parts[k]
        if wasteful:
            at = prune(own, own_values, at, outputs[program], symbols, np.empty(at, np.int32))
        starts[program + 1] = starts[program] + at


def complete(sites: np.ndarray, chosen: np.ndarray, packed: bytes) -> np.ndarray:
    spec, symbols = unpack(packed)
    buffers, found = buffers_for(spec), np.ones(len(chosen), np.bool_)
    for i in range(len(chosen)):
        for gene in range(spec.genes):
            _, _, need = READ_GENE(sites[chosen[i]], span_of(spec, gene), spec, symbols, buffers)
            found[i] &= need == 0
    return found


def coding(genome: np.ndarray, number: int, packed: bytes) -> tuple[np.ndarray, np.ndarray]:
    spec, symbols = unpack(packed)
    buffers, gene = buffers_for(spec), span_of(spec, number)
    _, count, _ = READ_GENE(genome, gene, spec, symbols, buffers)
    return buffers.places[:count] - gene.start, buffers.codes[:count]


def draw(packed: bytes, content: bytearray, low: int, high: int, seed: int) -> int:
    """Draw genes of `low` to `high` symbols. Return the first for which that fails, or -1."""
    spec, symbols = unpack(packed)
    genome, stream = np.frombuffer(content, np.float64).reshape(-1, 2), stack_cell(np.uint64(seed))
    context = Context(spec, symbols, stream)
    FILL_SITES(genome, low >= 0, context)
    piece, stack = np.empty((spec.room, 2)), np.empty(spec.room, np.int32)
    for number in range(spec.genes if low >= 0 else 0):
        gene = span_of(spec, number)
        offer, length = offer_of(spec, gene.menu), (gene.end - gene.start) // spec.codon
        if spec.breadth_first and not low:  # as Ferreira does
            put_symbol(genome, gene.start, offer.choices[below(stream, offer.n_functions)], context)
            continue
        least, most = max(low or min(2, length), offer.least), min(high or length, length)
        head, size = (gene.head_end - gene.start) // spec.codon, 0
        for _ in range(_ATTEMPTS if least <= most else 0):
            wanted = least + below(stream, most - least + 1)
            size = grow(piece, wanted, head, gene.menu, 0, context, stack)
            if size >= low:
                break
        if size < max(low, 1):
            return number
        write_gene(genome, gene, piece[:size], context, stack)
    return -1
