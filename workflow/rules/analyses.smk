if "sensitivity" in study.settings["analyses"]:

    rule sensitivity:
        """Estimate each contrast over a grid of assumed error rates."""
        input:
            study.plan("sensitivity", "question", "model", "sensitivity"),
            "<results>/transitions.safetensors",
            "<results>/folds.parquet",
            "<results>/models/survey.safetensors",
            expand(EM_FITS, fold=study.folds),
        output:
            study.receipt("sensitivity"),
            report("<results>/sensitivity.csv", category="Results"),
            "<results>/models/sensitivity.safetensors",
        log:
            "<logs>/sensitivity.log",
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(1000, 25),
            runtime=grows(20, 0.5),
        shell:
            RUN_STAGE


if "rehearsal" in study.settings["analyses"]:

    rule rehearsal:
        """Plant a known effect and known record errors on the log's own states."""
        input:
            study.plan("rehearsal", "question.gamma", "question.horizon", "rehearsal"),
            "<results>/transitions.safetensors",
        output:
            study.receipt("rehearsal"),
            report("<results>/rehearsal.csv", category="Results"),
            "<results>/models/rehearsal.safetensors",
        log:
            "<logs>/rehearsal.log",
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(1000, 10),
            runtime=grows(20, 0.5),
        shell:
            RUN_STAGE


if study.source == "simulated" and study.settings["model"]["n_types"] != 1:

    rule learned_truth:
        """Roll the learned policies out in the simulator. Only the report reads the result."""
        input:
            study.plan("learned_truth", "hospital", "truth", "cohort", "surrogate", "question", "model"),
            "<results>/transitions.safetensors",
            "<results>/models/survey.safetensors",
        output:
            study.receipt("learned_truth"),
            "<results>/learned_truth.parquet",
        log:
            "<logs>/learned_truth.log",
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(2000, 10),
            runtime=grows(20, 0.2),
        shell:
            RUN_STAGE
