"""Compiles models' kernels for GPUs that need not be present, and reads what they use."""
