from unseen.evaluation.settings import needs_em

# With one type, and no estimator of hidden actions, there are no em jobs.
EM_FITS = []
if needs_em(study.settings["question"]["estimators"], study.settings["model"]["n_types"]):
    EM_FITS = ["<results>/models/em-{fold}.safetensors"]


rule folds:
    """Split the subjects into folds."""
    input:
        study.plan("folds", "n_folds", "n_repeats", "seed"),
        "<results>/transitions.safetensors",
    output:
        study.receipt("folds"),
        "<results>/folds.parquet",
    log:
        "<logs>/folds.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(500, 3),
        runtime=grows(10),
    shell:
        RUN_STAGE


rule survey:
    """The pilot fit: choose the model's structure and the number of types, and check it."""
    input:
        study.plan("survey", "model", "pilot_for", "question.horizon"),
        "<results>/transitions.safetensors",
        "<results>/encoder_types.parquet",
    output:
        study.receipt("survey"),
        "<results>/models/survey.safetensors",
        "<results>/types.parquet",
    log:
        "<logs>/survey.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 10),
        runtime=grows(20, 0.5),
    shell:
        RUN_STAGE


if EM_FITS:

    rule em:
        """Fit the hidden classes without one fold. No policy enters here."""
        input:
            study.plan("em", "model", "question.horizon", per_fold=True),
            "<results>/transitions.safetensors",
            "<results>/folds.parquet",
            "<results>/models/survey.safetensors",
        output:
            study.receipt("em-{fold}"),
            "<results>/models/em-{fold}.safetensors",
        log:
            "<logs>/em-{fold}.log",
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(1000, 10),
            runtime=grows(15, 0.2),
        shell:
            RUN_STAGE


rule values:
    """Fit Q and the density ratio for each policy, and score the held-out fold."""
    input:
        study.plan("values", "question", "model", per_fold=True),
        "<results>/transitions.safetensors",
        "<results>/folds.parquet",
        "<results>/models/survey.safetensors",
        EM_FITS,
    output:
        study.receipt("values-{fold}"),
        "<results>/models/values-{fold}.safetensors",
    log:
        "<logs>/values-{fold}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 10),
        runtime=grows(15, 0.2),
    shell:
        RUN_STAGE


rule aggregate:
    """Pool the folds into estimates, contrasts and verdicts."""
    input:
        study.plan("aggregate", "question", "model"),
        "<results>/transitions.safetensors",
        "<results>/models/survey.safetensors",
        expand("<results>/models/values-{fold}.safetensors", fold=study.folds),
    output:
        study.receipt("aggregate"),
        report("<results>/estimates.csv", category="Results"),
        report("<results>/contrasts.csv", category="Results"),
        report("<results>/diagnostics.csv", category="Results"),
        report("<results>/error_rates.csv", category="Results"),
        report("<results>/curve.csv", category="Results"),
        "<results>/models/evaluation.safetensors",
    log:
        "<logs>/aggregate.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 6),
        runtime=grows(10, 0.05),
    shell:
        RUN_STAGE
