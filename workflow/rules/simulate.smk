TRUTH_QUESTION = [f"question.{key}" for key in ("policies", "gamma", "horizon", "curve")]


rule simulate:
    """Write the simulated hospital's raw tables, in MIMIC-III's format."""
    input:
        analysis.plan("simulate", settings=["hospital"]),
    output:
        analysis.receipt("simulate"),
        directory(analysis.output("simulate", "raw")),
    log:
        analysis.log("simulate"),
    priority: AWAITED
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000 + analysis.settings["hospital"]["n_patients"] / 4),
        runtime=grows(20),
    shell:
        RUN_STAGE


if analysis.has_truth:

    rule truth:
        """Roll the policies out in the simulator. Only the report reads the result."""
        input:
            analysis.plan("truth", settings=["hospital", "truth", "cohort", "surrogate", *TRUTH_QUESTION]),
        output:
            analysis.receipt("truth"),
            analysis.output("truth", "truth.json"),
        log:
            analysis.log("truth"),
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(2000),
            runtime=grows(20),
        shell:
            RUN_STAGE
