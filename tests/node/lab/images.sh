#!/bin/bash
# Build the node's images as archives in $IMAGES, with no registry. Skips those that exist.
# images.py runs this in a mount namespace of its own, with two systems' files in $CLIENT and $BASE.
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$IMAGES/store"; cd "$IMAGES"
mount -t tmpfs -o mode=755 tmpfs store
b() { buildah --storage-driver vfs --root "$IMAGES/store/r" --runroot "$IMAGES/store/run" "$@"; }
save() { rm -f "$2.part"; b push -q "$1" "docker-archive:$2.part:$3"; mv "$2.part" "$2.tar"; }

if [ ! -e pause.tar ]; then
  c=$(b from scratch); b copy -q "$c" /bin/busybox /bin/busybox; root=$(b mount "$c")
  for t in $(/bin/busybox --list | grep -vx busybox); do ln -s busybox "$root/bin/$t"; done
  b config --env PATH=/bin --cmd /bin/sh "$c"; b commit -q "$c" busybox
  save busybox busybox docker.io/library/busybox:lab
  b config --cmd '' --entrypoint '["/bin/sleep","2147483647"]' --user 65535:65535 "$c"
  b commit -q --rm "$c" pause
  save pause pause docker.io/library/pause:lab
fi
if [ ! -e coredns.tar ]; then # under the name that kubeadm asks for; like the real one, not root
  program=$(command -v coredns)
  "$program" -version | sed -n 1p > coredns.version
  c=$(b from scratch); b copy -q "$c" "$program" /coredns; root=$(b mount "$c")
  for l in $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*' || true); do
    mkdir -p "$root$(dirname "$l")"; cp -L "$l" "$root$l"
  done
  setcap cap_net_bind_service=+ep "$root/coredns"
  b config --entrypoint '["/coredns"]' --user 65532:65532 --workingdir / "$c"
  b commit -q --rm "$c" coredns
  save coredns coredns \
    "$(kubeadm config images list --kubernetes-version "$(kubeadm version -o short)" | grep coredns)"
fi
if [ ! -e python.tar ]; then
  c=$(b from scratch); b add -q "$c" "$BASE" /
  b config --env PATH=/usr/local/bin:/usr/bin:/bin --cmd python3 "$c"; b commit -q --rm "$c" python
  save python python "$NAME"
fi
if [ ! -e client.tar ]; then # glibc, dig, Python, Node, and a static musl getaddrinfo
  c=$(b from scratch); b add -q "$c" "$CLIENT" /
  musl-gcc -static -O1 -o "$(b mount "$c")/usr/local/bin/musl-lookup" "$HERE/musl-lookup.c"
  b config --env PATH=/usr/local/bin:/usr/bin:/bin --cmd /bin/bash "$c"; b commit -q --rm "$c" client
  save client client docker.io/library/client:lab
fi
