"""The intermediate forms: `Batch` and `Expression`, with their lowering, parser and algebra."""
