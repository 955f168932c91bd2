"""What a symbol means: primitives, their kernels, primitive sets and symbol tables."""
