#!/usr/bin/env bash
# Usage: debian-linux.sh FOLDER amd64|arm64
# Unpacks Debian's own Linux. FOLDER/ARCHITECTURE then has `vmlinux`, with its debug symbols, and `boot`, a script that
# starts QEMU by name and runs tools/tests/linux/init.c to power-off. With `-initrd reader.cpio` it runs reader.c
# instead, whose program, C library and module are in `reader`.
set -euo pipefail

top=$(realpath "${0%/*}/..") architecture=$2
folder=$(realpath -m "$1/$architecture")
case $architecture in
amd64) target=x86_64 machine='-append "console=ttyS0 quiet panic=-1"' ;;
arm64) target=aarch64 machine='-machine virt -cpu cortex-a57 -append "quiet panic=-1"' ;;
*) echo "debian-linux: give amd64 or arm64" >&2 && exit 2 ;;
esac

if [[ ! -d $folder/root/usr/include ]]; then
    # The packages' names hold a version, so they are found through the two that always depend on the latest.
    "$top/scripts/unpack-debian.sh" "$folder/partial" bookworm "$architecture" alone \
        "?reverse-depends(?exact-name(linux-image-cloud-$architecture"{,-dbg}"))" libc6 libc6-dev linux-libc-dev
    find "$folder"/partial/{,usr/lib/debug/}lib/modules -type f ! -name brd.ko -delete
    rm -rf "$folder/root"
    mv "$folder/partial" "$folder/root"
fi
cd "$folder"
ln -sf root/usr/lib/debug/boot/vmlinux-* vmlinux
ln -sf root/boot/vmlinuz-* vmlinuz

clang-14 --target="$target-linux-gnu" -O1 -nostdlib -static --ld-path="$(command -v ld.lld-14)" -o init "$top/tools/tests/linux/init.c"
echo init | cpio --quiet --create --format=newc >initrd

mkdir -p reader/lib
cp root/lib/"$target"-linux-gnu/{libc.so.6,ld-linux-*} reader/lib
cp root/lib/modules/*/kernel/drivers/block/brd.ko reader
clang-14 --target="$target-linux-gnu" --sysroot=root -g -O1 -fpie -pie -nostdlib --ld-path="$(command -v ld.lld-14)" -o reader/init \
    -Wl,--dynamic-linker=/lib/"$(basename reader/lib/ld-linux-*)" root/usr/lib/"$target"-linux-gnu/Scrt1.o "$top/tools/tests/linux/reader.c" reader/lib/libc.so.6
(cd reader && find . | cpio --quiet --create --format=newc) >reader.cpio

cat >boot <<SCRIPT
#!/bin/sh
cd "\$(dirname "\$0")" || exit
exec qemu-system-$target -m 256 -nographic -nic none -no-reboot -kernel vmlinuz -initrd initrd $machine "\$@"
SCRIPT
chmod +x boot
