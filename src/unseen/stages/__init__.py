"""The workflow's jobs. Each module reads files, calls the library and writes files, in ``run(job)``."""
