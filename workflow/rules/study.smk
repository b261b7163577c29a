from snakemake.utils import min_version

from unseen.planning.snakefile import calm_the_scheduler, load_study, runs_the_study, shell_prefix

min_version("9.20")
study = load_study(config, workflow)
shell.prefix(shell_prefix(workflow))


onstart:
    calm_the_scheduler(workflow)
    if runs_the_study(workflow):
        study.start()


onsuccess:
    if runs_the_study(workflow):
        study.succeed()


onerror:
    if runs_the_study(workflow):
        study.fail()
