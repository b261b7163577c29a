from unseen.planning.benchmarks import benchmark_names
from unseen.sources.databases import DATABASES

for benchmark in benchmark_names():

    rule:
        """Run a benchmark's missing batches, and summarise them in results/benchmarks/NAME."""
        name:
            f"benchmark_{benchmark}"
        log:
            f"logs/benchmarks/{benchmark}.log",
        conda:
            ENVIRONMENT
        threads: 2 if benchmark in ("scale", "extraction", "recovery", "study") else 1
        resources:
            mem_mb=8000,
            runtime=720,
        params:
            name=benchmark,
            data=analysis.settings["data"] if analysis.source in DATABASES else "",
        shell:
            'UNSEEN_SCALE_DATA={params.data:q} "$PYTHON" -P -m unseen.benchmarks {params.name} | tee {log:q}'
