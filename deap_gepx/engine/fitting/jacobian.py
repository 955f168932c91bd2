"""Exact derivatives of a program with respect to its constants, in reverse mode.

The chain rule becomes more instructions for the tile kernels. Each node keeps its value in a
register, and one that depends on a parameter gets another for the output's derivative by it.
"""

from typing import Any, NamedTuple

import numpy as np

from deap_gepx._checks import FLOAT64
from deap_gepx._jit.intrinsics import call_address, pointer_to
from deap_gepx._jit.policy import Pointer, allocating, helper, inline
from deap_gepx.engine.schedule import FILL
from deap_gepx.primitives.builtins import BUILTINS
from deap_gepx.primitives.record import primitive
from deap_gepx.primitives.table import INPUT, Kernels, SymbolTable, per_table
from deap_gepx.primitives.tile_kernels import builtin_kernel, chain_rule_kernel
from deap_gepx.primitives.user.function import UserFunction

# In place of a chain rule kernel's address: the derivative is 1, or is to be estimated.
_ONE, _NUMERICAL = -2, -3
_SPACING = 6e-6  # the cube root of the rounding error, which suits central differences
# Registers before the nodes' own.
SEED, _SHIFTED, _ABOVE, N_RESERVED = range(4)


class Plan(NamedTuple):
    """One program's instructions: those of its value, then room for those of its derivatives."""

    nodes: np.ndarray
    symbols: np.ndarray
    stride: int  # between registers
    home: np.ndarray  # the register of each node's value
    adjoint: np.ndarray  # and of the output's derivative by it, or -1
    instructions: np.ndarray  # the offsets of a target and its operands
    calls: np.ndarray  # for each, an address; the operand to estimate by, or -1; and the arity


@per_table
def _chain_rule(table: SymbolTable, code: int, operand: int) -> UserFunction:
    derivative: Any = table.records[code].derivative
    arity = table.arities[code]
    try:
        is_tuple = arity > 1 or isinstance(derivative(0.5), tuple)
    except (ArithmeticError, ValueError):
        is_tuple = False

    def chain_rule(*args: float) -> float:
        return args[-1] * derivative(*args[:-1])[operand]

    def unary_chain_rule(a: float, outer: float) -> float:
        return outer * derivative(a)

    rule: Any = chain_rule if is_tuple else unary_chain_rule
    rule.calls_users_code = True
    return UserFunction(primitive(columns=False)(rule), arity + 1)


def derivative_kernels(table: SymbolTable, kernels: Kernels) -> np.ndarray:
    """Return for each symbol its kernel, then its chain rule kernel for each operand.

    A last row holds the kernel that adds.
    """
    if not table.user_functions and derivative_kernels in table.derived:
        return table.derived[derivative_kernels]
    addresses = np.zeros((len(table.entries) + 1, 1 + table.max_arity), np.int64)
    addresses[:, 0] = *kernels.addresses, builtin_kernel(BUILTINS["add"], FLOAT64)
    for code, record in table.records.items():
        for operand in range(table.arities[code]):
            if record.derivative is None:
                address = _NUMERICAL
            elif record.builtin == "add" or (record.builtin, operand) == ("sub", 0):
                address = _ONE
            elif record.builtin is not None:
                address = chain_rule_kernel(record, operand, FLOAT64)
            else:
                (user := _chain_rule(table, code, operand)).refresh()
                address = user.kernel(FLOAT64).address
            addresses[code, 1 + operand] = address
    table.derived[derivative_kernels] = addresses
    return addresses


@allocating
def plan_forward(
    nodes: np.ndarray, symbols: np.ndarray, addresses: np.ndarray, stride: int
) -> tuple[Plan, int]:
    """Write an instruction for each node but the inputs. Also return how many there are.

    An input's register is shared by all its leaves.
    """
    rows = np.empty((2 * nodes.size, nodes.shape[1] + 1), np.int32)
    calls, places = np.empty((len(rows), 3), np.int64), np.empty((2, len(nodes)), np.int64)
    home, count = places[0], 0
    for node in range(len(nodes)):
        code, home[node] = nodes[node, 0], (N_RESERVED + node) * stride
        if symbols[code].role == INPUT:
            for earlier in range(node):
                if nodes[earlier, 0] == code:
                    home[node] = home[earlier]
                    break
            continue
        rows[count, 0], rows[count, 1] = home[node], node
        calls[count, 0], calls[count, 1] = addresses[code, 0] if symbols[code].arity else FILL, -1
        for k in range(symbols[code].arity):
            rows[count, 1 + k] = home[nodes[node, 1 + k]]
        count += 1
    return Plan(nodes, symbols, stride, home, places[1], rows, calls), count


@inline
def _accumulate(
    plan: Plan, totals: np.ndarray, index: int, term: int, add: int, count: int, end: int
) -> tuple[int, int]:
    if totals[index] < 0:
        totals[index] = term
        return count, end
    rows = plan.instructions
    rows[count, 0], rows[count, 1], rows[count, 2] = end, totals[index], term
    plan.calls[count, 0], plan.calls[count, 1], totals[index] = add, -1, end
    return count + 1, end + plan.stride


@helper
def plan_backward(
    plan: Plan, count: int, addresses: np.ndarray, root: int, parameter_of: np.ndarray,
    columns: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """After the first `count` instructions, multiply the `SEED` register by `root`'s derivatives.

    `parameter_of` is a leaf's parameter, -1 for a node that depends on none, or else -2. `columns`,
    all -1, receives each parameter's register. Return the number of instructions and of items.
    """
    nodes, symbols, stride, home, adjoint, rows, calls = plan
    add, end = addresses[len(symbols), 0], (N_RESERVED + len(nodes)) * stride
    for node in range(len(nodes)):
        adjoint[node] = SEED * stride if node == root else -1
    for node in range(root, -1, -1):
        code, outer = nodes[node, 0], adjoint[node]
        if outer < 0:
            continue
        if parameter_of[node] >= 0:
            count, end = _accumulate(plan, columns, parameter_of[node], outer, add, count, end)
        arity = symbols[code].arity
        for k in range(arity):
            operand, call, term = nodes[node, 1 + k], addresses[code, 1 + k], outer
            if parameter_of[operand] == -1:
                continue
            if call != _ONE:
                rows[count, 0], rows[count, 1 + arity] = end, outer
                for j in range(arity):
                    rows[count, 1 + j] = home[nodes[node, 1 + j]]
                estimated = call == _NUMERICAL
                calls[count, 0] = addresses[code, 0] if estimated else call
                calls[count, 1], calls[count, 2] = k if estimated else -1, arity
                term, count, end = end, count + 1, end + stride
            count, end = _accumulate(plan, adjoint, operand, term, add, count, end)
    return count, end


@helper
def _estimate(
    call: Pointer, row: Pointer, count: int, stride: int, registers: Pointer, stream: Pointer
) -> None:
    """Apply the chain rule by central differences."""
    address, operand, arity = call[0], call[1], call[2]
    target, source = row[0], row[1 + operand]
    out, x = pointer_to(registers, target), pointer_to(registers, source)
    shifted = pointer_to(registers, _SHIFTED * stride)
    row[1 + operand] = _SHIFTED * stride
    for sign in (1.0, -1.0):
        for i in range(count):
            shifted[i] = x[i] + sign * _SPACING * (abs(x[i]) + 1e-3)
        row[0] = _ABOVE * stride if sign > 0 else target
        call_address(address, (count, registers, row, stream))
    row[1 + operand] = source
    outer, above = pointer_to(registers, row[1 + arity]), pointer_to(registers, _ABOVE * stride)
    for i in range(count):
        out[i] = outer[i] * (above[i] - out[i]) / (2 * _SPACING * (abs(x[i]) + 1e-3))


@inline
def run_plan(
    plan: Plan, n_instructions: int, values: np.ndarray, refill: bool, count: int,
    registers: Pointer, stream: Pointer,
) -> None:  # fmt: skip
    """Run instructions. Constants keep their registers, so only `refill` writes them."""
    for index in range(n_instructions):
        row = pointer_to(plan.instructions, index * plan.instructions.shape[1])
        call = pointer_to(plan.calls, 3 * index)
        if call[0] == FILL:
            target, value = pointer_to(registers, row[0]), values[row[1]]
            for i in range(count if refill else 0):
                target[i] = value
        elif call[1] < 0:
            call_address(call[0], (count, registers, row, stream))
        else:
            _estimate(call, row, count, plan.stride, registers, stream)
