"""Simulation and timing studies, run by ``python -m unseen.benchmarks NAME``.

Each public module is one benchmark. It defines ``BATCHES: list[str]``, ``run_batch(batch) -> DataFrame`` and
``summarise(rows, folder)``, which writes its tables and plots.
"""
