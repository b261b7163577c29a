#!/usr/bin/env bash
# unshare -n one_node_slurm.sh FOLDER: a real Slurm in its own network namespace, until standard input closes.
set -euo pipefail
folder=$1
host=$(hostname -s)
export SLURM_CONF=$folder/slurm.conf
mkdir -p "$folder"/{state,spool,bin}

cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$folder/munge.sock
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MinJobAge=3600
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
CONF

# Snakemake's job step drops SLURM_CONF before it calls srun.
printf '#!/bin/sh\nSLURM_CONF=%q exec %q "$@"\n' "$SLURM_CONF" "$(command -v srun)" >"$folder/bin/srun"
chmod +x "$folder/bin/srun"

ip link set lo up
ip addr add 127.0.0.2/8 dev lo
mungekey --create --keyfile "$folder/munge.key"
trap 'scancel --user root || true; kill $(jobs -p); wait' EXIT
munged --foreground --force --key-file "$folder/munge.key" --socket "$folder/munge.sock" \
  --pid-file "$folder/munge.pid" --seed-file "$folder/munge.seed" >"$folder/munge.log" 2>&1 &
for _ in {1..100}; do [ -S "$folder/munge.sock" ] || sleep 0.1; done
slurmctld -D >"$folder/slurmctld.log" 2>&1 &
slurmd -D >"$folder/slurmd.log" 2>&1 &
for _ in {1..60}; do
  if [ "$(sinfo --noheader --format %t)" = idle ]; then
    echo ready
    cat >/dev/null
    exit
  fi
  sleep 0.5
done
tail "$folder"/*.log >&2
exit 1
