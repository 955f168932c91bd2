"""`Program`, its plain-text form and the kernels that run it."""
