# snakemake --profile workflow/profiles/slurm
# Each rule asks for its own memory and time, which grow with its input and with each attempt.
executor: slurm
jobs: 20
local-cores: 2
retries: 2
latency-wait: 60
rerun-incomplete: true
slurm-init-seconds-before-status-checks: 10

# Your site may need these.
# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition

# A GPU for the trajectory encoder, which uses one when it finds one.
# set-resources:
#   factors:
#     gpu: 1
#     slurm_partition: my-gpu-partition

# On a cluster without accounting, sacct never answers.
# slurm-status-command: squeue
# slurm-no-account: true
