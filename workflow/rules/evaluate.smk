from unseen.evaluation.settings import needs_em

# With one type, and no estimator of hidden actions, there are no em jobs.
EM_FITS = []
if needs_em(analysis.settings["question"]["estimators"], analysis.settings["model"]["n_types"]):
    EM_FITS = ["models/em-{fold}.safetensors"]


if analysis.source == "table":

    rule check:
        """Refuse a policy that does not fit the table's actions, before anything is fitted."""
        input:
            analysis.plan("check", settings=["question", "model"], reads=[analysis.transitions]),
        output:
            analysis.receipt("check"),
        log:
            analysis.log("check"),
        priority: 11 if analysis.is_main else 10
        localrule: True
        conda:
            ENVIRONMENT
        threads: 64  # all cores, so that it runs alone, and first
        resources:
            mem_mb=grows(1000, 4),
            runtime=grows(10),
        shell:
            RUN_STAGE.replace("{threads}", "1")


rule folds:
    """Split the subjects into folds."""
    input:
        analysis.plan("folds", settings=["n_folds", "n_repeats", "seed"], reads=["transitions.safetensors"]),
    output:
        analysis.receipt("folds"),
        analysis.output("folds", "folds.parquet"),
    log:
        analysis.log("folds"),
    priority: AWAITED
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
        analysis.plan(
            "survey",
            settings=["model", "pilot_for", "question.horizon"],
            reads=["transitions.safetensors", *analysis.if_made("encoder_types.parquet")],
        ),
    output:
        analysis.receipt("survey"),
        analysis.output("survey", "models/survey.safetensors"),
        analysis.output("survey", "types.parquet"),
    log:
        analysis.log("survey"),
    priority: AWAITED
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
            analysis.plan(
                "em",
                settings=["model", "question.horizon"],
                reads=["transitions.safetensors", "folds.parquet", "models/survey.safetensors"],
                per_fold=True,
            ),
        output:
            analysis.receipt("em"),
            analysis.output("em", "models/em-{fold}.safetensors"),
        log:
            analysis.log("em"),
        priority: AWAITED
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(1000, 10),
            runtime=grows(15, 0.2),
        shell:
            RUN_STAGE


rule values:
    """Fit Q and the density ratio for each policy, and predict for the held-out fold."""
    input:
        analysis.plan(
            "values",
            settings=[*QUESTION, "model"],
            reads=[analysis.transitions, "folds.parquet", "models/survey.safetensors", *EM_FITS],
            per_fold=True,
        ),
    output:
        analysis.receipt("values"),
        analysis.output("values", "models/values-{fold}.safetensors"),
    log:
        analysis.log("values"),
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
        analysis.plan(
            "aggregate",
            settings=["question", "model"],
            reads=[
                analysis.transitions,
                "folds.parquet",
                "models/survey.safetensors",
                "models/values-{fold}.safetensors",
            ],
        ),
    output:
        analysis.receipt("aggregate"),
        report(analysis.output("aggregate", "estimates.csv"), category=analysis.category),
        report(analysis.output("aggregate", "contrasts.csv"), category=analysis.category),
        report(analysis.output("aggregate", "confounding.csv"), category=analysis.category),
        report(analysis.output("aggregate", "diagnostics.csv"), category=analysis.category),
        report(analysis.output("aggregate", "error_rates.csv"), category=analysis.category),
        report(analysis.output("aggregate", "curve.csv"), category=analysis.category),
        analysis.output("aggregate", "subgroups.csv"),
        analysis.output("aggregate", "models/evaluation.safetensors"),
    log:
        analysis.log("aggregate"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 6),
        runtime=grows(10, 0.05),
    shell:
        RUN_STAGE
