"""What the arithmetic shares: compiled kernels, vectors, memory, threads and seeded draws."""
