#!/usr/bin/env bash
# A Slurm with a login host and two nodes of 2 CPUs, until the input closes. $1 is what fetch.sh has unpacked.
# It must be the first process of new network, mount, host-name and process namespaces.
set -eu
[ $$ = 1 ]
mount -t overlay overlay -o "lowerdir=$1/usr:/usr" /usr
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /run
mkdir -p /run/munge /run/slurm/{state,alpha,beta}
cd /run/slurm

hostname login
printf '%s\n' "127.0.0.1 localhost" "192.0.2.9 login" "192.0.2.1 alpha" "192.0.2.2 beta" > hosts
mount --bind hosts /etc/hosts
ip link set lo up
ip link add switch type bridge
ip address add 192.0.2.9/24 dev switch
ip link set switch up
for node in alpha beta; do
  ip netns add $node
  ip link add $node type veth peer name cable netns $node
  ip link set $node master switch up
  ip -n $node address add "$(grep $node hosts | cut -d' ' -f1)/24" dev cable
  ip -n $node link set cable up
  ip -n $node link set lo up
done

cat > "$SLURM_CONF" <<END
ClusterName=tests
SlurmctldHost=login
SlurmUser=root
NodeName=alpha,beta CPUs=2
PartitionName=nodes Nodes=ALL Default=YES
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ProctrackType=proctrack/linuxproc
LaunchParameters=use_interactive_step
# The nodes claim their CPUs whatever this machine has, and a job or a requeue starts without delay.
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
AuthInfo=cred_expire=10
MailProg=/bin/true
StateSaveLocation=$PWD/state
SlurmctldPidFile=$PWD/state/pid
SlurmctldLogFile=$PWD/controller.log
SlurmdSpoolDir=$PWD/%n
SlurmdPidFile=$PWD/%n/pid
SlurmdLogFile=$PWD/%n.log
TmpFS=$PWD/%n
END
(umask 077; head -c 256 /dev/urandom > key)
munged --force --key-file key --log-file munge.out --pid-file munge.pid --seed-file seed 2> munge.err
slurmctld -i
for node in alpha beta; do
  nsenter --net=/run/netns/$node unshare --uts sh -c "hostname $node && slurmd -N $node"
done
for _ in $(seq 240); do
  if [ "$(sinfo --noheader --states=idle --format=%D 2> /dev/null)" = 2 ]; then
    echo ready
    read -r _ || exit 0
  fi
  sleep 0.25
done
tail ./*.log >&2
exit 1
