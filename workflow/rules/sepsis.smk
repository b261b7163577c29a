rule scan:
    """Read each raw table once into the common tables, and count what could not be read."""
    input:
        study.plan("scan", "source", sources=study.sources),
        ancient(study.sources) if study.sources else "<results>/raw",
    output:
        study.receipt("scan"),
        directory("<results>/scanned"),
        "<results>/data_check.json",
    log:
        "<logs>/scan.log",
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
        study.plan("extract", "cohort"),
        "<results>/scanned",
    output:
        study.receipt("extract"),
        "<results>/cohort.parquet",
        "<results>/steps.parquet",
        "<results>/attrition.csv",
    log:
        "<logs>/extract.log",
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
        study.plan("surrogate", "surrogate"),
        "<results>/steps.parquet",
    output:
        study.receipt("surrogate"),
        "<results>/transitions.safetensors",
    log:
        "<logs>/surrogate.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 100),
        runtime=grows(10, 0.1),
    shell:
        RUN_STAGE


rule describe:
    """Put the protocol and the cohort into words and counts, for the report."""
    input:
        study.plan("describe", "source", "cohort", "surrogate", "model.record", "question.horizon"),
        "<results>/data_check.json",
        "<results>/cohort.parquet",
        "<results>/steps.parquet",
        "<results>/attrition.csv",
    output:
        study.receipt("describe"),
        "<results>/description.json",
    log:
        "<logs>/describe.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 100),
        runtime=grows(10, 0.1),
    shell:
        RUN_STAGE


if study.settings["surrogate"]["mode"] != "final":

    rule reference:
        """Evaluate the same stays on the finished chart, for comparison."""
        input:
            study.plan("reference", "surrogate", "question", "model", "n_folds", "n_repeats", "seed"),
            "<results>/steps.parquet",
            "<results>/models/survey.safetensors",
        output:
            study.receipt("reference"),
            "<results>/models/reference.safetensors",
        log:
            "<logs>/reference.log",
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(2000, 150),
            runtime=grows(20, 2),
        shell:
            RUN_STAGE
