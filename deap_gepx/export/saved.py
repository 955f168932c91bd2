"""Release 0.1.0 pickles the fitness of a loaded individual by this path."""

from deap_gepx.io.saved import fitness_class as fitness_class
