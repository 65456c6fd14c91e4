# The first process of a rig; see rig.rs. It runs in new namespaces and in the rig's folder, given the number of nodes.
set -eu
PATH=$PATH:/usr/sbin:/sbin
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/netns /run/uts /run/sshd
ln -s "$PWD" /run/rig

cat > /run/on <<'END'
#!/bin/sh
host=$1
shift
cd -P /run/rig && PATH=$PATH:/usr/sbin:/sbin exec ip netns exec "$host" nsenter --uts="/run/uts/$host" "$@"
END
chmod +x /run/on

# Without the name of the machine's own resolver, a misspelt host fails at once.
printf '127.0.0.1 localhost\n10.77.0.254 login\n' > /run/hosts
echo 'hosts: files' | cat - <(grep -v ^hosts: /etc/nsswitch.conf) > /run/nsswitch.conf
ssh-keygen -q -t ed25519 -N '' -f /run/host_key
ssh-keygen -q -t ed25519 -N '' -f /run/user_key
echo "* $(cat /run/host_key.pub)" > /run/known_hosts
cat > /run/ssh_config <<'END'
IdentityFile /run/user_key
IdentitiesOnly yes
UserKnownHostsFile /run/known_hosts
KexAlgorithms curve25519-sha256
END
echo 'This banner is no part of any job.' > /run/banner
cat > /run/sshd_config <<END
HostKey /run/host_key
AuthorizedKeysFile /run/user_key.pub
Banner /run/banner
PidFile none
SetEnv "HOME=$PWD"
StrictModes no
END
mount --bind /run/hosts /etc/hosts
mount --bind /run/nsswitch.conf /etc/nsswitch.conf
mount --bind /run/ssh_config /etc/ssh/ssh_config

name() {
    touch "/run/uts/$1"
    unshare --uts="/run/uts/$1" sh -c "echo $1 > /proc/sys/kernel/hostname"
}
ip netns attach login $$
name login
ip -batch - <<'END'
link set lo up
link add eth0 type bridge
address add 10.77.0.254/24 dev eth0
link set eth0 up
END
for number in $(seq "$1"); do
    node=node$number
    echo "10.77.0.$number $node" >> /run/hosts
    ip netns add "$node"
    name "$node"
    ip link add "$node" master eth0 up type veth peer name eth0 netns "$node"
    printf '%s\n' "link set lo up" "address add 10.77.0.$number/24 dev eth0" "link set eth0 up" | ip -n "$node" -batch -
done
for number in $(seq "$1"); do
    /run/on "node$number" "$(command -v sshd)" -f /run/sshd_config -E "$PWD/sshd.log"
done
for number in $(seq "$1"); do
    for _ in $(seq 500); do
        (: < "/dev/tcp/node$number/22") 2> /dev/null && continue 2
        sleep 0.02
    done
    cat sshd.log >&2
    exit 1
done

echo ready
# While it waits for a child, the shell reaps the orphans too.
cat > /dev/null
