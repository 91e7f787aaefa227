"""The paper's benchmarks: preparing their downloads, and the splits that are registered."""
