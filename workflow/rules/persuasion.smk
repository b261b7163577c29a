FIT_KEYS = ("factors", "persuasion.n_components", "persuasion.n_summary_components")
# A text model in a folder is a source: other weights there mean other embeddings.
MODEL_FOLDER = Path(study.settings["persuasion"]["text_model"])
MODEL_FILES = sorted(str(path) for path in MODEL_FOLDER.glob("*") if path.is_file())


rule dialogues:
    """Read and check the corpus."""
    input:
        study.plan("dialogues", "persuasion.max_dialogues", sources=study.sources),
        study.sources,
    output:
        study.receipt("dialogues"),
        "<results>/models/corpus.safetensors",
    log:
        "<logs>/dialogues.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000),
        runtime=grows(10),
    shell:
        RUN_STAGE


rule embed:
    """Embed each distinct turn with the text model."""
    input:
        study.plan("embed", "persuasion.text_model", "persuasion.embedding_cache", sources=MODEL_FILES),
        "<results>/models/corpus.safetensors",
    output:
        study.receipt("embed"),
        "<results>/models/embeddings.safetensors",
    log:
        "<logs>/embed.log",
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=grows(3000),
        runtime=grows(90),
    shell:
        RUN_STAGE


rule dialogue_types:
    """Fit types to everybody, to describe them."""
    input:
        study.plan("dialogue_types", *FIT_KEYS),
        "<results>/models/corpus.safetensors",
        "<results>/models/embeddings.safetensors",
    output:
        study.receipt("dialogue_types"),
        "<results>/models/dialogue_types.safetensors",
        "<results>/types.parquet",
    log:
        "<logs>/dialogue_types.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(2000),
        runtime=grows(20),
    shell:
        RUN_STAGE


rule dialogue_folds:
    """Fit types without one fold's users, and score them."""
    input:
        study.plan("dialogue_folds", "n_folds", "seed", *FIT_KEYS, per_fold=True),
        "<results>/models/corpus.safetensors",
        "<results>/models/embeddings.safetensors",
    output:
        study.receipt("dialogue_folds-{fold}"),
        "<results>/models/fold-{fold}.safetensors",
    log:
        "<logs>/dialogue_folds-{fold}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(2000),
        runtime=grows(20),
    shell:
        RUN_STAGE


rule persuade:
    """Relate types to traits, cluster strategies, and learn and value the policies."""
    input:
        study.plan("persuade", "persuasion", "n_folds", "seed"),
        "<results>/models/corpus.safetensors",
        "<results>/models/dialogue_types.safetensors",
        expand("<results>/models/fold-{fold}.safetensors", fold=study.folds),
    output:
        study.receipt("persuade"),
        "<results>/models/findings.safetensors",
        "<results>/estimates.csv",
        "<results>/contrasts.csv",
        "<results>/relations.csv",
    log:
        "<logs>/persuade.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(2000),
        runtime=grows(20),
    shell:
        RUN_STAGE


EARLIER_RECEIPTS = list(study.receipts)


rule report:
    """Write the page, and its figures and tables as files."""
    input:
        study.plan(
            "persuasion_report", "source", "data", "seed", "n_folds", "factors", "persuasion", "report"
        ),
        "<results>/models/findings.safetensors",
        EARLIER_RECEIPTS,
    output:
        study.receipt("persuasion_report"),
        report("<results>/report.html", category="Results"),
        directory("<results>/report"),
    log:
        "<logs>/persuasion_report.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000),
        runtime=grows(10),
    shell:
        RUN_STAGE
