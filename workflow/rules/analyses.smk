if "sensitivity" in analysis.settings["analyses"]:

    rule sensitivity:
        """Estimate each contrast over a grid of assumed error rates."""
        input:
            analysis.plan(
                "sensitivity",
                settings=[*QUESTION, "model", "sensitivity"],
                reads=[analysis.transitions, "folds.parquet", "models/survey.safetensors", *EM_FITS],
            ),
        output:
            analysis.receipt("sensitivity"),
            report(analysis.output("sensitivity", "sensitivity.csv"), category=analysis.category),
            analysis.output("sensitivity", "models/sensitivity.safetensors"),
        log:
            analysis.log("sensitivity"),
        priority: LONG
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(1000, 25),
            runtime=grows(20, 0.5),
        shell:
            RUN_STAGE


if "rehearsal" in analysis.settings["analyses"]:

    rule rehearsal:
        """Plant a known effect and known record errors on the log's own states."""
        input:
            analysis.plan(
                "rehearsal",
                settings=["question.gamma", "question.horizon", "rehearsal"],
                reads=["transitions.safetensors"],
            ),
        output:
            analysis.receipt("rehearsal"),
            report(analysis.output("rehearsal", "rehearsal.csv"), category=analysis.category),
            analysis.output("rehearsal", "models/rehearsal.safetensors"),
        log:
            analysis.log("rehearsal"),
        priority: LONG
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(1000, 10),
            runtime=grows(20, 0.5),
        shell:
            RUN_STAGE


if analysis.is_main and analysis.has_truth and analysis.settings["model"]["n_types"] != 1:

    rule learned_truth:
        """Roll the learned policies out in the simulator. Only the report reads the result."""
        input:
            analysis.plan(
                "learned_truth",
                settings=["hospital", "truth", "cohort", "surrogate", *QUESTION, "model"],
                reads=[analysis.transitions, "models/survey.safetensors"],
            ),
        output:
            analysis.receipt("learned_truth"),
            analysis.output("learned_truth", "learned_truth.parquet"),
        log:
            analysis.log("learned_truth"),
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(2000, 10),
            runtime=grows(20, 0.2),
        shell:
            RUN_STAGE


if (
    analysis.is_main
    and analysis.source in SEPSIS_SOURCES
    and analysis.settings["surrogate"]["mode"] != "final"
):
    # Charts add an estimator, which is no reason to rerun this.
    BUT_ESTIMATORS = [key for key in QUESTION if key != "question.estimators"]

    rule reference:
        """Evaluate the same stays on the finished chart, for comparison."""
        input:
            analysis.plan(
                "reference",
                settings=["surrogate", *BUT_ESTIMATORS, "model", "n_folds", "n_repeats", "seed"],
                reads=["steps.parquet", "models/survey.safetensors"],
            ),
        output:
            analysis.receipt("reference"),
            analysis.output("reference", "models/reference.safetensors"),
        log:
            analysis.log("reference"),
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(2000, per_step=0.015),
            runtime=grows(20, 2),
        shell:
            RUN_STAGE
