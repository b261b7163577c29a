TRUTH_QUESTION = [f"question.{key}" for key in ("policies", "gamma", "horizon", "curve")]


rule simulate:
    """Write the simulated hospital's raw tables, in MIMIC-III's format."""
    input:
        study.plan("simulate", "hospital"),
    output:
        study.receipt("simulate"),
        directory("<results>/raw"),
    log:
        "<logs>/simulate.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000 + study.settings["hospital"]["n_patients"] / 4),
        runtime=grows(20),
    shell:
        RUN_STAGE


rule truth:
    """Roll the policies out in the simulator. Only the report reads the result."""
    input:
        study.plan("truth", "hospital", "truth", "cohort", "surrogate", *TRUTH_QUESTION),
    output:
        study.receipt("truth"),
        "<results>/truth.json",
    log:
        "<logs>/truth.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(2000),
        runtime=grows(20),
    shell:
        RUN_STAGE
