FIT_KEYS = ("factors", "persuasion.n_components", "persuasion.n_summary_components")
# A text model in a folder is a source: other weights there mean other embeddings.
MODEL_FOLDER = Path(analysis.settings["persuasion"]["text_model"])
MODEL_FILES = sorted(str(path) for path in MODEL_FOLDER.glob("*") if path.is_file())


rule dialogues:
    """Read and check the corpus."""
    input:
        analysis.plan("dialogues", settings=["persuasion.max_dialogues"], sources=analysis.sources),
        analysis.sources,
    output:
        analysis.receipt("dialogues"),
        analysis.output("dialogues", "models/corpus.safetensors"),
    log:
        analysis.log("dialogues"),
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
        analysis.plan(
            "embed",
            settings=["persuasion.text_model", "persuasion.embedding_cache"],
            reads=["models/corpus.safetensors"],
            sources=MODEL_FILES,
        ),
    output:
        analysis.receipt("embed"),
        analysis.output("embed", "models/embeddings.safetensors"),
    log:
        analysis.log("embed"),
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
        analysis.plan(
            "dialogue_types",
            settings=[*FIT_KEYS],
            reads=["models/corpus.safetensors", "models/embeddings.safetensors"],
        ),
    output:
        analysis.receipt("dialogue_types"),
        analysis.output("dialogue_types", "models/dialogue_types.safetensors"),
        analysis.output("dialogue_types", "types.parquet"),
    log:
        analysis.log("dialogue_types"),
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
        analysis.plan(
            "dialogue_folds",
            settings=["n_folds", "seed", *FIT_KEYS],
            reads=["models/corpus.safetensors", "models/embeddings.safetensors"],
            per_fold=True,
        ),
    output:
        analysis.receipt("dialogue_folds"),
        analysis.output("dialogue_folds", "models/fold-{fold}.safetensors"),
    log:
        analysis.log("dialogue_folds"),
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
        analysis.plan(
            "persuade",
            settings=["persuasion", "n_folds", "seed"],
            reads=[
                "models/corpus.safetensors",
                "models/dialogue_types.safetensors",
                "models/fold-{fold}.safetensors",
            ],
        ),
    output:
        analysis.receipt("persuade"),
        analysis.output("persuade", "models/findings.safetensors"),
        analysis.output("persuade", "estimates.csv"),
        analysis.output("persuade", "contrasts.csv"),
        analysis.output("persuade", "relations.csv"),
    log:
        analysis.log("persuade"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(2000),
        runtime=grows(20),
    shell:
        RUN_STAGE


rule report:
    """Write the page, and its figures and tables as files."""
    input:
        analysis.plan(
            "persuasion_report",
            settings=["source", "data", "seed", "n_folds", "factors", "persuasion", "report"],
            reads=["models/findings.safetensors"],
            is_last=True,
        ),
    output:
        analysis.receipt("persuasion_report"),
        report(analysis.output("persuasion_report", "report.html"), category=analysis.category),
        directory(analysis.output("persuasion_report", "report")),
    log:
        analysis.log("persuasion_report"),
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000),
        runtime=grows(10),
    shell:
        RUN_STAGE
