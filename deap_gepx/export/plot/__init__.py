"""Pictures of individuals and runs. Each function draws on ``ax``, or on new axes, and returns it.

Matplotlib is loaded when the first picture is drawn.
"""

from deap_gepx.export.plot.chromosomes import chromosome
from deap_gepx.export.plot.machines import dataflow, trace
from deap_gepx.export.plot.results import convergence, pareto, prediction
from deap_gepx.export.plot.trees import tree

__all__ = ["chromosome", "convergence", "dataflow", "pareto", "prediction", "trace", "tree"]
