"""The benchmark: `make bench`, or `make bench ROWS="cards launch"`. It needs Linux.

Each module lists its rows in `ROWS`. A row is a function `measure_NAME` that takes an `IsolatedEnvironment` and yields
lines of results. Most compare the product with a baseline: the least work that any implementation would have to do.
"""
