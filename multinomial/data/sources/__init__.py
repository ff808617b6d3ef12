"""Where columns come from: a frame in memory, or Dask's partitions."""
