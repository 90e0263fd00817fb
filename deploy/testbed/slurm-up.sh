#!/usr/bin/env bash
# A throwaway Slurm cluster on loopback, kept in one folder. Run it through with-slurm-24.sh.
#
#   eval "$(slurm-up.sh DIR NODES BASEPORT)"   start, and print the env to use it
#   slurm-up.sh down DIR                       cancel the jobs, stop the daemons
#   slurm-up.sh start|stop DIR NAME            one daemon: slurmctld, slurmrestd, n1, n2, ...
#   slurm-up.sh kill DIR NAME                  like stop, with SIGKILL
#
# Ports: BASEPORT slurmctld, +1 slurmrestd, +10+i node i.
# A job that calls srun opens more ports; fence them with EXTRA_CONF=SrunPortRange=A-B.
# Each node claims NODE_CPUS (16) CPUs, 64000 MB and 4 GPUs; odd nodes have feature "a", even "b".
# Knobs: KILL_WAIT, GRACE_TIME, MIN_JOB_AGE, SLURMD_TIMEOUT (seconds), SCHED_PARAMS,
#        EXTRA_CONF (lines added to slurm.conf), BLOCK_SIZE (nodes in each block of topology/block),
#        JOB_SUBMIT (the text of a job_submit.lua).
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

die() { echo "slurm-up: $*" >&2; exit 1; }

# await WHAT COMMAND...: retry COMMAND for up to 30 seconds.
await() {
	local what=$1 deadline=$((SECONDS + 30))
	shift
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || { echo "slurm-up: timed out waiting for $what; see $dir/log" >&2; return 1; }
		sleep 0.1
	done
}

# A pid counts only while its process carries this cluster's SLURM_CONF, so a
# stale pid file never gets a stranger signalled.
ours() { grep -qzxF "SLURM_CONF=$SLURM_CONF" "/proc/$1/environ" 2>/dev/null; }
gone() { ! ours "$1"; }
listening() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }
no_jobs() { local out; out=$(squeue -h) && [[ -z $out ]]; }
all_idle() { [[ $(sinfo -h -N -p main -o %t | grep -cx idle) == "$1" ]]; }

use_dir() {
	dir=$(realpath -m "$1")
	export SLURM_CONF=$dir/slurm.conf
	unset SLURM_JWT # with it set, every Slurm program switches to token auth
}

start() {
	local name=$1 cmd
	case $name in
	munged) cmd=(munged --foreground --force --key-file="$dir/munge.key" --socket="$dir/munge.sock"
		--pid-file="$dir/run/munged.own" --seed-file="$dir/run/munged.seed") ;;
	slurmctld) cmd=(slurmctld -D) ;;
	# slurmrestd refuses to be root. The dummy SLURM_JWT makes it pass on each caller's token.
	# Left to load every plugin, it dies for want of a slurmdbd.
	slurmrestd) cmd=(setpriv --reuid=nobody --regid=nogroup --clear-groups
		env SLURM_JWT=daemon slurmrestd -a rest_auth/jwt -s slurmctld "127.0.0.1:$(($(<"$dir/baseport") + 1))") ;;
	n[0-9]*) cmd=(slurmd -D -N "$name") ;;
	*) die "no daemon called $name" ;;
	esac
	(cd "$dir" && exec setsid "${cmd[@]}") </dev/null >>"$dir/log/$name.log" 2>&1 &
	echo $! >"$dir/run/$name.pid"
}

# end SIGNAL NAME...
end() {
	local signal=$1 name pid pids=()
	shift
	for name; do
		[[ -f $dir/run/$name.pid ]] || continue
		pid=$(<"$dir/run/$name.pid")
		rm "$dir/run/$name.pid"
		if ours "$pid"; then kill "-$signal" "$pid" && pids+=("$pid"); fi
	done
	for pid in "${pids[@]}"; do await "pid $pid to exit" gone "$pid" || kill -KILL "$pid"; done
}

stop() { end TERM "$@"; }

down() {
	[[ -f $dir/baseport ]] || die "no cluster in $dir"
	local ids nodes
	# A job outlives its slurmd, so the jobs go first.
	if listening "$(<"$dir/baseport")" && ids=$(squeue -h -o %A) && [[ -n $ids ]]; then
		scancel --state=PENDING || true
		# shellcheck disable=SC2086
		scancel --quiet --full --signal=KILL $ids || true
		await "the jobs to end" no_jobs || true
	fi
	mapfile -t nodes < <(ls "$dir/spool")
	stop slurmrestd "${nodes[@]}"
	stop slurmctld
	stop munged
}

write_config() {
	local nodes=$1 base=$2 i feature
	cat >"$SLURM_CONF" <<-CONF
		ClusterName=test
		SlurmctldHost=$(hostname -s)(127.0.0.1)
		SlurmctldPort=$base
		CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
		SlurmUser=root
		AuthType=auth/munge
		AuthInfo=socket=$dir/munge.sock
		AuthAltTypes=auth/jwt
		AuthAltParameters=jwt_key=$dir/jwt.key
		StateSaveLocation=$dir/state
		SlurmdSpoolDir=$dir/spool/%n
		SlurmctldPidFile=$dir/run/slurmctld.own
		SlurmdPidFile=$dir/run/%n.own
		SlurmctldLogFile=$dir/log/slurmctld.timed.log
		LogTimeFormat=rfc5424_ms
		SlurmdLogFile=$dir/log/%n.steps.log
		MailProg=/bin/true
		MpiDefault=none
		ProctrackType=proctrack/linuxproc
		TaskPlugin=task/none
		SlurmdParameters=config_overrides
		SelectType=select/cons_tres
		SelectTypeParameters=CR_CPU_Memory
		DefMemPerCPU=100
		GresTypes=gpu
		SchedulerParameters=${SCHED_PARAMS:-batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1}
		PreemptType=preempt/partition_prio
		PreemptMode=CANCEL
		ReturnToService=2
		KillWait=${KILL_WAIT:-10}
		MinJobAge=${MIN_JOB_AGE:-300}
		SlurmdTimeout=${SLURMD_TIMEOUT:-30}
		${BLOCK_SIZE:+TopologyPlugin=topology/block}
		${JOB_SUBMIT:+JobSubmitPlugins=lua}
		${EXTRA_CONF:-}
	CONF
	for ((i = 1; i <= nodes; i++)); do
		((i % 2)) && feature=a || feature=b
		mkdir -p "$dir/spool/n$i"
		echo "NodeName=n$i NodeHostname=n$i NodeAddr=127.0.0.1 Port=$((base + 10 + i))" \
			"CPUs=${NODE_CPUS:-16} RealMemory=64000 Gres=gpu:h100:4 Features=$feature" >>"$SLURM_CONF"
	done
	cat >>"$SLURM_CONF" <<-CONF
		PartitionName=main Nodes=ALL Default=YES PriorityTier=5 PreemptMode=OFF
		PartitionName=low Nodes=ALL PriorityTier=1 PreemptMode=CANCEL GraceTime=${GRACE_TIME:-10}
		PartitionName=requeue Nodes=ALL PriorityTier=1 PreemptMode=REQUEUE GraceTime=${GRACE_TIME:-10}
		PartitionName=high Nodes=ALL PriorityTier=10 PreemptMode=OFF
	CONF
	[[ -z ${JOB_SUBMIT:-} ]] || echo "$JOB_SUBMIT" >"$dir/job_submit.lua"
	echo CgroupPlugin=disabled >"$dir/cgroup.conf"
	# Each GPU needs a File, and slurmd wants it to be a device.
	for i in 0 1 2 3; do ln -s /dev/null "$dir/gpu/$i"; done
	echo "Name=gpu Type=h100 File=$dir/gpu/[0-3]" >"$dir/gres.conf"
	if [[ -n ${BLOCK_SIZE:-} ]]; then
		for ((i = 1; i + BLOCK_SIZE - 1 <= nodes; i += BLOCK_SIZE)); do
			echo "BlockName=b$i Nodes=n[$i-$((i + BLOCK_SIZE - 1))]"
		done >"$dir/topology.conf"
		echo "BlockSizes=$BLOCK_SIZE" >>"$dir/topology.conf"
	fi
}

up() {
	local nodes=$1 base=$2 i token
	[[ $nodes =~ ^[1-9][0-9]*$ && $base =~ ^[1-9][0-9]*$ ]] || die "NODES and BASEPORT must be numbers"
	((EUID == 0)) || die "run as root"
	[[ -z $(ls -A "$dir" 2>/dev/null) ]] || die "$dir is not empty"
	# Slurm has no bind address setting; it binds to whatever the host name resolves to.
	[[ $(getent ahostsv4 "$(hostname)") == 127.0.0.1\ * ]] ||
		die "the host name must resolve to 127.0.0.1; try under: unshare -u sh -c 'hostname localhost; ...'"
	for i in "$base" $((base + 1)) $(seq $((base + 11)) $((base + 10 + nodes))); do
		! listening "$i" || die "port $i is in use"
	done
	mkdir -p "$dir"/{run,log,state,spool,gpu}
	chmod 755 "$dir"
	echo "$base" >"$dir/baseport"
	(umask 077; head -c 128 /dev/urandom >"$dir/munge.key"; head -c 32 /dev/urandom >"$dir/jwt.key")
	write_config "$nodes" "$base"

	trap down EXIT # a failed start leaves nothing running
	start munged
	await munged test -S "$dir/munge.sock"
	start slurmctld
	await slurmctld listening "$base"
	for ((i = 1; i <= nodes; i++)); do start "n$i"; done
	start slurmrestd
	await slurmrestd listening $((base + 1))
	await "$nodes idle nodes" all_idle "$nodes"
	token=$(scontrol token username=root lifespan=86400)
	trap - EXIT

	printf 'export %s=%q\n' SLURM_CONF "$SLURM_CONF" SLURM_REST_URL "http://127.0.0.1:$((base + 1))" \
		SLURM_REST_USER root SLURM_REST_TOKEN "${token#SLURM_JWT=}" | tee "$dir/env"
}

case ${1:-}:$# in
down:2) use_dir "$2"; down ;;
start:3 | stop:3) use_dir "$2"; "$1" "$3" ;;
kill:3) use_dir "$2"; end KILL "$3" ;;
*:3) use_dir "$1"; up "$2" "$3" ;;
*) die "usage: slurm-up.sh DIR NODES BASEPORT | down DIR | start|stop|kill DIR NAME" ;;
esac
