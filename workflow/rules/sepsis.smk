rule scan:
    """Read each raw table once into the common tables, and count what could not be read."""
    input:
        analysis.plan("scan", settings=["source"], reads=analysis.if_made("raw"), sources=analysis.sources),
        ancient(analysis.sources),
    output:
        analysis.receipt("scan"),
        directory(analysis.output("scan", "scanned")),
        analysis.output("scan", "data_check.json"),
    log:
        analysis.log("scan"),
    priority: AWAITED
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=grows(1500, 1, most=3500),
        runtime=grows(15, 0.02),
    shell:
        RUN_STAGE


rule extract:
    """Find the Sepsis-3 cohort and its steps."""
    input:
        analysis.plan("extract", settings=["cohort"], reads=["scanned"]),
    output:
        analysis.receipt("extract"),
        analysis.output("extract", "cohort.parquet"),
        analysis.output("extract", "steps.parquet"),
        analysis.output("extract", "attrition.csv"),
    log:
        analysis.log("extract"),
    priority: AWAITED
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=grows(1500, 4, most=3500),
        runtime=grows(15, 0.05),
    shell:
        RUN_STAGE


rule surrogate:
    """Turn the steps into transitions, with the record that the chosen mode gives."""
    input:
        analysis.plan("surrogate", settings=["surrogate"], reads=["steps.parquet"]),
    output:
        analysis.receipt("surrogate"),
        analysis.output("surrogate", "transitions.safetensors"),
    log:
        analysis.log("surrogate"),
    priority: AWAITED
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, per_step=0.005),
        runtime=grows(10, 0.1),
    shell:
        RUN_STAGE


rule describe:
    """Put the protocol and the cohort into words and counts, for the report."""
    input:
        analysis.plan(
            "describe",
            settings=["source", "cohort", "surrogate", "model.record", "question.horizon"],
            reads=["data_check.json", "cohort.parquet", "steps.parquet", "attrition.csv"],
        ),
    output:
        analysis.receipt("describe"),
        analysis.output("describe", "description.json"),
    log:
        analysis.log("describe"),
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, per_step=0.005),
        runtime=grows(10, 0.1),
    shell:
        RUN_STAGE
