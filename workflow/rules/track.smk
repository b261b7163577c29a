rule track:
    """Send the receipts to MLflow. No other job talks to it."""
    input:
        study.receipts,
    output:
        f"{study.folder}/tracking/status.json",
    log:
        f"{study.logs}/track.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=1000,
        runtime=30,
    params:
        study=study.folder.name,
    shell:
        '"$PYTHON" -P -m unseen.tracking {params.study:q} > {log:q}'
