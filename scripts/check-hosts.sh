#!/usr/bin/env bash
# Trains on two ranks in two network namespaces, with different instruction sets. It cuts their link,
# and resumes from the checkpoint. It needs root, and Open MPI: scripts/check-hosts.sh
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages build test mpi hosts
configure release -DBUILD_TESTING=ON -DSPOOL_MPI=ON
build release hosts_subject

work=$(mktemp -d)
a=spool-a-$$ b=spool-b-$$
clean_up() {
  for host in "$a" "$b"; do
    ip netns pids "$host" | xargs -r kill -9
    ip netns delete "$host"
  done
  rm -rf "$work"
}
ip netns add "$a"
ip netns add "$b"
trap clean_up EXIT

# The launcher has a link of its own, so that it is spool which notices the cut.
for link in launcher:1 ranks:2; do
  ip link add "${link%:*}" netns "$a" type veth peer name "${link%:*}" netns "$b"
  for host in "$a:1" "$b:2"; do
    ip -n "${host%:*}" address add "10.77.${link#*:}.${host#*:}/24" dev "${link%:*}"
    ip -n "${host%:*}" link set "${link%:*}" up
    ip -n "${host%:*}" link set lo up
  done
done

# It stands in for ssh.
cat >"$work/enter" <<END
#!/bin/sh
shift
exec ip netns exec $b unshare --uts sh -c "hostname second; \$*"
END
chmod +x "$work/enter"

# train CHECKPOINT
train() {
  timeout 60 ip netns exec "$a" mpiexec --allow-run-as-root --host 10.77.1.1,10.77.1.2 -n 2 \
    --bind-to none --mca plm_rsh_agent "$work/enter" --mca oob_tcp_if_include launcher --mca pml ob1 \
    --mca btl tcp,self --mca btl_tcp_if_include ranks -x SPOOL_RANK_PATIENCE=4 -x SPOOL_NUM_THREADS=1 \
    "$root/build/release/tests/hosts_subject" --checkpoint "$work/$1" 2>&1 </dev/null
}

# expect PATTERN TEXT
expect() {
  grep -E "$1" <<<"$2" || { echo "No '$1' in:"$'\n'"$2" >&2 && exit 1; }
}

unbroken=$(expect "^drift 0," "$(train unbroken || true)")
echo "Unbroken: $unbroken"

train broken >"$work/log" &
while [[ ! -f $work/broken ]] && kill -0 $!; do sleep 0.1; done
sleep 2
ip -n "$b" link set ranks down
cut_at=$SECONDS
wait $! && echo "The job ended well without its link" >&2 && exit 1
expect "no answer has come from rank [01] for 4 s" "$(<"$work/log")"
echo "It ended $((SECONDS - cut_at)) s after the cut."
((SECONDS - cut_at < 15))

ip -n "$b" link set ranks up
resumed=$(train broken || true)
expect "^resumed from .* at step [1-9]" "$resumed"
expect "^${unbroken/+/[+]}\$" "$resumed"
echo "The resumed run ends on the same bits."
