#!/bin/sh
# The first process of the machine that tests/vm/cluster boots: it starts the node, and the control plane if
# that is here.
set -eu
[ $$ = 1 ] || { echo "this runs only inside the machine of tests/vm/cluster" >&2; exit 2; }
export PATH=/usr/sbin:/usr/bin
# Under emulation, collecting garbage and waking a thread cost far more than they save.
export GOGC=400 GODEBUG=asyncpreemptoff=1 GOMAXPROCS=1

busybox mount -t proc proc /proc
# A busy Go program has a thread that would wake every 20 microseconds.
echo 5000000 >/proc/$$/timerslack_ns
busybox mount -t sysfs sys /sys
busybox mount -t cgroup2 cgroup /sys/fs/cgroup
busybox mount -t devtmpfs dev /dev
busybox mount -t tmpfs run /run
busybox mount --make-rshared /

busybox hostname localhost
busybox ip link set lo up
busybox ip address add 10.96.0.15/24 dev eth0
busybox ip link set eth0 up
busybox ip route add default via 10.96.0.2
# With the API server, this is something for a pod to reach.
busybox httpd -p 8080 -h /srv

# shellcheck disable=SC2046 # lists of flags
start_control_plane() {
	busybox ip address add 10.96.0.1/32 dev lo
	./etcd --listen-client-urls=http://10.96.0.15:2379 --advertise-client-urls=http://10.96.0.15:2379 --unsafe-no-fsync \
		--logger=zap --log-level=error &
	# Two of these give up if what they need is slow to start.
	until ./kube-apiserver --etcd-servers=http://10.96.0.15:2379 --secure-port=443 $(cat kube-apiserver.flags) \
		--enable-priority-and-fairness=false --request-timeout=5m --etcd-healthcheck-timeout=1m --etcd-readycheck-timeout=1m; do :; done &
	await_api_server
	until ./kube-controller-manager $(cat kube-controller-manager.flags); do :; done &
	./kube-scheduler $(cat kube-scheduler.flags) &
}

await_api_server() {
	until busybox nc 10.96.0.1 443 </dev/null 2>/dev/null; do busybox sleep 1; done
}

cd /cluster
[ ! -e kube-apiserver ] || start_control_plane &
containerd --config containerd.toml --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do busybox sleep 1; done
ctr --namespace k8s.io --connect-timeout 5m images import images.tar
[ ! -e kube-apiserver ] || await_api_server
./kubelet --config=kubelet.json --kubeconfig=node.kubeconfig &
# While it waits, the shell also reaps the shims that containerd leaves to it.
wait $!
