#!/usr/bin/env bash
# Runs frcnn under a real Slurm of one node, which this starts on the loopback interface and ends again. It needs root,
# and Debian's slurm-wlm and munge. Two CPU ranks train with the job script of docs/distributed.md, get the signal that
# comes before a time limit, are requeued, and have to end with the weights of a job that was left alone.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

work=$(mktemp -d)
chmod 755 "$work"
export PATH=$PWD/build/bin:$PATH SLURM_CONF=$work/slurm.conf
readonly python=$PWD/.venv/bin/python
daemons=()
finish() {
  scancel --partition=main || true
  sleep 2
  kill "${daemons[@]}"
  wait
  rm -rf "$work"
}
trap finish EXIT

fail() {
  echo "check_slurm: $*" >&2
  tail -n 20 "$work"/*.log >&2
  exit 1
}

await() {
  for _ in $(seq 3000); do
    "$@" && return
    sleep 0.1
  done
  fail "five minutes have passed without: $*"
}

is_idle() { [[ $(sinfo -h -o %t 2>/dev/null) == idle ]]; }
has_state() { scontrol show job "$1" | grep -q "JobState=$2"; }

start_slurm() {
  local host
  host=$(hostname -s)
  mkdir "$work/state" "$work/spool"
  cat >"$SLURM_CONF" <<END
ClusterName=check
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=root
AuthInfo=socket=$work/munge.socket,cred_expire=10
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=$host Default=YES
END
  mungekey --create --keyfile="$work/munge.key"
  munged --foreground --force --key-file="$work/munge.key" --socket="$work/munge.socket" \
    --pid-file="$work/munge.pid" --seed-file="$work/munge.seed" &>"$work/munge.log" &
  daemons+=($!)
  await test -S "$work/munge.socket"
  slurmctld -D &>"$work/slurmctld.log" &
  daemons+=($!)
  slurmd -D &>"$work/slurmd.log" &
  daemons+=($!)
  await is_idle
}

# The manual's script, with its resources and its command cut down to this machine.
submit() {
  sed -n '/^#!\/bin\/bash/,/^```/p' docs/distributed.md | grep -Ev '^```|--(nodes|ntasks|gpus|cpus)' |
    sed "s|frcnn train .* --resume|frcnn train tiny train.steps=150 --device cpu --data $work/data --out $work/$1 --resume|" |
    sbatch --parsable --ntasks=2 --chdir="$work" --output="$work/$1.log"
}

start_slurm
frcnn synth "$work/data" --images 60

job=$(submit whole)
await has_state "$job" COMPLETED
grep -q '2 ranks share each step' "$work/whole.log" || fail "the tasks did not form one job"

job=$(submit requeued)
await grep -qs validation "$work/requeued.log"
scancel --signal=TERM "$job"
await has_state "$job" COMPLETED
grep -E 'stopped at step|resuming' "$work/requeued.log" || fail "the job was not stopped"
scontrol show job "$job" | grep -q 'Restarts=1' || fail "the job was not requeued"
cmp "$work/whole/last.safetensors" "$work/requeued/last.safetensors" || fail "the checkpoints differ"

# What is typed into an interactive shell runs alone, though the step has two tasks.
echo "timeout 100 frcnn train tiny train.steps=2 --device cpu --data $work/data --out $work/typed; exit" |
  "$python" -c 'import pty, sys; pty.spawn(sys.argv[1:])' srun --ntasks=2 --pty bash --norc >"$work/typed.log"
[[ -f $work/typed/best.safetensors ]] || fail "a command in an interactive shell did not run alone"

echo "check_slurm: passed under $(sinfo --version)"
